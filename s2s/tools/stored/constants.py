"""Makes the globals of generated code fit for a file, which can hold no object of this process."""

from __future__ import annotations

import ast
import base64
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import types

from s2s.compiler import spelling
from s2s.emit.module import Module
from s2s.errors import Error, Span
from s2s.numba_internals import declared_locals, has_fixed_signatures, is_jitted, jit_options

_IMPORTS = """\
import numpy as stored_np
from base64 import b64decode
from collections import namedtuple
from numba import jit
"""


def stored_text(module: Module, standalone: bool, span: Span | None) -> str:
    """Large arrays are written into the text. So are the namedtuple classes that it cannot or should not import."""
    text, declared = module.text, ""
    for key, value in module.captured.items():
        spelt = _type(value) or _array(value) or _namedtuple(value) or _private_copy(value)
        if spelt is None:
            raise unstorable(key, span)
        text = text.replace(f"captured({key!r})", spelt[1])
        declared += spelt[0]
    for name, value in module.globals.items():  # these come first, and a definition beats an import
        if standalone and (spelt := _namedtuple(value)) and not any(value is v for v in module.captured.values()):
            declared += f"{name} = {spelt[1]}\n"
    return _IMPORTS + spelling.IMPORTS + declared + text


def refuse_captured(captured: Mapping[str, Any], span: Span | None) -> None:
    if captured:
        raise unstorable(next(iter(captured)), span)


def unstorable(key: str, span: Span | None) -> Error:
    return Error(
        f"the derivative needs `{key.partition('@')[0]}`, which a file can neither spell nor import",
        "Define it at the top level of a module, pass it as an argument, or use s2s.grad.",
        span,
    )


def _type(value: Any) -> tuple[str, str] | None:
    return ("", spelling.spelt_type(value)) if isinstance(value, types.Type) else None


def _array(value: Any) -> tuple[str, str] | None:
    if not (isinstance(value, np.ndarray) and value.dtype.kind in "biufc"):
        return None
    order: Any = "F" if value.flags.f_contiguous and value.ndim > 1 else "C"
    packed = base64.b64encode(value.tobytes(order)).decode()
    return (
        "",
        f"stored_np.frombuffer(b64decode({packed!r}), {value.dtype.str!r}).reshape({value.shape}, order={order!r})",
    )


def _namedtuple(value: Any) -> tuple[str, str] | None:
    if not (isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields")):
        return None
    return "", f"namedtuple({value.__name__!r}, {list(value._fields)!r}, rename=True)"


def _private_copy(value: Any) -> tuple[str, str] | None:
    """Generated code calls a copy of a jitted function that it cannot see into, so that this inherits no option."""
    if not is_jitted(value) or declared_locals(value) or has_fixed_signatures(value):
        return None
    source: Any = value.py_func
    options = {k: v for k, v in sorted(jit_options(value).items()) if v is not None}
    original = getattr(sys.modules.get(source.__module__), source.__name__, None)
    importable = getattr(original, "py_func", None) is value.py_func
    if not importable or not source.__module__.replace(".", "").isidentifier():
        return None
    try:
        ast.literal_eval(repr(options))
    except (ValueError, SyntaxError):
        return None
    alias = f"original_{source.__name__}"
    return f"from {source.__module__} import {source.__name__} as {alias}\n", f"jit(**{options!r})({alias}.py_func)"
