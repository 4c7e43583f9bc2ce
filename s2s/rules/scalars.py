"""The partial derivatives of scalar functions. This one table serves every mode.

A partial is a function of `m`, a namespace with NumPy's names, then the result `y`, then the arguments. With partial
`p`, the tangent of the result gains `p * dx` and the adjoint of the argument gains `conj(p) * dy`; a real variable
takes the real part. That covers complex functions that are not holomorphic too, all but `conjugate`.
"""

from __future__ import annotations

import cmath
import enum
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from s2s import runtime

Partial = Callable[..., Any]


class Growth(enum.Enum):
    """What is known of a partial where numbers are not finite. It decides which products need a guard for zero."""

    REGULAR = enum.auto()  # finite for finite arguments, and an infinite argument never gives a finite result
    FADING = enum.auto()  # finite wherever the result is, but an infinite argument may give a finite result
    SINGULAR = enum.auto()  # may be infinite or NaN where the result is finite


@dataclass(frozen=True)
class Rule:
    partials: tuple[Partial | None, ...]  # None where the result is piecewise constant in the argument
    growth: Growth


PARTIALS: dict[Any, Rule] = {}
CONJUGATES = (np.conjugate,)
LN2, LN10, TWO_BY_ROOT_PI = math.log(2), math.log(10), 2 / math.sqrt(math.pi)


def _rule(names: str, growth: Growth, *partials: Partial | None, also: tuple[Any, ...] = ()) -> None:
    """Give one rule to every function of these names in `math`, `cmath` and NumPy."""
    found = [getattr(module, name, None) for module in (math, cmath, np) for name in names.split()]
    PARTIALS.update({function: Rule(partials, growth) for function in (*found, *also) if function is not None})


def _first(m: Any, y: Any, a: Any, b: Any) -> Any:
    return m.where(y == a, 1, 0)


def _second(m: Any, y: Any, a: Any, b: Any) -> Any:
    return m.where(y == a, 0, 1)


def _share(m: Any, part: Any, whole: Any) -> Any:
    """part / whole, taken as zero where both are: the convention for the kink of a norm."""
    return part / m.where(whole == 0, 1, whole)


def _abs(m: Any, y: Any, x: Any) -> Any:
    return _share(m, m.conj(x), y) if m.iscomplexobj(x) else m.sign(x)


def _in_base(m: Any, y: Any, a: Any, b: Any) -> Any:
    return b * m.where((b == 0) & (a == 0), 1, a) ** (b - 1)


def _in_exponent(m: Any, y: Any, a: Any, b: Any) -> Any:
    return y * m.log(m.where(a == 0, 1, a))


def _by_squared_radius(m: Any, part: Any, a: Any, b: Any) -> Any:
    radius = m.hypot(a, b)
    return part / radius / radius


def _sinc(m: Any, y: Any, x: Any) -> Any:
    near = m.abs(x) < 1e-2  # the closed form cancels here, so take the series
    u = math.pi * x
    series = math.pi * u * (-1 / 3 + u * u * (1 / 30 - u * u / 840))
    return m.where(near, series, (m.cos(u) - y) / m.where(near, 1, x))


R, F, S = Growth.REGULAR, Growth.FADING, Growth.SINGULAR

_rule("add", R, lambda m, y, a, b: 1, lambda m, y, a, b: 1, also=(operator.add, runtime.add_any_order))
_rule("subtract", R, lambda m, y, a, b: 1, lambda m, y, a, b: -1, also=(operator.sub,))
_rule("multiply", R, lambda m, y, a, b: b, lambda m, y, a, b: a, also=(operator.mul,))
_rule("divide", S, lambda m, y, a, b: 1 / b, lambda m, y, a, b: -y * (1 / b), also=(operator.truediv,))
_rule("negative", R, lambda m, y, x: -1, also=(operator.neg,))
_rule("positive", R, lambda m, y, x: 1, also=(operator.pos, runtime.nonzero))
_rule("pow power float_power", S, _in_base, _in_exponent, also=(operator.pow, pow))
_rule("square", R, lambda m, y, x: 2 * x)
_rule("reciprocal", S, lambda m, y, x: -y * y)
_rule("sqrt", S, lambda m, y, x: 0.5 / y)
_rule("cbrt", S, lambda m, y, x: 1 / (3 * y * y))
_rule("hypot", S, lambda m, y, a, b: _share(m, a, y), lambda m, y, a, b: _share(m, b, y))
_rule("ldexp", R, lambda m, y, x, e: m.ldexp(1.0, e), None)

_rule("exp", F, lambda m, y, x: y)
_rule("exp2", F, lambda m, y, x: LN2 * y)
_rule("expm1", F, lambda m, y, x: m.exp(x))
_rule("log", S, lambda m, y, x: 1 / x)
_rule("log2", S, lambda m, y, x: 1 / (LN2 * x))
_rule("log10", S, lambda m, y, x: 1 / (LN10 * x))
_rule("log1p", S, lambda m, y, x: 1 / (1 + x))
_rule("logaddexp", S, lambda m, y, a, b: m.exp(a - y), lambda m, y, a, b: m.exp(b - y))
_rule("logaddexp2", S, lambda m, y, a, b: m.exp2(a - y), lambda m, y, a, b: m.exp2(b - y))

_rule("sin", R, lambda m, y, x: m.cos(x))
_rule("cos", R, lambda m, y, x: -m.sin(x))
_rule("tan", R, lambda m, y, x: 1 + y * y)
_rule("sinh", R, lambda m, y, x: m.cosh(x))
_rule("cosh", R, lambda m, y, x: m.sinh(x))
_rule("tanh", F, lambda m, y, x: 1 - y * y)
_rule("sinc", S, _sinc)
# In terms of a complex result, a partial is that of the side of the branch cut that the function took.
_rule("asin arcsin", S, lambda m, y, x: 1 / (m.cos(y) if m.iscomplexobj(y) else m.sqrt((1 - x) * (1 + x))))
_rule("acos arccos", S, lambda m, y, x: -1 / (m.sin(y) if m.iscomplexobj(y) else m.sqrt((1 - x) * (1 + x))))
_rule("atan arctan", S, lambda m, y, x: 1 / (1 + x * x))
_rule("asinh arcsinh", S, lambda m, y, x: 1 / (m.cosh(y) if m.iscomplexobj(y) else m.sqrt(1 + x * x)))
_rule("acosh arccosh", S, lambda m, y, x: 1 / (m.sinh(y) if m.iscomplexobj(y) else m.sqrt(x - 1) * m.sqrt(x + 1)))
_rule("atanh arctanh", S, lambda m, y, x: 1 / ((1 - x) * (1 + x)))
_rule(
    "atan2 arctan2",
    S,
    lambda m, y, a, b: _by_squared_radius(m, b, a, b),
    lambda m, y, a, b: -_by_squared_radius(m, a, a, b),
)
_rule("radians deg2rad", R, lambda m, y, x: math.pi / 180)
_rule("degrees rad2deg", R, lambda m, y, x: 180 / math.pi)

_rule("erf", F, lambda m, y, x: TWO_BY_ROOT_PI * m.exp(-x * x))
_rule("erfc", F, lambda m, y, x: -TWO_BY_ROOT_PI * m.exp(-x * x))
_rule("gamma", S, lambda m, y, x: y * m.digamma(x))
_rule("lgamma", S, lambda m, y, x: m.digamma(x))
_rule("", S, None, lambda m, y, n, x: m.polygamma(n + 1, x), also=(runtime.polygamma,))

_rule("abs fabs", F, _abs, also=(abs,))
_rule("maximum minimum fmax fmin", F, _first, _second, also=(max, min))
_rule("copysign", F, lambda m, y, a, b: m.sign(a) * m.sign(y), None)
_rule("nextafter", R, lambda m, y, a, b: 1, None)
_rule("fmod remainder", S, lambda m, y, a, b: 1, lambda m, y, a, b: -m.rint((a - y) / b), also=(operator.mod,))
_rule("heaviside", F, None, lambda m, y, x, h: m.where(x == 0, 1, 0))
_rule("floor ceil trunc rint fix sign spacing", F, None, also=(runtime.detach,))
_rule("round around", F, None, None, also=(round,))
_rule("floor_divide", F, None, None, also=(operator.floordiv,))

_rule("real", F, lambda m, y, z: 1)
_rule("imag", F, lambda m, y, z: -1j if m.iscomplexobj(z) else 0)
_rule("phase", S, lambda m, y, z: -1j / z if m.iscomplexobj(z) else 0)
_rule("rect", R, lambda m, y, r, phi: m.exp(1j * phi), lambda m, y, r, phi: 1j * y)
_rule("", R, lambda m, y, a, b=0: 1, lambda m, y, a, b: 1j, also=(complex,))
