"""The functions of `cuda.libdevice`, as the functions of `math` that they equal up to rounding."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types

from s2s.frontend import elementwise
from s2s.frontend.context import Lowerer
from s2s.frontend.values import Tuple, Value, is_scalar
from s2s.ir.builder import number
from s2s.ir.types import FLOAT

Formula = Callable[..., Any]
"""A function of `f`, which applies a function to values and numbers, and then of the arguments."""

_MUL, _DIV = operator.mul, operator.truediv
_SAME = """sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp expm1 log log2 log10 log1p sqrt pow
hypot fabs erf erfc lgamma copysign fmod"""


def _direct(function: Any) -> Formula:
    return lambda f, *args: f(function, *args)


FORMULAS: dict[str, Formula] = {
    **{name: _direct(getattr(np if name == "fmod" else math, name)) for name in _SAME.split()},
    **{name: _direct(getattr(np, name)) for name in ("floor", "ceil", "trunc", "rint")},
    **{"fmax": _direct(np.fmax), "fmin": _direct(np.fmin), "tgamma": _direct(math.gamma), "divide": _direct(_DIV)},
    "exp2": lambda f, x: f(math.pow, 2, x),
    "exp10": lambda f, x: f(math.pow, 10, x),
    "rsqrt": lambda f, x: f(_DIV, 1, f(math.sqrt, x)),
    "cbrt": lambda f, x: f(math.copysign, f(math.pow, f(abs, x), 1 / 3), x),
    "rcbrt": lambda f, x: f(_DIV, 1, FORMULAS["cbrt"](f, x)),
    "sinpi": lambda f, x: f(math.sin, f(_MUL, math.pi, x)),
    "cospi": lambda f, x: f(math.cos, f(_MUL, math.pi, x)),
    "sincos": lambda f, x: Tuple((f(math.sin, x), f(math.cos, x))),
    "sincospi": lambda f, x: FORMULAS["sincos"](f, f(_MUL, math.pi, x)),
    "normcdf": lambda f, x: f(_MUL, 0.5, f(math.erfc, f(_MUL, -math.sqrt(0.5), x))),
    "fma": lambda f, a, b, c: f(operator.add, f(_MUL, a, b), c),
    "fdim": lambda f, a, b: f(max, f(operator.sub, a, b), 0),
    "saturate": lambda f, x: f(np.fmin, f(np.fmax, x, 0), 1),
    "powi": lambda f, x, n: f(math.pow, x, n),
}


def call(cx: Lowerer, name: str, args: Sequence[Value], typed: bool) -> Value:
    """With `typed`, the name tells the precision, as `sinf` and `sin` do. Otherwise the first argument does."""
    stem = re.sub("^fast_f(?=divide)|^fast_", "", name)
    single = stem not in FORMULAS and stem.endswith("f")
    formula = FORMULAS.get(stem[:-1] if single else stem)
    if formula is None or not args or not all(map(is_scalar, args)):
        return NotImplemented
    single = single if typed else all(arg.type is types.float32 for arg in args)
    kind = types.float32 if single else FLOAT

    def apply(function: Any, *operands: Any) -> Value:
        atoms = [number(x, kind) if isinstance(x, (int, float)) else cx.cast(x, kind) for x in operands]
        return cx.cast(elementwise.apply(cx, function, atoms), kind)

    return formula(apply, *args)
