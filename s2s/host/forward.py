"""Forward mode: each operation updates the tangents at once, and nothing is saved."""

from __future__ import annotations

import operator
import sys
from typing import Any

import numpy as np

from s2s.host import arithmetic
from s2s.host.level import Level
from s2s.host.searches import points
from s2s.host.table import Links, Shadow, Slot


class Forward(Level):
    def __init__(self) -> None:
        super().__init__()
        self.crowd = 4096

    def track(self, scalar: Any, shadow: Any = None) -> Slot:
        if len(self.scalars) > self.crowd:  # forget the scalars that only their slot holds
            self.scalars = {key: slot for key, slot in self.scalars.items() if _holders(slot) > _UNHELD}
            self.crowd = max(4096, 2 * len(self.scalars))
        return super().track(scalar, shadow)

    def assign(self, result: Any, tangent: Any) -> None:
        """Give a new value its tangent."""
        if arithmetic.is_array(result):
            self.lower(arithmetic.store, self.new_shadow(result), ..., tangent)
        else:
            self.track(result, self.lower(arithmetic.total, tangent, not isinstance(result, arithmetic.COMPLEX), None))

    def define(self, result: Any, links: Links, private: bool = False) -> None:
        tangent = None
        with np.errstate(all="ignore"):
            for shadow, push, _, saved in links:
                part = tangent_in(shadow) if push is arithmetic.same else self.lower(push, tangent_in(shadow), *saved)
                tangent = part if tangent is None else self.lower(operator.add, tangent, part)
            self.assign(result, tangent)

    def picked(self, shadow: Shadow, point: points.Point) -> None:
        points.spoil(shadow)
        self.spoiled = point.span

    def gathered(self, result: Any, shadow: np.ndarray, key: Any) -> None:
        self.assign(result, self.lower(operator.getitem, shadow, key))

    def stored(self, shadow: np.ndarray, key: Any, value: Shadow | None) -> None:
        self.lower(arithmetic.store, shadow, key, 0 if value is None else tangent_in(value))

    def added(self, shadow: np.ndarray, key: Any, value: Shadow) -> None:
        with np.errstate(all="ignore"):
            self.lower(arithmetic.scatter, shadow, key, tangent_in(value))


def tangent_in(shadow: Shadow) -> Any:
    return shadow.shadow if isinstance(shadow, Slot) else shadow


def _holders(slot: Slot) -> int:
    return sys.getrefcount(slot.value)


_UNHELD = _holders(Slot(arithmetic.fresh(0.0), None))
