"""Translates calls of built-in functions, and of those of `math` and NumPy."""

from __future__ import annotations

import ast
import functools
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from s2s.host.numeric.expressions import Typed, binary, call, converted, dot, numeric, operand, sequence, translate
from s2s.host.numeric.kinds import BOOL, FLOAT, INT, Items, Number, Outside, Untranslatable, join, require

if TYPE_CHECKING:
    from s2s.host.numeric.statements import Scope

_UNARY = "sin cos tan sinh cosh tanh exp expm1 log log1p log2 log10 sqrt fabs"
_MATH = {
    getattr(math, name): name for name in f"{_UNARY} asin acos atan asinh acosh atanh erf erfc lgamma gamma".split()
}
_NUMPY = f"{_UNARY} arcsin arccos arctan arcsinh arccosh arctanh arctan2 hypot abs sign square maximum minimum"
_UFUNCS = {getattr(np, name): name for name in _NUMPY.split()}
REDUCTIONS = {np.sum: "sum", np.mean: "mean", np.max: "max", np.min: "min"}
MAKERS = {np.zeros: "zeros", np.ones: "ones", np.empty: "zeros"}
_LIKE = {np.zeros_like: "zeros", np.ones_like: "ones", np.empty_like: "zeros"}
_MATH_OF_TWO = {getattr(math, name): name for name in ("atan2", "hypot", "pow", "copysign")}
_TESTS = {getattr(module, name): name for module in (math, np) for name in ("isnan", "isinf", "isfinite")}
_VECTOR, _DOUBLE = Number("f", 1, True), Number("f", 0, True)


def apply(scope: Scope, function: Any, args: list[ast.expr], keywords: dict[Any, ast.expr]) -> Typed:
    if function in (*MAKERS, *_LIKE, np.array, np.asarray):
        dtype = keywords.get("dtype", args[1] if len(args) == 2 else None)
        require(1 <= len(args) <= 2 - len(keywords) and keywords.keys() <= {"dtype"})
        if dtype is not None:
            named = translate(scope, dtype)[1]
            require(
                isinstance(named, Outside) and any(scope.program.value(named.path) is t for t in (float, np.float64))
            )
        return _made(scope, function, args[0])
    require(not keywords and args)
    if function in _MATH or function in _MATH_OF_TWO:
        require(len(args) == 1 + (function in _MATH_OF_TWO))
        codes = [converted(*numeric(scope, arg, scalar=True), FLOAT) for arg in args]
        return call("finite", call(f"math.{function.__name__}", *codes)), FLOAT
    if function in _UFUNCS:
        typed = [operand(scope, arg) for arg in args]
        require(len(args) == function.nin)
        require(any(kind.base == "f" for _, kind in typed) or function.types[0][-1] in "ef")
        code = call(f"np.{_UFUNCS[function]}", *(converted(*pair, FLOAT) for pair in typed))
        return code, Number("f", max(kind.ndim for _, kind in typed), True)
    if function in (min, max) and len(args) > 1:
        typed = [numeric(scope, arg, scalar=True) for arg in args]
        both: Any = functools.reduce(join, [kind for _, kind in typed], None)
        codes = [call("finite", converted(*pair, both)) if both.base == "f" else pair[0] for pair in typed]
        return functools.reduce(functools.partial(call, function.__name__), codes), both
    return _of_one(scope, function, args[0]) if len(args) == 1 else _of_several(scope, function, args)


def _made(scope: Scope, function: Any, node: ast.expr) -> Typed:
    if function in MAKERS:
        code, shape = translate(scope, node)
        lengths = shape if isinstance(shape, tuple) else (shape,)
        require(all(isinstance(length, Number) and length.base == "i" and not length.ndim for length in lengths))
        return call(f"np.{MAKERS[function]}", code), Number("f", len(lengths), True)
    if function not in _LIKE and isinstance(node, ast.ListComp):
        return scope.comprehension(node, np.array)
    if function not in _LIKE and isinstance(node, (ast.List, ast.Tuple)):
        typed = [numeric(scope, part, scalar=True) for part in node.elts]
        require(any(kind.base == "f" for _, kind in typed))
        return call("np.array", ast.Tuple([converted(*pair, FLOAT) for pair in typed], ast.Load())), _VECTOR
    code, kind = sequence(scope, node)
    if isinstance(kind, Items) and kind.item.base == "f" and function not in _LIKE:
        return call("np.array" if kind.own else "np.copy", code), _VECTOR
    if not (isinstance(kind, Number) and kind.ndim and kind.base == "f"):
        raise Untranslatable
    if function in _LIKE:
        return call(f"np.{_LIKE[function]}", ast.Attribute(code, "shape", ast.Load())), Number("f", kind.ndim, True)
    return (code, kind) if function is np.asarray else (call("np.copy", code), Number("f", kind.ndim, True))


def _of_several(scope: Scope, function: Any, args: list[ast.expr]) -> Typed:
    if function is np.dot and len(args) == 2:
        return dot(scope, *args)
    if function in (pow, np.power) and len(args) == 2:
        (a, left), (b, right) = operand(scope, args[0]), operand(scope, args[1])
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
        require(isinstance(total, Number) and (function is sum or not total.ndim))
        return code, total if function is sum else _DOUBLE
    code, kind = sequence(scope, node)
    if function is len and (isinstance(kind, Items) or (isinstance(kind, Number) and kind.ndim)):
        return call("len", code), INT
    if isinstance(kind, Items) and function in (sum, np.sum, np.mean):
        array = _made(scope, np.array, node)[0]
        return call(f"np.{function.__name__}", array), kind.item if function is sum else _DOUBLE
    if not isinstance(kind, Number) or kind.base == "b":
        raise Untranslatable
    if kind.ndim:
        require(kind.base == "f" and (kind.ndim == 1 or function in (*REDUCTIONS, np.copy, abs)))
        if function in (*REDUCTIONS, sum):
            return call(f"np.{REDUCTIONS.get(function, 'sum')}", code), _DOUBLE
        if function is np.linalg.norm:
            return call("np.sqrt", call("np.sum", call("np.square", code))), _DOUBLE
        require(function in (abs, np.copy, np.cumsum, np.diff))
        return call(f"np.{function.__name__}", code), Number("f", kind.ndim, True)
    if function in _TESTS:
        return call(f"math.{_TESTS[function]}", converted(code, kind, FLOAT)), BOOL
    if function in (int, round, math.floor, math.ceil):
        if kind.base == "i":
            return code, INT
        name = "rint" if function is round else function.__name__
        return call("whole", code if function is int else call(f"np.{name}", code)), INT
    require(function in (abs, float))
    return call(function.__name__, code), kind if function is abs else FLOAT
