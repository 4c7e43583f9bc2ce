"""Reverse mode: each operation leaves a step on a tape, and the steps run last to first on the shadows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from s2s.checkpoint.budget import Budget
from s2s.host import arithmetic
from s2s.host.arithmetic import DOUBLE, same
from s2s.host.level import Level
from s2s.host.memory import address, same_bits
from s2s.host.searches import points
from s2s.host.table import Links, Shadow, Slot

_WORTH_SHARING = 16_384  # bytes


class Reverse(Level):
    """A step is a function, then its arguments after the level. It never writes the user's memory or saved values."""

    def __init__(self, reusable: bool = False) -> None:
        super().__init__()
        self.tape: list[tuple[Any, ...]] = []
        self.reusable = reusable
        self.shadows: list[np.ndarray] = []  # these two are kept only to be cleared for another sweep
        self.slots: list[Slot] = []
        self.snapshots: dict[Any, np.ndarray] = {}
        self.large_gradients = 0
        self.budget: Budget | None = None
        self.again: Any = None  # for a tracer: the number of arguments of the last compiled call, and its repeat
        self.steady: dict[
            int, np.ndarray
        ] = {}  # for the operation that a tracer is running: lasting copies, by identity
        self.gauge: Callable[[], None] | None = None  # is told when the tape has grown by an array or a call
        self.log: list[tuple[Any, ...]] | None = None  # for `source`: each compiled call's place, function and types

    @property
    def follows_calls(self) -> bool:
        return self.budget is not None or self.log is not None

    def allocated(self, shadow: Any) -> None:
        if self.reusable:
            self.shadows.append(shadow)
        if self.gauge is not None:
            self.gauge()

    def close(self) -> None:
        if self.reusable:
            self.slots = list(self.scalars.values())
        self.snapshots, self.gauge, self.tracer, self.again = {}, None, None, None
        super().close()

    def record(self, step: Callable[..., None], *args: Any) -> None:
        self.tape.append((step, args))
        if self.gauge is not None:
            self.gauge()

    def save(self, value: Any, copy: Callable[[np.ndarray], np.ndarray] | None = None) -> Any:
        """A value as it is now. A large array that is read again and again is copied once, by `copy` if given."""
        if not isinstance(value, np.ndarray):
            return value
        if value.nbytes < _WORTH_SHARING or self.below is not None:
            return self.lower(np.ndarray.copy, value, "K")
        key = address(value), value.shape, value.strides
        snapshot = self.snapshots.get(key)
        if snapshot is None or snapshot.flat[0] != value.flat[0] or not same_bits(snapshot, value):
            snapshot = self.snapshots[key] = value.copy("K") if copy is None else copy(value)
        return snapshot

    def define(self, result: Any, links: Links, private: bool = False) -> None:
        if not private:
            given, links = links, []
            for shadow, push, pull, saved in given:
                links.append((shadow, push, pull, saved and tuple(map(self.save, saved))))
        self.tape.append((pull_links, (self.new_shadow(result), links)))

    def picked(self, shadow: Shadow, point: points.Point) -> None:
        self.record(points.require_unused, shadow, point)

    def gathered(self, result: Any, shadow: np.ndarray, key: Any) -> None:
        self.tape.append((_pull_gather, (self.new_shadow(result), shadow, key)))

    def stored(self, shadow: np.ndarray, key: Any, value: Shadow | None) -> None:
        self.tape.append((_pull_store, (shadow, key, value)))

    def added(self, shadow: np.ndarray, key: Any, value: Shadow) -> None:
        self.tape.append((_pull_addition, (shadow, key, value)))

    def accumulate(self, shadow: Shadow, adjoint: Any) -> None:
        if not isinstance(shadow, Slot):
            plain = type(shadow) is np.ndarray and self.below is None and shadow.dtype is DOUBLE and shadow.flags.forc
            alike = type(adjoint) is np.ndarray and adjoint.dtype is DOUBLE and adjoint.shape == shadow.shape
            if plain and (alike or isinstance(adjoint, float)):
                shadow += adjoint
            else:
                self.lower(arithmetic.accumulate, shadow, adjoint)
        elif self.below is None and isinstance(adjoint, float):
            shadow.shadow = adjoint if shadow.shadow is None else shadow.shadow + adjoint
        else:
            is_real = not isinstance(shadow.value, arithmetic.COMPLEX)
            shadow.shadow = self.lower(arithmetic.total, adjoint, is_real, shadow.shadow)

    def sweep(self) -> None:
        """Run the tape backwards. One that is not reusable is freed as it goes."""
        if not self.tape:
            return
        tape = list(self.tape) if self.reusable else self.tape
        with np.errstate(all="ignore"):
            while tape:
                step, args = tape.pop()
                step(self, *args)

    def clear(self) -> None:
        """Zero every adjoint, for another sweep."""
        for slot in self.slots:
            slot.shadow = None
        for shadow in self.shadows:
            if not isinstance(shadow, np.ndarray):
                self.lower(arithmetic.store, shadow, ..., 0)
            elif self.below is None:
                shadow.fill(0)
            else:  # as floats, for the level below to see
                floats = shadow.view(np.float16) if shadow.dtype == np.uint8 and shadow.size % 2 == 0 else shadow
                self.lower(arithmetic.store, floats, ..., 0)


def pull_links(level: Reverse, result: Shadow, links: Links) -> None:
    adjoint = result.shadow if type(result) is Slot else result
    if adjoint is None:
        return
    for shadow, _, pull, saved in links:
        if pull is same:
            level.accumulate(shadow, adjoint)
        elif level.below is None:  # a call from Python to Python is much the quicker
            level.accumulate(shadow, pull(adjoint, *saved) if len(saved) != 1 else pull(adjoint, saved[0]))
        else:
            level.accumulate(shadow, level.lower(pull, adjoint, *saved))


def _pull_gather(level: Reverse, result: Shadow, shadow: np.ndarray, key: Any) -> None:
    adjoint = result.shadow if isinstance(result, Slot) else result
    if adjoint is not None:
        level.lower(arithmetic.scatter, shadow, key, adjoint)


def _pull_store(level: Reverse, shadow: np.ndarray, key: Any, value: Shadow | None) -> None:
    if value is None:
        level.lower(arithmetic.store, shadow, key, 0)
    else:
        level.accumulate(value, level.lower(arithmetic.release, shadow, key))


def _pull_addition(level: Reverse, shadow: np.ndarray, key: Any, value: Shadow) -> None:
    level.accumulate(value, level.lower(_copy_of_items, shadow, key))


def _copy_of_items(shadow: np.ndarray, key: Any) -> Any:
    return shadow[key].copy()
