"""Watches the comparisons of active numbers, for those whose sides close in on each other as in a search."""

from __future__ import annotations

import itertools
import math
import sys
from collections import deque
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy as np

from s2s.errors import Error, Span
from s2s.host.origin import is_ours, package_of
from s2s.host.searches import points
from s2s.host.searches.brackets import BRACKETS, Bracket
from s2s.host.searches.paths import FLOATS, Paths, is_sampled, sample

if TYPE_CHECKING:
    from s2s.host.level import Level

REMEMBERED = 64  # comparisons
_CLOSE = 1e-4  # of the widest gap. Of so few numbers that are not converging, hardly one is this close.
_FEWEST_CLOSE, _FEWEST_TURNS = 3, 4
_NARROWING, _NARROW = 0.1, 0.01  # of the widest gap. Below the first, the variables of a loop are watched.
_FOLLOWED = 4  # steps of each search. The end is a mean of their points, in which one alone may weigh little.
_TOLERANCE = 1e-3  # at most, for a test that ends a search
_PATIENCE, _SPELL, _SELDOM = 1000, 64, 16  # after so many looks in vain, one spell of looks in so many is taken
_CALLERS = 24  # frames from a comparison to its loop
_REALS = FLOATS | {int}


class _Place:
    """One comparison in the source."""

    def __init__(self) -> None:
        self.widest, self.followed, self.in_vain = 0.0, 0, 0
        self.paths, self.nearby = Paths(), Paths()  # in the call that has a bracket, and in the call that compares
        self.tried: deque[Any] = deque(maxlen=REMEMBERED)  # points, which may have become the ends of a bracket


def note(level: Any, a: Any, b: Any, outcome: Any, is_equality: bool = False) -> None:
    """Two values have been compared."""
    scalars = type(a) in _REALS and type(b) in _REALS
    while level is not None:
        if (id(a) in level.scalars or id(b) in level.scalars) if scalars else _has_active(level, a, b):
            _note(level, sample(a), sample(b), outcome, is_equality)
        level = level.below


def _has_active(level: Level, *values: Any) -> bool:
    if not all(type(value) in _REALS or is_sampled(value) for value in values):
        return False
    return any(level.memory.is_active(v) if type(v) is np.ndarray else id(v) in level.scalars for v in values)


def _note(level: Level, a: Any, b: Any, outcome: Any, is_equality: bool) -> None:
    frame: Any = sys._getframe(3)
    while is_ours(frame.f_code.co_filename) and frame.f_back is not None:
        frame = frame.f_back
    user, gap = frame, _gap(a, b)
    while package_of(user.f_code.co_filename) == "" and user.f_back is not None:
        user = user.f_back
    where = user.f_code.co_filename, user.f_lineno
    if isinstance(outcome, (bool, np.bool_)):
        level.comparisons.append((gap, bool(outcome), *where))
    key = id(frame.f_code), frame.f_lasti
    place = level.places.get(key) or level.places.setdefault(key, _Place())
    if gap > place.widest:
        place.widest = gap
    loop, found = _searching(frame) if BRACKETS else None, list[tuple[Any, float]]()
    if loop is not None:
        bracket = BRACKETS[id(loop.f_code)]
        found += _in_bracket(place, variables := place.paths.visit(loop), bracket)
        if a == b if is_equality else a == 0 < b <= _TOLERANCE:  # it may land on a root before it has narrowed
            found += [(value, 1e-9 * abs(sample(value))) for name, value in variables.items() if name in bracket.points]
    if loop is not frame and gap < _NARROWING * place.widest:
        if place.in_vain < _PATIENCE or place.in_vain // _SPELL % _SELDOM == 0:
            found += _wandering(level, place, place.nearby.visit(frame), gap)
        place.in_vain = 0 if found else place.in_vain + 1
    place.followed = place.followed + 1 if found else 0
    for value, size in found if place.followed <= _FOLLOWED else ():
        points.follow(level, value, 8 * size, Span(*where))


def _gap(a: Any, b: Any) -> float:
    try:
        gap = abs(float(a) - float(b))
    except OverflowError:  # of an integer
        return 0.0
    return gap if math.isfinite(gap) else 0.0


def _searching(frame: Any) -> FrameType | None:
    """The nearest call that has a bracket."""
    for _ in range(_CALLERS):
        if frame is None or id(frame.f_code) in BRACKETS:
            return frame
        frame = frame.f_back
    return None


def _in_bracket(place: _Place, variables: dict[str, Any], bracket: Bracket) -> Iterator[tuple[Any, float]]:
    """Its points and ends, once it has narrowed. An end that has never moved may be a constant that others share."""
    inner = {name: value for name, value in variables.items() if name in bracket.points}
    place.tried += [value for value in inner.values() if type(value) is not np.ndarray]
    if size := max((place.paths[name].narrows() for name in inner), default=0.0):
        for name, value in variables.items():
            if name in inner or name in bracket.ends:
                if type(value) is np.ndarray or any(value is each for each in place.tried):
                    yield value, size


def _wandering(level: Level, place: _Place, variables: dict[str, Any], gap: float) -> Iterator[tuple[Any, float]]:
    """In a loop of any form. A value that settles and is active may well have the right derivative."""
    for name, value in variables.items():
        if size := place.nearby[name].divides():
            yield value, size
        elif gap < _NARROW * place.widest and (size := place.nearby[name].settles()) and not _has_active(level, value):
            yield value, size


def refusal(level: Level) -> Error | None:
    """For a result that is constant, of a search by any steps."""
    for place in dict.fromkeys(each[2:] for each in level.comparisons):
        gaps, outcomes = zip(*(each[:2] for each in level.comparisons if each[2:] == place), strict=True)
        close = {gap for gap in gaps if 0 < gap < _CLOSE * max(gaps)}
        if len(close) >= _FEWEST_CLOSE and sum(a != b for a, b in itertools.pairwise(outcomes)) >= _FEWEST_TURNS:
            return points.refusal(Span(*place))
    return None
