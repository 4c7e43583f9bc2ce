"""The methods of an `np.random.Generator` that may be given active data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from numba import types

from s2s.frontend import calls, opaque
from s2s.frontend.context import Lowerer
from s2s.frontend.values import Value
from s2s.ir.nodes import Const
from s2s.rules.arrays.streams import METHODS


@opaque.models_methods
def _draw(cx: Lowerer, owner: Value, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """Inside its own definition, the name of a method means Numba's."""
    method = METHODS.get(name) if isinstance(getattr(owner, "type", None), types.NumPyRandomGeneratorType) else None
    constant = all(isinstance(arg, Const) for arg in (*args, *kwargs.values()))
    if method in (None, cx.frame.namespace.function) or constant or not calls.accepts(method, [owner, *args], kwargs):
        return NotImplemented
    return calls.inline_ours(cx, method, [owner, *map(cx.stored, args)], kwargs)
