"""Functions and operators on scalars."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types

from s2s.frontend import opaque
from s2s.frontend.context import Lowerer
from s2s.frontend.values import Maybe, Tuple, Value, is_none, is_scalar, is_static
from s2s.ir import ops
from s2s.ir.builder import FALSE, ZERO, constant, number, scalar_result
from s2s.ir.folding import fold
from s2s.ir.nodes import Atom, Const
from s2s.ir.types import BOOL, is_complex, is_float, is_integer, is_number, real_type

_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_PARTS = ("real", "imag")
_MODULES = ("math", "cmath", "_operator")
_OTHERS = (divmod, abs, min, max, pow, round, complex, np.sinc, np.round, np.around, np.isposinf, np.isneginf)


def is_scalar_function(function: Any) -> bool:
    plain = getattr(function, "__module__", None) in _MODULES and not function.__name__.startswith(
        ("is_", "set", "get")
    )
    return plain or isinstance(function, np.ufunc) or any(function is other for other in _OTHERS)


def apply(cx: Lowerer, function: Any, args: Sequence[Atom], checked: bool) -> Value | None:
    """A scalar function of numbers. None where Numba has no such function, or it gives no number."""
    composite = _composite(cx, function, args, checked)
    if composite is not None:
        return composite
    kind = scalar_result(function, *[arg.type for arg in args])
    if not is_number(kind):
        return None
    function = operator.pow if function is pow else function
    if kind is types.float32 and isinstance(function, np.ufunc) and not any(is_float(arg.type) for arg in args):
        args = [cx.cast(args[0], kind), *args[1:]]  # of bytes, NumPy itself would give a float16
    known = fold(function, args, kind)
    if known is not None:
        return known
    if function in _DIVISIONS and checked:
        args = [args[0], _divisor(cx, args[1])]
    elif function is operator.pow and checked and is_integer(args[1].type) and args[1].type.signed:
        base, exponent = args
        if not isinstance(exponent, Const):
            inverts = cx.scalar(ops.LT, exponent, ZERO)
            _divisor(cx, cx.apply(ops.SELECT, (inverts, base, number(1, base.type)), base.type))
        elif exponent.value < 0:
            args = [_divisor(cx, base), exponent]
    if function is operator.truediv and is_complex(kind):  # Numba's own operator raises under either error model
        return cx.cast(cx.scalar(ops.pure(np.divide), *(cx.cast(arg, kind) for arg in args)), kind)
    return cx.apply(ops.pure(function), args, kind)


def _divisor(cx: Lowerer, value: Atom) -> Atom:
    if isinstance(value, Const) and value.value != 0:
        return value
    return cx.apply(ops.NONZERO, (value,), value.type, getattr(value, "name", ""))


def _composite(cx: Lowerer, function: Any, args: Sequence[Atom], checked: bool) -> Value | None:
    """The functions that are simplest to differentiate as a few others."""

    def call(other: Any, *operands: Atom) -> Atom:
        return apply(cx, other, operands, checked and function is divmod)  # type: ignore[return-value]

    if function in (min, max) and len(args) > 2:
        return call(function, call(function, *args[:-1]), args[-1])
    if function in (divmod, np.divmod) and len(args) == 2:
        return Tuple((call(operator.floordiv, *args), call(operator.mod, *args)))
    if function is cmath.polar and len(args) == 1:
        return Tuple((call(abs, *args), call(cmath.phase, *args)))
    if function is cmath.log and len(args) == 2:
        return call(operator.truediv, call(cmath.log, args[0]), call(cmath.log, args[1]))
    if function is math.frexp and len(args) == 1 and is_float(args[0].type):
        exponent = opaque.call(cx, constant(math.frexp), args, {}).items[1]
        return Tuple((call(math.ldexp, args[0], call(operator.neg, exponent)), exponent))
    if function is np.sign and len(args) == 1 and is_complex(args[0].type):
        size = call(abs, args[0])
        divisor = cx.apply(ops.SELECT, (cx.scalar(ops.EQ, size, ZERO), number(np.inf, size.type), size), size.type)
        return cx.cast(call(complex, *(call(np.divide, part(cx, args[0], p), divisor) for p in _PARTS)), args[0].type)
    return None


def part(cx: Lowerer, value: Atom, name: str) -> Atom:
    """`value.real` or `value.imag`."""
    if not is_complex(value.type):
        return value if name == "real" else number(0, value.type)
    return cx.apply(ops.REAL if name == "real" else ops.IMAG, (value,), real_type(value.type))


def truth(cx: Lowerer, value: Value) -> Atom:
    value = cx.stored(value)
    if isinstance(value, Maybe):
        return cx.scalar(ops.pure(operator.and_), value.present, truth(cx, value.value))
    if isinstance(value, Tuple):
        return constant(bool(value.items))
    if is_none(value):
        return FALSE
    if isinstance(value, Const) or is_static(value):
        return constant(bool(getattr(value, "value", True)))
    if value.type is BOOL:
        return value
    return cx.scalar(ops.NE, value, ZERO) if is_scalar(value) else opaque.call(cx, constant(bool), [value], {})
