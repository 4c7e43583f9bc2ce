"""Functions of scalars, whose partials come from the one table that the compiler uses too."""

from __future__ import annotations

import cmath
import math
from typing import Any

import numpy as np

from s2s.host import arithmetic, arrays, namespace, operators
from s2s.host.arrays import PARTIALS
from s2s.host.calls import lookup, no_rule
from s2s.host.level import Level
from s2s.host.reach import touches
from s2s.host.rules.kinds import Term, composite, constant, ignored, primitive
from s2s.host.table import ENTRIES, Args, Kwargs, handles, named

_ONE = (lambda m, y, x: 1,)
PARTIALS.update({kind: _ONE for kind in (float, arithmetic.fresh, *named(float, "__float__ conjugate"))})
PARTIALS[arithmetic.scale] = PARTIALS[np.multiply]
PARTIALS[namespace.polygamma] = (None, lambda m, y, n, x: m.polygamma(n + 1, x))
PARTIALS[complex] = (lambda m, y, a, b=0: 1, lambda m, y, a, b: 1j)
_NUMBERS = (int, float, complex, np.generic, np.ndarray)


def _scalar_function(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if function is complex and kwargs:
        args, kwargs = (*(args or [kwargs.get("real", 0)]), kwargs.get("imag", 0)), {}
    if kwargs or len(args) > len(PARTIALS[function]):
        raise no_rule(level, function, "whose rule does not cover these arguments")
    numbers = [_as_number(level, value) for value in args]
    return arrays.elementwise(level, function, PARTIALS[function], tuple(numbers))


def _as_number(level: Level, value: Any) -> Any:
    if isinstance(value, _NUMBERS):
        return value
    for name in ("__complex__", "__float__"):
        if lookup(type(value), name) is not None:
            return level.call(getattr(value, name))
    return value


for _function in list(PARTIALS):
    if id(_function) not in ENTRIES and not isinstance(_function, np.ufunc):
        handles(_function)(_scalar_function)

constant(*named(np, "round around fix"), np.ndarray.round, float.__round__, *named(math, "floor ceil trunc"))
constant(*named(cmath, "isnan isinf isfinite isclose"), math.ulp)


@handles(float, always=True)
def _float(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if args and id(args[0]) in level.texts:
        raise no_rule(level, function, "as text, which has no derivative")
    if args and type(args[0]) is not float and touches(level, args):
        return _scalar_function(level, function, args, kwargs)
    return level.lower(function, *args, **kwargs)


@handles(np.sinc)
def _sinc(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return _scalar_function(level, function, (arrays.as_array(level, *args, *kwargs.values()),), {})


@handles(np.real, np.imag)
def _part(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    value = arrays.as_array(level, *args, *kwargs.values())
    return function(value) if isinstance(value, np.ndarray) else _scalar_function(level, function, (value,), {})


@handles(pow, always=True)
def _pow(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    operands = [*args, *(kwargs[name] for name in ("base", "exp", "mod") if name in kwargs)]
    return operators.binary(level, operators.BINARY["Pow"], *operands) if len(operands) == 2 else pow(*operands)


@handles(math.log, cmath.log)
def _log(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    logs = [_scalar_function(level, function, (value,), {}) for value in args]
    return logs[0] if len(logs) == 1 else level.hooks.binary("Div", *logs)


@handles(math.hypot)
def _hypot(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    partials = tuple(lambda m, y, *all, k=k: all[k] / m.where(y == 0, 1, y) for k in range(len(args)))
    return arrays.elementwise(level, function, partials, args)


@composite(math.modf)
def _modf(x: Any) -> Any:
    whole = float(math.trunc(x)) if math.isfinite(x) else math.copysign(math.inf, x)
    return float(x - whole), whole


@composite(math.frexp)
def _frexp(x: Any) -> Any:
    exponent = int(exponent_of(x))
    return math.ldexp(x, -exponent), exponent


def exponent_of(x: Any) -> Any:
    return np.frexp(x)[1]


constant(exponent_of)


@composite(cmath.polar)
def _polar(z: Any) -> Any:
    return float(abs(z)), cmath.phase(z)


@primitive(complex.conjugate, np.ndarray.conj, np.ndarray.conjugate)
def conjugate(y: Any, a: Any) -> list[Term]:
    return [Term(a, np.conjugate, np.conjugate)]


@composite(np.ndarray.clip, np.clip, operands="a min max a_min a_max")
def _clip(a: Any, min: Any = None, max: Any = None, out: Any = None, *, a_min: Any = None, a_max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    if low is not None:
        a = np.maximum(a, low)
    return np.positive(a) if high is None else np.minimum(a, high)


@primitive(np.where, operands="condition a b")
def _where(y: Any, condition: Any, a: Any = None, b: Any = None) -> list[Term]:
    mask = np.array(condition, bool)

    def first(d: Any) -> Any:
        return np.where(mask, d, 0)

    def second(d: Any) -> Any:
        return np.where(mask, 0, d)

    return [Term(a, first, first), Term(b, second, second), ignored(condition)]


@composite(np.interp, operands="x xp fp")
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    if period is not None:
        x, xp = x % abs(period), xp % abs(period)
        order = np.argsort(xp)
        xp = np.concatenate([xp[order[-1:]] - abs(period), xp[order], xp[order[:1]] + abs(period)])
        fp, left, right = fp[np.concatenate([order[-1:], order, order[:1]])], None, None
    if len(xp) != len(fp):
        raise ValueError("fp and xp are not of the same length.")
    fp = fp.astype(np.result_type(fp, np.float64))
    k = np.clip(np.searchsorted(xp, x, "right") - 1, 0, max(len(xp) - 2, 0))
    y = fp[k] if len(xp) == 1 else fp[k] + (fp[k + 1] - fp[k]) / (xp[k + 1] - xp[k]) * (x - xp[k])
    y = np.where(x < xp[0], fp[0] if left is None else left, y)
    return np.where(x > xp[-1], fp[-1] if right is None else right, y)[()]
