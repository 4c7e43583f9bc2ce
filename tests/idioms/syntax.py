"""Ways to make a jitted function, and the syntax that published code uses in one."""

import enum
import functools
import math
from collections import namedtuple

import numba
import numba as nb
import numpy as np
from numba import float32, float64, guvectorize, int32, literal_unroll, njit, prange, stencil, types, vectorize
from numba.extending import overload, overload_attribute, overload_method, register_jitable
from numpy import sin as sine

OPTIONS = {"nogil": True, "fastmath": {"contract", "reassoc"}, "error_model": "numpy"}
WEIGHTS, LIMITS, ALIAS = np.arange(1.0, 7.0), (0.5, 1.5), math.cos
Pair = namedtuple("Pair", "low high")


class Mode(enum.Enum):
    SOFT, HARD = 1, 2


class Axis(enum.IntEnum):
    X, Y = 0, 1


def _homemade(function):
    return functools.wraps(function)(numba.jit(nopython=True, **OPTIONS)(function))


def _body(v):
    total = 0.0
    for i in prange(v.size):
        total += v[i] ** 3
    return total


def _factory(power, inner):
    @njit(inline="always")
    def made(v):
        return inner(v) ** power

    return made


_serial, _parallel = njit(_body), njit(parallel=True)(_body)
_squared, _rooted = _factory(2, _serial), _factory(0.5, _parallel)


@_homemade
def made_in_many_ways(x):
    return _squared(x) + _rooted(x) * ALIAS(x[0]) + nb.float64(sine(x[1])) * WEIGHTS[3] * LIMITS[1]


@njit(["f8(f8[:], i4)", "f4(f4[:], i4)"], locals={"steps": int32})
def _signed(v, count):
    steps = count * 1.5
    return v[steps] * v[count]


@njit(float64(float64[::1]))
def signatures_and_locals(x):
    return _signed(x, 3) * _signed(x[::2], 1)


@njit
def _variadic(first, *others):
    for other in others:
        first = first * other + 1
    return first


@njit
def _optional(v, scale=None, shift=None):
    if scale is not None:
        v = v * scale
    return v.sum() if shift is None else np.sum((v - shift) ** 2)


@njit
def stars_and_defaults(x):
    parts = (x[1], x[2])
    return _variadic(x[0], *parts) * _optional(x) + _optional(x, shift=x[0]) + _optional(x, x[3], x[4])


@njit
def _by_option(v, name, mode):
    if name.lower() in ("l2", "euclid") and mode is Mode.SOFT:
        return np.sqrt(np.sum(v * v))
    if name.startswith("l1") or mode == Mode.HARD:
        return np.abs(v).sum() * mode.value
    raise ValueError("unknown option " + name)


@njit
def strings_and_enums(x):
    return _by_option(x, "L2", Mode.SOFT) * _by_option(x, "other", Mode.HARD) * x[Axis.Y]


@njit
def iterators(x):
    grid, total = x.reshape(2, 3).copy(), 0.0
    for index in np.ndindex(grid.shape):
        grid[index] *= grid[0, 0]
    for (i, j), value in np.ndenumerate(grid.T):
        total += value * (i - j)
    for k, (a, b) in enumerate(zip(grid.flat, x[::-1]), 1):  # noqa: B905
        total += a * b / k
    for row in grid:
        total *= row[1]
    grid.flat[4] = total
    return grid.flat[4] + grid[1, 1]


@njit
def unrolled(x):
    total = 0.0
    for part in literal_unroll((x, x[:2] * 2, x.reshape(2, 3))):
        total += np.sum(part * part) * part.ndim
    return total


@njit
def function_from_a_tuple(x):
    total = 0.0
    for function in literal_unroll((_serial, _squared)):
        total += function(x)
    return total


@njit
def function_chosen_by_data(x):
    chosen = _serial if x[0] > 1 else _squared
    total = chosen(x)
    for k in range(2):
        total += (_serial, _squared)[k](x[k:])
    return total


@njit
def range_chosen_by_data(x):
    steps = range(1, 6) if x[0] < 1 else range(5, 0, -2)
    total = x[0]
    for i in steps:
        total = total * x[i] + len(steps)
    return total


@njit
def non_finite_data(x):
    padded = np.full(8, np.nan)
    padded[:6], padded[7] = x, np.inf
    best, total = np.inf, 0.0
    for v in padded * x[0]:
        if np.isfinite(v):
            best = min(best, v)
            total += math.exp(-v)
    return best * total + np.nansum(np.exp(-padded * 2)) + max(-np.inf, x[1]) ** 2


@njit
def guards_at_zero(x):
    total = 0.0
    for a in x[:3]:
        for b in x[:3]:
            distance = np.sqrt((a - b) ** 2)
            if distance == 0.0:
                continue
            total += 1 / distance + distance * np.log(distance)
    return total


@njit
def _checked(n):
    if n > 3:
        raise ValueError("too many")
    return n


@njit
def constant_try(x):
    total = 0.0
    for i in range(6):
        try:
            power = _checked(i)
        except Exception:
            power = 1
        total += x[i] ** power
    return total


@njit
def closures_and_tuples(x):
    def scaled(v, by=2.0):
        return v * by * x[0]

    pair = Pair(high=scaled(x[1]), low=scaled(x[2], x[3]))
    (low, high), rest = pair, x[4:]
    a, b = rest
    assert low < 100 and 0 < a < 5, "out of range"
    return pair.low * high + a * b + (lambda v: v * low)(b)


@njit
def sets_and_text(x):
    seen, total = set(), 0.0
    for i in (1, 3, 1, 4):
        if i not in seen:
            seen.add(i)
            total += x[i] ** len(f"{i}th")
    return total + max(x) * min(x) + sum(x)


@vectorize(["f4(f4, f4)", "f8(f8, f8)"])
def _soft(a, b):
    return math.log(math.exp(a) + math.exp(b)) if a < b + 1 else a * b


@vectorize
def _cube(a):
    return a**3


@guvectorize([(float64[:], float64, float64[:])], "(n),()->(n)")
def _running(v, decay, out):
    out[0] = v[0]
    for i in range(1, v.size):
        out[i] = decay * out[i - 1] + v[i]


@njit
def ufuncs(x):
    grid, out = x.reshape(2, 3), np.empty((2, 3))
    _running(grid, x[:2], out)
    return np.sum(_soft(out, x[:3])) + _cube(x[0]) + _soft(x[1], float32(2))


@stencil(cval=1.0)
def _laplacian(a):
    return a[0, -1] * a[0, 1] - 2 * a[0, 0]


@stencil(neighborhood=((-1, 0),), standard_indexing=("w",))
def _weighted(a, w):
    total = 0.0
    for k in range(-1, 1):
        total += a[k] * w[k + 1]
    return total


@njit
def stencils(x):
    return np.sum(_laplacian(x.reshape(2, 3)) ** 2) + np.sum(_weighted(x, x[3:]))


def stencil_from_python(x):
    return np.sum(_weighted(x * x, x[3:]))


def _first(v):
    return v[0] * v[1] if isinstance(v, np.ndarray) else v * v


@overload(_first)
def _first_by_type(v):
    return (lambda v: v[0] * v[1]) if isinstance(v, types.Array) else lambda v: v * v


@overload_method(types.Array, "tests_moment")
def _moment(v, order=2):
    return lambda v, order=2: np.sum(v**order)


@overload_attribute(types.Array, "tests_span")
def _span(v):
    return lambda v: v[-1] * v[0]


@register_jitable(inline="always")
def _bump(v, width=2.0):
    return np.exp(-v * v / width)


@njit
def overloads(x):
    return _first(x) * _first(x[2]) + x.tests_moment(3) * x.tests_span + _bump(x[3], width=x[4])


def _literal(v, order):
    return v**order


@overload(_literal, prefer_literal=True)
def _literal_by_value(v, order):
    if isinstance(order, types.IntegerLiteral):
        power = order.literal_value
        return lambda v, order: v**power
    return lambda v, order: numba.literally(order)


@njit
def overload_by_literal(x):
    return _literal(x[0], 3) * _literal(x[1], 2)


@njit
def matched_values(x):
    total = 0.0
    for i in range(x.size):
        match i - 1:
            case 0:
                continue
            case -1 | 1:
                total += x[i] ** 2
            case k if x[k] > 1:
                total *= x[k]
            case _:
                total -= x[i]
    return total


@njit
def _cube(v):
    return v**3


@njit
def lists_of_integers_from_iterators(x):
    total, order = 0.0, list(range(x.size))
    for i, j in sorted(zip(order[::-1], range(4))):  # noqa: B905
        total = total * x[i] + x[j]
    first, second = sorted(order, key=lambda k: -x[k])[:2]
    bounds = range(1, 5).start + slice(2, 3).stop + dict(zip((1, 2), (3, 4)))[2]  # noqa: B905
    return total + x[first] * x[second] ** 2 * bounds / np.iinfo(np.int8).max


@njit
def mapped_functions(x):
    total = sum(list(map(lambda a, b: a * b, x, x[1:])))  # noqa: C417
    cubes = enumerate(map(_cube, x))
    for i, term in cubes:
        total += term * i
    count = len(set(map(_cube, range(3)))) + len(",".join(map(str, range(3))))
    return total + sum(map(_cube, x[:2])) + count * max(map(_cube, x))
