"""Translates calls of built-in functions, and of those of `math` and NumPy."""

from __future__ import annotations

import ast
import functools
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from s2s.host.numeric import makers
from s2s.host.numeric.expressions import (
    SINGLE,
    Typed,
    binary,
    call,
    converted,
    dot,
    numeric,
    operand,
    promoted,
    sequence,
    widened,
)
from s2s.host.numeric.kinds import BOOL, FLOAT, INT, Items, Number, Untranslatable, join, require

if TYPE_CHECKING:
    from s2s.host.numeric.statements import Scope

_UNARY = "sin cos tan sinh cosh tanh exp expm1 log log1p log2 log10 sqrt fabs"
_MATH = {
    getattr(math, name): name for name in f"{_UNARY} asin acos atan asinh acosh atanh erf erfc lgamma gamma".split()
}
_NUMPY = f"{_UNARY} arcsin arccos arctan arcsinh arccosh arctanh arctan2 hypot abs sign square maximum minimum"
_UFUNCS = {getattr(np, name): name for name in _NUMPY.split()}
REDUCTIONS = {np.sum: "sum", np.mean: "mean", np.max: "max", np.min: "min"}
_MATH_OF_TWO = {getattr(math, name): name for name in ("atan2", "hypot", "pow", "copysign")}
_TESTS = {getattr(module, name): name for module in (math, np) for name in ("isnan", "isinf", "isfinite")}
_VECTOR, _DOUBLE = Number("f", 1, True), Number("f", 0, True)


def apply(scope: Scope, function: Any, args: list[ast.expr], keywords: dict[Any, ast.expr]) -> Typed:
    if function in (np.sum, np.mean) and keywords.keys() == {"dtype"} and len(args) == 1:
        code, kind = widened(*numeric(scope, args[0], "sf"))
        require(kind.ndim and makers.base_of(scope, keywords["dtype"]) == "f")
        return call(f"np.{function.__name__}", code), _DOUBLE
    require(not keywords and args)
    if function in _MATH or function in _MATH_OF_TWO:
        require(len(args) == 1 + (function in _MATH_OF_TWO))
        codes = [converted(*numeric(scope, arg, "isf", scalar=True), FLOAT) for arg in args]
        return call("finite", call(f"math.{function.__name__}", *codes)), FLOAT
    if function in _UFUNCS:
        typed = promoted([operand(scope, arg) for arg in args])
        require(len(args) == function.nin)
        keeps_ints = function.types[0][-1] not in "ef"
        require(any(kind.base != "i" for _, kind in typed) or not keeps_ints)
        like = SINGLE if typed[0][1].base == "s" else FLOAT
        code = call(f"np.{_UFUNCS[function]}", *(converted(*pair, like) for pair in typed))
        maybe_int = keeps_ints and all(kind.base == "i" or kind.maybe_int for _, kind in typed)
        return code, Number(like.base, max(kind.ndim for _, kind in typed), True, maybe_int=maybe_int)
    if function in (min, max) and len(args) > 1:
        typed = [numeric(scope, arg, scalar=True) for arg in args]
        both: Any = functools.reduce(join, [kind for _, kind in typed], None)
        codes = [call("finite", converted(*pair, both)) if both.base == "f" else pair[0] for pair in typed]
        return functools.reduce(functools.partial(call, function.__name__), codes), both
    return _of_one(scope, function, args[0]) if len(args) == 1 else _of_several(scope, function, args)


def _of_several(scope: Scope, function: Any, args: list[ast.expr]) -> Typed:
    if function is np.dot and len(args) == 2:
        return dot(scope, *args)
    if function in (pow, np.power) and len(args) == 2:
        (a, left), (b, right) = operand(scope, args[0]), operand(scope, args[1])
        require("s" not in (left.base, right.base))
        return binary(ast.Pow(), a, replace(left, numpy=left.numpy or function is np.power), b, right)
    if function is np.roll and len(args) == 2:
        code, kind = numeric(scope, args[0], "f")
        require(kind.ndim == 1)
        return call("np.roll", code, numeric(scope, args[1], "i", scalar=True)[0]), _VECTOR
    require(len(args) == 3)
    if function is np.linspace:
        ends = [converted(*numeric(scope, arg, scalar=True), FLOAT) for arg in args[:2]]
        return call("np.linspace", *ends, numeric(scope, args[2], "i", scalar=True)[0]), _VECTOR
    require(function in (np.where, np.clip))
    typed = [numeric(scope, args[0], "b" if function is np.where else "f"), *(operand(scope, arg) for arg in args[1:])]
    require(all(kind.base != "s" for _, kind in typed))
    require(any(kind.base == "f" for _, kind in typed) and (function is np.clip or typed[0][1].ndim))
    first, second, third = typed[0][0], converted(*typed[1], FLOAT), converted(*typed[2], FLOAT)
    result = Number("f", max(kind.ndim for _, kind in typed), True)
    if function is np.where:
        return call("np.where", first, second, third), result
    return call("np.minimum", call("np.maximum", first, second), third), result


def _of_one(scope: Scope, function: Any, node: ast.expr) -> Typed:
    if isinstance(node, ast.ListComp) and function in (sum, np.sum) or isinstance(node, ast.GeneratorExp):
        require(function is sum or isinstance(node, ast.ListComp))
        code, total = scope.comprehension(node, sum)
        if not isinstance(total, Number) or (total.ndim and function is not sum):
            raise Untranslatable
        return code, total if function is sum else replace(_DOUBLE, maybe_int=True)
    code, kind = sequence(scope, node)
    if function is len and (isinstance(kind, Items) or (isinstance(kind, Number) and kind.ndim)):
        return call("len", code), INT
    if isinstance(kind, Items) and function in (sum, np.sum, np.mean):
        array = makers.apply(scope, np.array, [node], {})[0]
        total = join(INT, kind.item) if function is sum else replace(_DOUBLE, maybe_int=kind.item.maybe_int)
        return call(f"np.{function.__name__}", array), total
    if not isinstance(kind, Number) or kind.base == "b":
        raise Untranslatable
    if kind.ndim:
        require(kind.base != "i" and (kind.ndim == 1 or function in (*REDUCTIONS, np.copy, abs)))
        if kind.base == "s" and function in REDUCTIONS:  # NumPy adds in pairs, which loses less than Numba's loop
            return call("np.float32", call(f"np.{REDUCTIONS[function]}", widened(code, kind)[0])), SINGLE
        require(kind.base == "f" or function in (abs, np.copy, np.diff))
        if function in (*REDUCTIONS, sum):
            return call(f"np.{REDUCTIONS.get(function, 'sum')}", code), _DOUBLE
        if function is np.linalg.norm:
            return call("np.sqrt", call("np.sum", call("np.square", code))), _DOUBLE
        require(function in (abs, np.copy, np.cumsum, np.diff))
        return call(f"np.{function.__name__}", code), Number(kind.base, kind.ndim, True)
    if function in _TESTS:
        return call(f"math.{_TESTS[function]}", converted(code, kind, FLOAT)), BOOL
    if function in (int, round, math.floor, math.ceil):
        if kind.base == "i":
            return code, INT
        name = "rint" if function is round else function.__name__
        return call("whole", code if function is int else call(f"np.{name}", code)), INT
    if function in (np.float32, np.float64):
        return call(f"np.{function.__name__}", code), SINGLE if function is np.float32 else _DOUBLE
    require(function in (abs, float))
    return call(function.__name__, code), kind if function is abs else FLOAT
