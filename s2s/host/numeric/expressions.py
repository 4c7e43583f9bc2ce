"""Translates expressions. Each gives its source for Numba, and its kind."""

from __future__ import annotations

import ast
import math
from dataclasses import replace
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from s2s.host.numeric.guards import LIMIT
from s2s.host.numeric.kinds import BOOL, FLOAT, INT, Kind, Number, Outside, Untranslatable, join, require

if TYPE_CHECKING:
    from s2s.host.numeric.statements import Scope

Typed = tuple[Any, Kind]

_UNARY = "sin cos tan sinh cosh tanh exp expm1 log log1p log2 log10 sqrt fabs"
_MATH = {
    getattr(math, name): name for name in f"{_UNARY} asin acos atan asinh acosh atanh erf erfc atan2 hypot".split()
}
_UFUNCS = {
    getattr(np, name): name
    for name in f"{_UNARY} arcsin arccos arctan arcsinh arctan2 hypot abs square maximum minimum".split()
}
_REDUCTIONS = {np.sum: "sum", np.mean: "mean", np.max: "max", np.min: "min"}
_MAKERS = {np.zeros: "zeros", np.ones: "ones", np.empty: "zeros"}
_LIKE = {np.zeros_like: "zeros", np.ones_like: "ones", np.empty_like: "zeros"}
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)


def call(name: str, *args: Any) -> ast.expr:
    return ast.Call(ast.parse(name, mode="eval").body, list(args), [])


def numeric(scope: Scope, node: ast.expr, bases: str = "if", scalar: bool = False) -> tuple[Any, Number]:
    code, kind = translate(scope, node)
    if not isinstance(kind, Number) or kind.base not in bases or (scalar and kind.ndim):
        raise Untranslatable
    return code, kind


def operand(scope: Scope, node: ast.expr) -> tuple[Any, Number]:
    """A scalar, or an array of doubles. Arrays of integers wrap round, so they are only indexed."""
    code, kind = numeric(scope, node)
    require(kind.base == "f" or not kind.ndim)
    return code, kind


def converted(code: Any, kind: Kind, to: Kind | None) -> Any:
    return call("float", code) if isinstance(kind, Number) and isinstance(to, Number) and kind.base != to.base else code


def condition(scope: Scope, node: ast.expr) -> Any:
    return numeric(scope, node, "bif", scalar=True)[0]


def translate(scope: Scope, node: Any) -> Typed:
    match node:
        case ast.Constant(value) if type(value) in (bool, float) or (type(value) is int and value < LIMIT):
            return node, {bool: BOOL, int: INT, float: FLOAT}[type(value)]
        case ast.Name(name):
            return scope.load(name)
        case ast.Tuple(parts):
            typed = [translate(scope, part) for part in parts]
            require(typed and not any(isinstance(kind, Outside) for _, kind in typed))
            return ast.Tuple([code for code, _ in typed], ast.Load()), tuple(kind for _, kind in typed)
        case ast.BinOp(left, ast.MatMult(), right):
            return _dot(scope, left, right)
        case ast.BinOp(left, op, right) if isinstance(op, _ARITHMETIC):
            return _binary(op, *operand(scope, left), *operand(scope, right))
        case ast.UnaryOp(ast.Not(), value):
            return ast.UnaryOp(node.op, condition(scope, value)), BOOL
        case ast.UnaryOp(ast.USub() | ast.UAdd(), value):
            code, number = operand(scope, value)
            return ast.UnaryOp(node.op, code), replace(number, roots=frozenset())
        case ast.BoolOp(op, values):
            return ast.BoolOp(op, [numeric(scope, value, "b", scalar=True)[0] for value in values]), BOOL
        case ast.Compare(left, ops, others) if not any(
            isinstance(o, (ast.Is, ast.IsNot, ast.In, ast.NotIn)) for o in ops
        ):
            first, *rest = (numeric(scope, value, scalar=True)[0] for value in (left, *others))
            return ast.Compare(first, ops, rest), BOOL
        case ast.IfExp(test, body, orelse):
            a, b = numeric(scope, body, "bif"), numeric(scope, orelse, "bif")
            both = join(a[1], b[1])
            return ast.IfExp(condition(scope, test), converted(*a, both), converted(*b, both)), both
        case ast.Attribute(value, name):
            return _attribute(scope, *translate(scope, value), name)
        case ast.Subscript():
            code, kind = subscript(scope, node)
            return (call("small", call("int", code)) if kind == Number("i", 0, True) else code), kind
        case ast.Call(function, args, []):
            return _call(scope, function, args)
    raise Untranslatable


def _binary(op: ast.operator, a: Any, left: Number, b: Any, right: Number) -> Typed:
    whole = left.base == right.base == "i" and not isinstance(op, ast.Div)
    kind = Number("i" if whole else "f", max(left.ndim, right.ndim), left.numpy or right.numpy)
    if isinstance(op, ast.Pow):
        require(not whole or (isinstance(b, ast.Constant) and b.value == 2))
        a = converted(a, left, kind)
    require(whole or not isinstance(op, ast.FloorDiv))  # Python rounds it with more care
    code = ast.BinOp(a, op, b)
    if whole and not isinstance(op, (ast.FloorDiv, ast.Mod)):
        return call("small", code), kind
    return (call("finite", code) if isinstance(op, ast.Pow) and not kind.ndim and not kind.numpy else code), kind


def _dot(scope: Scope, left: ast.expr, right: ast.expr) -> Typed:
    (a, x), (b, y) = numeric(scope, left, "f"), numeric(scope, right, "f")
    require(1 <= x.ndim <= 2 and 1 <= y.ndim <= 2)
    return call("np.dot", a, b), Number("f", x.ndim + y.ndim - 2, True)


def _attribute(scope: Scope, code: Any, kind: Kind, name: str) -> Typed:
    if isinstance(kind, Outside) and not name.startswith("__"):
        return scope.program.reach(("attribute", kind.path, name))
    if not isinstance(kind, Number) or not kind.ndim or name not in ("shape", "size", "ndim", "T"):
        raise Untranslatable
    result = ast.Attribute(code, name, ast.Load())
    return result, (INT,) * kind.ndim if name == "shape" else kind if name == "T" else INT


def subscript(scope: Scope, node: ast.Subscript) -> Typed:
    code, kind = translate(scope, node.value)
    if not isinstance(kind, Number):
        try:
            key = ast.literal_eval(node.slice)
            if isinstance(kind, Outside):
                return scope.program.reach(("item", kind.path, key))
            return ast.Subscript(code, ast.Constant(range(len(kind))[key]), ast.Load()), kind[key]
        except (ValueError, IndexError, TypeError):
            raise Untranslatable from None
    parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    require(0 < len(parts) <= kind.ndim)
    keys = [_index(scope, part) for part in parts]
    ndim = kind.ndim - sum(not isinstance(key, ast.Slice) for key in keys)
    result = ast.Subscript(code, ast.Tuple(keys, ast.Load()) if len(keys) > 1 else keys[0], ast.Load())
    return result, Number(kind.base, ndim, True, kind.roots if ndim else frozenset())


def _index(scope: Scope, node: Any) -> Any:
    if isinstance(node, ast.Slice):
        return ast.Slice(*(part and _index(scope, part) for part in (node.lower, node.upper, node.step)))
    code = numeric(scope, node, "i", scalar=True)[0]
    guarded = isinstance(code, ast.Call) and getattr(code.func, "id", "") == "small"
    return code.args[0] if guarded else code  # the check of bounds does as well


def _call(scope: Scope, callee: ast.expr, args: list[ast.expr]) -> Typed:
    if isinstance(callee, ast.Attribute) and isinstance(translate(scope, callee.value)[1], Number):
        require(callee.attr in ("copy", *_REDUCTIONS.values()))
        return _library(scope, getattr(np, callee.attr), [callee.value, *args])
    kind = translate(scope, callee)[1]
    if not isinstance(kind, Outside):
        raise Untranslatable
    function = scope.program.value(kind.path)
    if type(function) is FunctionType and function not in _MAKERS:
        return scope.program.call(kind.path, [translate(scope, arg) for arg in args])
    require(type(function) in (FunctionType, type, np.ufunc, type(len), type(np.sum)))
    return _library(scope, function, args)


def _library(scope: Scope, function: Any, args: list[ast.expr]) -> Typed:
    if function in _MATH:
        require(len(args) == (2 if function in (math.atan2, math.hypot) else 1))
        codes = [converted(*numeric(scope, arg, scalar=True), FLOAT) for arg in args]
        return call("finite", call(f"math.{_MATH[function]}", *codes)), FLOAT
    if function in _UFUNCS:
        typed = [operand(scope, arg) for arg in args]
        require(len(args) == function.nin and any(kind.base == "f" for _, kind in typed))
        code = call(f"np.{_UFUNCS[function]}", *(converted(*pair, FLOAT) for pair in typed))
        return code, Number("f", max(kind.ndim for _, kind in typed), True)
    if function in (min, max) and len(args) == 2:
        a, b = (numeric(scope, arg, scalar=True) for arg in args)
        both = join(a[1], b[1])
        codes = [call("finite", converted(*pair, both)) if both.base == "f" else pair[0] for pair in (a, b)]  # type: ignore[union-attr]
        return call(function.__name__, *codes), both
    if function is np.dot and len(args) == 2:
        return _dot(scope, *args)
    require(len(args) == 1)
    if function in _MAKERS:
        code, shape = translate(scope, args[0])
        lengths = shape if isinstance(shape, tuple) else (shape,)
        require(all(isinstance(length, Number) and length.base == "i" and not length.ndim for length in lengths))
        return call(f"np.{_MAKERS[function]}", code), Number("f", len(lengths), True)
    code, kind = numeric(scope, args[0], "bif" if function is len else "if")
    if kind.ndim and function is len:
        return call("len", code), INT
    if kind.ndim and kind.base == "f" and function in (*_LIKE, *_REDUCTIONS, np.copy, abs):
        if function in _REDUCTIONS:
            return call(f"np.{_REDUCTIONS[function]}", code), Number("f", 0, True)
        if function in _LIKE:
            return call(f"np.{_LIKE[function]}", ast.Attribute(code, "shape", ast.Load())), Number("f", kind.ndim, True)
        return call("np.abs" if function is abs else "np.copy", code), Number("f", kind.ndim, True)
    require(not kind.ndim)
    if function in (int, math.floor, math.ceil):
        rounded = code if function is int else call(f"np.{function.__name__}", call("float", code))
        return call("whole", call("float", rounded)), INT
    require(function in (abs, float))
    return call(function.__name__, code), kind if function is abs else FLOAT
