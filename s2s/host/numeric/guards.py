"""What translated code calls to stop where Python would do something that Numba does not."""

from __future__ import annotations

import math

from numba import njit

LIMIT = 2**31  # below it a product fits in 64 bits, and NumPy's 32-bit integers do not wrap


@njit
def small(n: int) -> int:
    if not -LIMIT < n < LIMIT:
        raise OverflowError
    return n


@njit
def finite(x: float) -> float:
    if not abs(x) < math.inf:
        raise OverflowError
    return x


@njit
def whole(x: float) -> int:
    if not abs(x) < LIMIT:
        raise OverflowError
    return int(x)
