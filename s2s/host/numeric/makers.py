"""Translates the functions of NumPy that make an array."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

import numpy as np

from s2s.host.numeric.expressions import (
    Typed,
    call,
    converted,
    dtype_of,
    numeric,
    packed,
    sequence,
    translate,
    unpacked,
)
from s2s.host.numeric.kinds import BASES, DTYPES, FLOAT, Items, Number, Outside, Untranslatable, require

if TYPE_CHECKING:
    from s2s.host.numeric.statements import Scope

_BY_SHAPE = {np.zeros: "zeros", np.ones: "ones", np.empty: "zeros", np.full: "full"}
_LIKE = {np.zeros_like: "zeros", np.ones_like: "ones", np.empty_like: "zeros", np.full_like: "full"}
ALL = (*_BY_SHAPE, *_LIKE, np.array, np.asarray)
_VECTOR = Number("f", 1, True)


def apply(scope: Scope, function: Any, args: list[ast.expr], keywords: dict[Any, ast.expr]) -> Typed:
    count = 2 if function in (np.full, np.full_like) else 1
    resized = keywords.pop("shape", None) if function in _LIKE else None
    if function in _BY_SHAPE and isinstance(keywords.get("like"), (ast.Name, ast.Attribute)):
        require(scope.is_array(keywords.pop("like")))
    dtypes = [*args[count:], *keywords.values()]
    require(len(args) >= count and len(dtypes) <= 1 and keywords.keys() <= {"dtype"})
    base = base_of(scope, dtypes[0]) if dtypes else None
    if function in (np.array, np.asarray):
        return _converted(scope, function, args[0], base)
    fill = [numeric(scope, node, "isf", scalar=True) for node in args[1:count]]
    if function in _LIKE:
        code, like = numeric(scope, args[0], "sf")
        shape, ndim, base = ast.Attribute(code, "shape", ast.Load()), like.ndim, base or like.base
        if resized is not None:
            require(like.ndim and isinstance(code, ast.Name))
            shape, ndim = _shape(scope, resized)
    else:
        shape, ndim = _shape(scope, args[0])
        require(base or not any(kind.maybe_int for _, kind in fill))
        base = base or (fill[0][1].base if fill else "f")
    require(ndim and (base in "sf" or not fill))
    name = (_BY_SHAPE | _LIKE)[function]
    return call(f"np.{name}", shape, *(code for code, _ in fill), dtype_of(base)), Number(base, ndim, True)


def base_of(scope: Scope, node: ast.expr) -> str:
    """The base that a `dtype` stands for."""
    if isinstance(node, ast.Attribute) and node.attr == "dtype" and isinstance(node.value, (ast.Name, ast.Attribute)):
        owner = translate(scope, node.value)[1]
        if isinstance(owner, Number) and owner.ndim and owner.base in "sf":
            return owner.base
    kind = translate(scope, node)[1]
    value = scope.program.value(kind.path) if isinstance(kind, Outside) else None
    require(any(value is each for each in (float, int, bool, *DTYPES.values())))
    return BASES[np.dtype(value)]


def _shape(scope: Scope, node: ast.expr) -> tuple[Any, int]:
    code, shape = translate(scope, node)
    if isinstance(shape, Outside):
        code, shape = packed(unpacked(scope.program, shape))
    lengths = shape if isinstance(shape, tuple) else (shape,)
    require(all(isinstance(length, Number) and length.base == "i" and not length.ndim for length in lengths))
    return code, len(lengths)


def _converted(scope: Scope, function: Any, node: ast.expr, base: str | None) -> Typed:
    code, kind = _as_array(scope, node)
    if base not in (None, kind.base):
        require(base in ("s", "f"))
        cast = ast.Call(ast.Attribute(code, "astype", ast.Load()), [dtype_of(str(base))], [])
        return cast, Number(str(base), kind.ndim, True)
    is_new = isinstance(code, ast.Call) and ast.unparse(code.func) in ("np.array", "np.copy")
    if is_new or function is np.asarray:
        return code, kind
    return call("np.copy", code), Number(kind.base, kind.ndim, True)


def _as_array(scope: Scope, node: ast.expr) -> tuple[Any, Number]:
    if isinstance(node, ast.ListComp):
        return scope.comprehension(node, np.array)[0], _VECTOR
    if isinstance(node, (ast.List, ast.Tuple)):
        typed = [numeric(scope, part, scalar=True) for part in node.elts]
        require(any(kind.base == "f" for _, kind in typed))
        return call("np.array", ast.Tuple([converted(*pair, FLOAT) for pair in typed], ast.Load())), _VECTOR
    code, kind = sequence(scope, node)
    if isinstance(kind, Items) and kind.item.base == "f":
        return call("np.array" if kind.own else "np.copy", code), _VECTOR
    if not (isinstance(kind, Number) and kind.ndim and kind.base in "sf"):
        raise Untranslatable
    return code, kind
