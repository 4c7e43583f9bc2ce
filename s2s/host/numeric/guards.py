"""What translated code calls to stop where Python would do something that Numba does not."""

from __future__ import annotations

import math

from numba import njit

LIMIT = 2**62  # below it a sum fits in 64 bits
_EXACT = 2.0**53  # below it a float that stands for an integer loses no digit
_NARROW = 2**31  # below it NumPy's 32-bit integers do not wrap


@njit
def small(n: int) -> int:
    if not -LIMIT < n < LIMIT:
        raise OverflowError
    return n


@njit
def narrow(n: int) -> int:
    if not -_NARROW < n < _NARROW:
        raise OverflowError
    return n


@njit
def times(a: int, b: int) -> int:
    if not abs(float(a) * float(b)) < LIMIT:
        raise OverflowError
    return a * b


@njit
def power(a: int, b: int) -> int:
    if b < 0 or (abs(a) > 1 and not abs(float(a)) ** float(b) < LIMIT):
        raise OverflowError
    return a ** (b if abs(a) > 1 else b and 2 - b % 2)


@njit
def finite(x: float) -> float:
    if not abs(x) < math.inf:
        raise OverflowError
    return x


@njit
def exact(x: float) -> float:
    if not abs(x) < _EXACT:
        raise OverflowError
    return x


@njit
def whole(x: float) -> int:
    if not abs(x) < LIMIT:
        raise OverflowError
    return int(x)


@njit
def in_bounds(index: int, extent: int) -> int:
    if not -extent <= index < extent:
        raise IndexError
    return index


GUARDS = {guard.__name__: guard for guard in (small, narrow, times, power, finite, exact, whole, in_bounds)}
