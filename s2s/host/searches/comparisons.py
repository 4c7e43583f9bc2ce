"""Refuses a result that a search has picked by comparisons alone, as bisection and golden section do.

for _ in range(50):                 The compared values close in on each other from both sides, and the result is
    mid = (lo + hi) / 2             constant, though it moves with `a`.
    lo, hi = (lo, mid) if f(mid, a) > 0 else (mid, hi)
"""

from __future__ import annotations

import itertools
import math
import sys
from typing import TYPE_CHECKING, Any

from s2s.errors import Error, Span
from s2s.host.origin import package_of

if TYPE_CHECKING:
    from s2s.host.level import Level

REMEMBERED = 64  # comparisons
_CLOSE = 1e-4  # of the widest gap. Of so few numbers that are not converging, hardly one is this close.
_FEWEST_CLOSE, _FEWEST_TURNS = 3, 4


def note_comparison(level: Level, a: Any, b: Any, outcome: Any) -> None:
    """For two real numbers, of which one is active."""
    frame: Any = sys._getframe(2)
    while package_of(frame.f_code.co_filename) == "" and frame.f_back is not None:
        frame = frame.f_back
    level.comparisons.append((_gap(a, b), bool(outcome), frame.f_code.co_filename, frame.f_lineno))


def _gap(a: Any, b: Any) -> float:
    try:
        gap = abs(float(a) - float(b))
    except OverflowError:  # of an integer
        return 0.0
    return gap if math.isfinite(gap) else 0.0


def refusal(level: Level) -> Error | None:
    """For a result that is constant."""
    for place in dict.fromkeys(each[2:] for each in level.comparisons):
        gaps, outcomes = zip(*(each[:2] for each in level.comparisons if each[2:] == place), strict=True)
        close = {gap for gap in gaps if 0 < gap < _CLOSE * max(gaps)}
        if len(close) >= _FEWEST_CLOSE and sum(a != b for a, b in itertools.pairwise(outcomes)) >= _FEWEST_TURNS:
            return Error(
                "this search picks the result by comparisons alone, so its derivative would be zero",
                "End with a Newton step, `r - f(r, args) / slope`, or give the solver a rule with s2s.defvjp. If "
                "the result is truly constant, give the search s2s.stop_gradient(args).",
                Span(*place),
            )
    return None
