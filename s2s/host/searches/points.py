"""Follows a point that a search has picked. It is made active, and the call is refused if the result depends on it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from s2s.device_arrays import is_device, on_host
from s2s.errors import Error, Span
from s2s.host.origin import located
from s2s.host.table import Shadow, Slot

if TYPE_CHECKING:
    from s2s.host.level import Level

_CORRECTED = 0.01  # of the adjoint of a root, the most that a last Newton step may leave to the search


def refusal(span: Span) -> Error:
    return Error(
        "this search picks a point by comparisons, and the derivative of its steps lacks the motion of that point",
        "Take `r = s2s.stop_gradient(point)`. For a root, end with a Newton step, `r - f(r, args) / slope`; the value "
        "at a minimum needs none. Or give the solver a rule with s2s.defvjp. If the point is truly constant, give the "
        "search s2s.stop_gradient(args).",
        span,
    )


@dataclass(eq=False)
class Point:
    span: Span
    radius: float  # within which the search will end
    later: _Later
    start: int


class _Later:
    """The active numbers of a level, in the order in which they were made."""

    def __init__(self, scalars: dict[int, Slot]) -> None:
        self.scalars, self.slots = scalars, list[Slot]()

    def since(self, start: int) -> Any:
        self.slots = self.slots or list(self.scalars.values())
        return map(self.slots.__getitem__, range(start, len(self.slots)))


def follow(level: Level, value: Any, radius: float, span: Span) -> None:
    if isinstance(value, np.ndarray) and level.tracer is not None:  # a replay would not make it active
        level.doubt = located(refusal(span))
        return
    shadow = level.activate(value) if isinstance(value, np.ndarray) else level.find(value) or level.track(value)
    level.later = level.later or _Later(level.scalars)
    level.picked(shadow, Point(span, radius, level.later, len(level.scalars)))


def require_unused(level: Level, shadow: Shadow, point: Point) -> None:
    """A step of the reverse sweep. After a Newton step, a number near the point has nearly all of the adjoint."""
    if not isinstance(shadow, Slot):
        if shadow.any():
            raise located(refusal(point.span))
    elif shadow.shadow:
        near = (slot for slot in point.later.since(point.start) if abs(slot.value - shadow.value) <= point.radius)
        if not any(slot.shadow and abs(shadow.shadow) < _CORRECTED * abs(slot.shadow) for slot in near):
            raise located(refusal(point.span))


def spoil(shadow: Shadow) -> None:
    """In forward mode the tangent is unknown, and so is each that depends on it."""
    if isinstance(shadow, Slot):
        shadow.shadow = math.nan
    else:
        shadow[...] = math.nan


def require_known(level: Level, shadows: Any) -> None:
    if (span := level.spoiled) is None:
        return
    for shadow in shadows:
        tangent = shadow.shadow if isinstance(shadow, Slot) else shadow
        if np.any((seen := on_host(tangent) if is_device(tangent) else tangent) != seen):
            raise located(refusal(span))
