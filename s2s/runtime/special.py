"""Special functions that derivatives need and Numba lacks."""

from __future__ import annotations

import math

from numba.extending import register_jitable

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


@register_jitable(error_model="numpy", fastmath=False)
def polygamma(order: int, x: float) -> float:
    """The derivative of order `order + 1` of the logarithm of the gamma function. NaN at its poles."""
    y = x * 1.0
    if y != y or y == -math.inf or (y <= 0 and y == math.floor(y)):
        return math.nan
    reflected = 0.0
    mirror = y < 0 and order < 2
    if mirror:  # the recurrence below would take a step for each unit
        angle = math.pi * (y - math.floor(y))
        reflected = -math.pi / math.tan(angle) if order == 0 else (math.pi / math.sin(angle)) ** 2
        y = 1 - y
    total = 0.0  # the Hurwitz zeta function of (order + 1, y), by Euler-Maclaurin once y is large
    while y < 12 + order:
        total += y ** (-1.0 - order)
        y += 1
    total += (-math.log(y) if order == 0 else y ** (-1.0 * order) / order) + 0.5 * y ** (-1.0 - order)
    term = 0.5 * (order + 1) * y ** (-2.0 - order)
    for k in range(len(_BERNOULLI)):
        total += _BERNOULLI[k] * term
        term *= (order + 2 * k + 2) * (order + 2 * k + 3) / ((2 * k + 3) * (2 * k + 4) * y * y)
    value = (1 if order % 2 else -1) * math.gamma(order + 1.0) * total
    return reflected + (-value if mirror and order == 1 else value)
