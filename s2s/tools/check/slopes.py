"""The slope of a function along one line, by differences whose step is chosen as they go."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

_EPSILON = float(np.finfo(float).eps)
_SHRINK = 4.0
_MOST_STEPS = 24
_STEPS_AT_A_KINK = 14

Line = Callable[[float], float]
"""The function's value at a distance from the point, where 1 is about the size of the coordinates that move."""


@dataclass(frozen=True)
class Slope:
    value: float = math.nan
    error: float = math.inf
    step: float = math.nan
    sides: tuple[float, float] | None = None  # at a kink or a jump: the slopes to the left and to the right
    moved: bool = True  # whether any step changed the value at all


def magnitude(line: Line, centre: float) -> float:
    """The size of the value, which stays a fair one where its terms happen to cancel."""
    return max([abs(centre), *filter(math.isfinite, (10 * abs(line(way) - centre) for way in (0.1, -0.1)))][:2])


def noise(line: Line, centre: float, size: float) -> float:
    """How much rounding disturbs the value. Third differences over a short way are nothing else."""
    found = 0.0
    for spacing in (1e-6, 1e-9, 1e-12):
        thirds = np.diff([line(k * spacing) for k in range(1, 9)], 3)
        rough = np.isfinite(thirds).all() and thirds.min() <= 0 <= thirds.max()  # curvature would keep one sign
        measured = float(statistics.median(np.abs(thirds))) if rough else math.nan
        found = measured if measured > 0 else found
        if measured <= 1e-4 * size:  # no more than single precision would explain
            break
    return max(found, 2 * _EPSILON * abs(centre))


def slope(line: Line, centre: float, rounding: float, claimed: float, tolerance: float) -> Slope:
    """Shrinks the step until the estimate meets `claimed`, or until rounding makes it worse."""
    step = min(max((rounding / abs(centre)) ** 0.2 if centre else 0.0, 1e-3), 5e-2)
    best, kinked, moved = Slope(), 0, False
    before = extrapolated = gap_before = math.nan
    sides: tuple[float, float] | None = None
    for _ in range(_MOST_STEPS):
        left, right = (centre - line(-step)) / step, (line(step) - centre) / step
        both = math.isfinite(left) and math.isfinite(right)
        difference = (left + right) / 2 if both else left if math.isfinite(left) else right
        gap, moved = abs(right - left), moved or bool(left or right)
        unsure = (rounding + 2 * _EPSILON * (abs(difference) + (gap if both else 0))) / step  # the point is rounded too
        if math.isfinite(difference) and math.isfinite(before):
            estimate = difference + (difference - before) / (_SHRINK ** (2 if both else 1) - 1)
            drift = abs(estimate - (extrapolated if math.isfinite(extrapolated) else difference))
            now = Slope(estimate, drift + unsure, step)
            # Where the function is smooth, the gap between the two sides shrinks with the step.
            kinked = kinked + 1 if both and gap > 0.6 * gap_before and gap > 20 * unsure + tolerance else 0
            sides = (left, right) if kinked else None
            if not kinked and abs(estimate - claimed) <= tolerance:
                return replace(now, error=unsure, moved=moved)
            # A long step can stride over a fast oscillation and look precise, so a short one that contradicts it wins.
            contradicts = abs(estimate - best.value) > 10 * (now.error + best.error)
            contradicts = contradicts and now.error < 1e-2 * abs(estimate)
            if math.isfinite(extrapolated) and (now.error < best.error or contradicts):
                best = now
            exhausted = unsure > 1e-3 * gap if kinked else unsure > max(best.error, 1e-3 * abs(best.value - claimed))
            if exhausted or (kinked >= _STEPS_AT_A_KINK):
                best = now if kinked else best
                break
            extrapolated = estimate
        before, gap_before, step = difference, gap, step / _SHRINK
    return replace(best, sides=sides, moved=moved)
