"""Arithmetic on vectors: Python's operators, and `each` for any other function of scalars.

Every lane gets the bits that scalar code would. A function with no vector form here runs once for each lane.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from s2s.numba_internals import Signature, call_signature, common_type, typing_context_of, value_type
from s2s.runtime import arithmetic, exponentials, trigonometry, vector_math
from s2s.runtime.lowering import STRICT_COMPARISON, lowers, lowers_operator
from s2s.runtime.reals import Real, has_fma
from s2s.runtime.vector_type import LANES, Vector, as_vector, element_type, fits_a_lane, lanes_of, pack, spread, unpack

_COMPARISONS = {
    operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">=", operator.eq: "==", operator.ne: "!=",
}  # fmt: skip
OPERATORS = (operator.add, operator.sub, operator.mul, operator.truediv, operator.neg, operator.and_, *_COMPARISONS)


def each(function: Any, *args: Any) -> Any:
    """`function(*args)` in each lane."""
    lanes = next((len(arg) for arg in args if np.ndim(arg)), LANES)
    if isinstance(function, type):
        return spread(args[0], lanes).astype(function)
    return np.array([function(*lane) for lane in zip(*(spread(arg, lanes) for arg in args), strict=True)])


def _like_python(pick: str) -> Callable[[Real, Real], Real]:
    return lambda a, b: a.unless(b > a if pick == "max" else b < a, b)


def _like_numpy(pick: str) -> Callable[[Real, Real], Real]:
    def choose(a: Real, b: Real) -> Real:
        keep = a.builder.fcmp_ordered(">=" if pick == "max" else "<=", a.value, b.value, flags=STRICT_COMPARISON)
        return b.unless(a.builder.or_(keep, _compare("!=", a, a)), a)

    return choose


def _compare(symbol: str, a: Real, b: Real) -> ir.Value:
    compare = a.builder.fcmp_unordered if symbol == "!=" else a.builder.fcmp_ordered
    return compare(symbol, a.value, b.value, flags=STRICT_COMPARISON)


def _scale(d: Real, p: Real) -> Real:
    return (d * p).unless(_compare("==", d, d.like(0)), 0)


def _sign(x: Real) -> Real:
    return x.unless(x > 0, 1).unless(x < 0, -1).unless(_compare("==", x, x.like(0)), 0)


_FLOAT_FORMS: dict[Any, Callable[..., Any]] = {
    **{f: f for f in (operator.add, operator.sub, operator.mul, operator.truediv, operator.neg)},
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul, np.divide: operator.truediv,
    np.negative: operator.neg, np.square: lambda x: x * x, np.sign: _sign,
    **dict.fromkeys((abs, math.fabs, np.abs, np.fabs), abs),
    **dict.fromkeys((math.sqrt, np.sqrt), lambda x: x.intrinsic("sqrt")),
    **{f: (lambda x, name=f.__name__: x.intrinsic(name)) for f in (np.floor, np.ceil, np.trunc, np.rint)},
    max: _like_python("max"), min: _like_python("min"), np.maximum: _like_numpy("max"), np.minimum: _like_numpy("min"),
    arithmetic.guarded: lambda d, value: value.unless(_compare("==", d, d.like(0)), 0),
    arithmetic.scale: _scale, arithmetic.product: lambda a, b: _scale(a, b).unless(_compare("==", b, b.like(0)), 0),
    arithmetic.detach: lambda x: x,
    vector_math.exp: exponentials.exp, vector_math.log: exponentials.log, vector_math.tanh: exponentials.tanh,
    vector_math.log1p: exponentials.log1p, vector_math.power: exponentials.power,
    vector_math.sin: trigonometry.sin, vector_math.cos: trigonometry.cos, vector_math.fma: Real.times_plus,
    **{f: functools.partial(_compare, symbol) for f, symbol in _COMPARISONS.items()},
}  # fmt: skip
_INTEGER_FORMS = {
    operator.add: "add", operator.sub: "sub", operator.mul: "mul", operator.and_: "and_", operator.or_: "or_",
    operator.xor: "xor",
}  # fmt: skip


def has_vector_form(function: Any, kinds: Sequence[types.Type]) -> bool:
    """Whether `each` has something better than a call for each lane."""
    if function is arithmetic.select or function is operator.not_ or function in _COMPARISONS:
        return True
    return function in (_FLOAT_FORMS if any(isinstance(kind, types.Float) for kind in kinds) else _INTEGER_FORMS)


def _scalar_signature(typing: Any, function: Any, kinds: Sequence[types.Type]) -> Signature | None:
    scalars = tuple(map(element_type, kinds))
    return call_signature(function, scalars, within=typing) if all(map(fits_a_lane, scalars)) else None


def _type_each(typing: Any, function: types.Type, *kinds: types.Type) -> Signature | None:
    scalar = _scalar_signature(typing, function, kinds)
    return scalar and Vector(scalar.return_type, lanes_of(kinds))(function, *map(types.unliteral, kinds))


def _apply(context: Any, builder: ir.IRBuilder, kind: types.Type, kinds: Sequence[Any], args: Sequence[Any]) -> Any:
    def operands(dtypes: Sequence[types.Type]) -> list[ir.Value]:
        wanted = [Vector(dtype, lanes_of(kinds)) for dtype in dtypes]
        return [as_vector(context, builder, *each) for each in zip(args, kinds, wanted, strict=True)]

    if isinstance(kind, types.NumberClass):
        return operands([kind.instance_type])[0]
    function, scalar = kind.typing_key, _scalar_signature(typing_context_of(context), kind, kinds)
    assert scalar is not None
    result, given = scalar.return_type, list(map(element_type, kinds))
    if function is arithmetic.select:
        return builder.select(*operands([types.boolean, result, result]))
    if function is operator.not_:
        return builder.not_(*operands([types.boolean]))
    common = common_type(*scalar.args) if function in _COMPARISONS else result
    if isinstance(common, types.Float) and function in _FLOAT_FORMS:
        reals = [Real(builder, value, has_fma(context)) for value in operands([common] * len(args))]
        form = _FLOAT_FORMS[function]
        found = functools.reduce(form, reals) if function in (max, min) else form(*reals)
        return found.value if isinstance(found, Real) else found
    if not any(isinstance(dtype, types.Float) for dtype in (*given, common)):
        if function in _COMPARISONS:
            compare = builder.icmp_signed if getattr(common, "signed", False) else builder.icmp_unsigned
            return compare(_COMPARISONS[function], *operands([common] * 2))
        if function in _INTEGER_FORMS:
            return getattr(builder, _INTEGER_FORMS[function])(*operands([common] * 2))
        if function in (max, min):  # Numba's own take their arguments as one tuple
            compare = builder.icmp_signed if getattr(common, "signed", False) else builder.icmp_unsigned
            symbol = ">" if function is max else "<"
            values = operands([common] * len(args))
            return functools.reduce(lambda a, b: builder.select(compare(symbol, b, a), b, a), values)
    call = context.get_function(kind, scalar)
    lanes = zip(*(unpack(builder, value) for value in operands(scalar.args)), strict=True)
    return pack(builder, [call(builder, list(lane)) for lane in lanes])


@lowers(each, _type_each)
def _each(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return _apply(context, builder, signature.args[0], signature.args[1:], args[1:])


def _add_operator(function: Any) -> None:
    def typer(typing: Any, *kinds: types.Type) -> Signature | None:
        if not any(isinstance(kind, Vector) for kind in kinds):
            return None
        scalar = _scalar_signature(typing, value_type(function, typing), kinds)
        return scalar and Vector(scalar.return_type, lanes_of(kinds))(*map(types.unliteral, kinds))

    def emit(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
        return _apply(context, builder, value_type(function), signature.args, args)

    mixed = [side for scalar in (types.Number, types.Boolean) for side in ((Vector, scalar), (scalar, Vector))]
    lowers_operator(function, typer, emit, [(Vector,)] if function is operator.neg else [(Vector, Vector), *mixed])


for _operator in OPERATORS:
    _add_operator(_operator)
