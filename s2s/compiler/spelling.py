"""Numba's types as source, for a module that has `from numba import types`."""

from __future__ import annotations

import re
from typing import Any

from numba import types

from s2s import runtime
from s2s.errors import Error
from s2s.ir.types import BOOL, is_number, machine_type

IMPORTS = "from numba import types\nfrom s2s.runtime import TAPE\n"


def spelt_type(kind: Any) -> str:
    kind = types.unliteral(machine_type(kind))
    if kind is runtime.TAPE:
        return "TAPE"
    if is_number(kind) or kind in (types.none, types.unicode_type):
        return f"types.{'boolean' if kind is BOOL else kind.name}"
    if type(kind) is types.Array and kind.aligned:
        readonly = "" if kind.mutable else ", readonly=True"
        return f"types.Array({spelt_type(kind.dtype)}, {kind.ndim}, {kind.layout!r}{readonly})"
    if isinstance(kind, types.BaseAnonymousTuple):
        return f"types.Tuple([{', '.join(map(spelt_type, kind))}])"
    if type(kind) is types.List:
        return f"types.List({spelt_type(kind.dtype)}{', reflected=True' * kind.reflected})"
    if type(kind) is types.DictType:
        return f"types.DictType({spelt_type(kind.key_type)}, {spelt_type(kind.value_type)})"
    if type(kind) in (types.ListType, types.Optional):
        return f"types.{type(kind).__name__}({spelt_type(kind.type if type(kind) is types.Optional else kind.dtype)})"
    if isinstance(kind, types.NumPyRandomGeneratorType):
        return f"types.NumPyRandomGeneratorType({kind.name!r})"
    raise unnameable(kind)


def unnameable(kind: Any) -> Error:
    shown = re.sub(r"#[0-9a-f]+", "", str(kind))
    return Error(
        f"a generated module cannot name the type {shown}", "Use s2s.grad or s2s.vjp, or pass arrays and tuples."
    )
