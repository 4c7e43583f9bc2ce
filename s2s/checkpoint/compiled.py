"""A run of a compiled loop. The same machine code takes every block, the first time and in each replay.

So a replay computes the same bits, and takes the same branches. It works on copies, and never on the user's memory.
"""

from __future__ import annotations

import contextlib
import itertools
import time
import weakref
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from s2s.checkpoint import states
from s2s.checkpoint.allowance import OVERFLOW, OWN_ARRAYS, attempt
from s2s.checkpoint.budget import Budget, Needs, current, under
from s2s.checkpoint.effects import Draws, Undo, tapped, unseen
from s2s.checkpoint.holdings import Kept
from s2s.checkpoint.loops import Loop, Steps
from s2s.checkpoint.schedule import Run
from s2s.runtime.census import address, bytes_held

_LARGEST_BLOCK = 1 << 22  # bytes: what a step that is only passed over saves should stay in the cache
_SMALL_BLOCK = 1 << 16  # below this, the time goes to Python
_LONGEST_BLOCK = 0.05  # seconds, so that Ctrl-C is prompt
_WORTH_SPLITTING = 4  # snapshots that a step must outweigh
_SINGLE_STEPS = 2000  # that are measured one by one before a refusal

_RUNS: dict[int, CompiledRun] = {}
_numbers = itertools.count()


@dataclass
class _Record:
    steps: Steps
    saved: list[Any]
    before: list[np.ndarray]  # the shadows of what the loop carries, before the block and after it
    after: list[np.ndarray]
    shadows: dict[int, Any]  # by parameter, as the block began


def run(number: int, carried: Sequence[Any], others: Sequence[Any]) -> tuple[Any, ...]:
    assert current.budget is not None, "a checkpointed loop runs only under a ceiling"
    loop: Loop = current.loops[number]
    values, shadows = loop.unpack(carried, others)
    started, handle = CompiledRun(loop, current.budget, values, shadows), np.array([next(_numbers)], np.intp)
    _RUNS[int(handle[0])] = started
    weakref.finalize(handle, _forget, int(handle[0]))
    return handle, *started.forward()


def reverse(handle: np.ndarray, adjoints: Sequence[Any], shadows: Sequence[Any]) -> tuple[Any, ...]:
    return _RUNS[int(handle[0])].backward(adjoints, shadows)


def _forget(number: int) -> None:
    if (started := _RUNS.pop(number, None)) is not None:
        started.release()


class CompiledRun(Run):
    def __init__(self, loop: Loop, budget: Budget, values: list[Any], shadows: dict[int, Any]) -> None:
        super().__init__(budget, loop.span, loop.reusable, loop.refusal)
        self.loop, self.values, self.shadows = loop, values, shadows
        self.indices = range(*map(int, values[:3]))
        self.starts = array("q", [0])  # the first step of each block
        self.split_from = -1  # the first block whose own loops are checkpointed too
        self.lasting = states.arrays_in(list(shadows.values()))
        self.threads = numba.get_num_threads() if loop.parallel else 0

    def forward(self) -> list[Any]:
        """The first run, on the user's own memory. Gives what the loop carries, and its shadows."""
        loop, values = self.loop, self.values
        self.budget.make_room(self._bytes_of((*loop.frozen, *loop.carried)))
        frozen, size = states.copied([values[k] for k in loop.frozen])
        self._assign(loop.frozen, frozen)
        with self.running():
            self.pin(size)
            self.start(*self.snapshot(), tentative=True)
            self._take_all_steps()
            if self.shown:
                self.shown.finished_forward()
        self.finish()
        self.final = self._carried_shadows()
        results = [*(values[k] for k in loop.cells), *(self.shadows[k] for k in loop.cells if k in self.shadows)]
        self.outputs = states.outlines([values[k] for k in loop.outputs], ())
        self._leave()
        return results

    def _take_all_steps(self) -> None:
        loop, total, count, each, settled = self.loop, len(self.indices), 1, 0.0, False
        while (done := self.starts[-1]) < total and (loop.proceed is None or self.values[loop.proceed]):
            known = loop.proceed is None
            self.before(round((total - done) * each) if settled and known else 0 if known else None)
            began, counted = time.perf_counter(), int(self.values[loop.counter])
            size, count = self._take(min(count, total - done))
            self.starts.append(done + count)
            self.tally.steps += int(self.values[loop.counter]) - counted
            if self.shown:
                self.shown.forward(int(self.values[loop.counter]), total if known else None)
            room = self._room()
            target = min(max(room // 32, min(room // 8, _SMALL_BLOCK)), _LARGEST_BLOCK)
            if self.tentative and self.refusal is None:
                target = min(target, self.state // 8)
            elif self.doomed:
                target = _SMALL_BLOCK * (done > _SINGLE_STEPS)
            each, settled = size / count, 2 * size > target or time.perf_counter() - began > _LONGEST_BLOCK
            count = max(int(target / each), 1) if size > 2 * target else count if settled else 2 * count

    def _take(self, count: int) -> tuple[int, int]:
        """The next block of the first run: its size, and how many steps it has."""
        first, lines = self.starts[-1], None
        if self.split_from < 0 and self._may_overflow():
            undo = Undo([self.values[k] for k in self.loop.written], *self.loop.visible)
            values, shadows = list(self.values), states.mapped(lambda leaf: leaf, list(self.shadows.values()))
            room = max(self._room(), 0)
            taken = attempt(
                self._block, (self.loop.steps(False), first, count), room + 4 * self.state + OWN_ARRAYS, undo
            )
            if taken is not OVERFLOW and (taken[0] <= room or taken[0] <= _WORTH_SPLITTING * self.state * count):
                return self._taken(taken[0], taken[1], Needs(), count), count
            del taken
            undo.restore()
            lines, self.values[:] = undo.printed(), values
            for shadow, kept in zip(self.shadows, shadows, strict=True):
                self._set_shadow(shadow, kept)
            self.split_from, count = self.blocks, 1
        with self.nested() as within, tapped(lines):
            size, record = self._block(self.loop.steps(self.split_from >= 0), first, count)
        return self._taken(size, record, within, count), count

    def _room(self) -> int:
        return self.room() - self.state * self.tentative

    def _may_overflow(self) -> bool:
        """Whether to try the next block in a way that can be undone, which costs about as much as a snapshot."""
        likely = not self.blocks or self.step > min(_WORTH_SPLITTING * self.state, self._room() // 4)
        return likely and self.loop.splits and self.refusal is None

    def _taken(self, size: int, record: _Record, within: Needs, count: int) -> int:
        self.least = max(self.least, -(-size // count) + within.peak)
        self.after(size, record, within)
        return size + within.bases

    def _block(self, steps: Steps, first: int, count: int) -> tuple[int, _Record]:
        loop, values, indices = self.loop, self.values, self.indices[first : first + count]
        values[:2] = indices.start, indices.stop
        shadows = dict(zip(self.shadows, states.mapped(lambda leaf: leaf, list(self.shadows.values())), strict=True))
        given, before = states.arrays_in([values[k] for k in loop.carried]), self._carried_shadows()
        with under(self.budget, steps.loops):
            saved = steps.forward(values, self.shadows)
        record = _Record(steps, saved, before, self._carried_shadows(), shadows)
        live = [*states.arrays_in(values), *record.after, *self.lasting]
        return bytes_held([*saved, *given, *before], live), record

    def backward(self, adjoints: Sequence[Any], shadows: Sequence[Any]) -> tuple[Any, ...]:
        """`adjoints` and `shadows` are as `Loop.scalars` and `Loop.fixed` list them."""
        loop = self.loop
        if self.budget.failed:
            return tuple(adjoints)
        self.adjoints, self.holders = dict(zip(loop.scalars, adjoints, strict=True)), self.final
        self.fixed = dict(zip(loop.fixed, shadows, strict=False))
        self.scratch: list[Any] | None = None
        try:
            with unseen(*loop.visible), _threads(self.threads):
                self.reverse()
            return tuple(self.adjoints.values())
        finally:
            self.holders, self.fixed, self.scratch = [], {}, None
            self._leave()

    def release(self) -> None:
        super().release()
        self.values, self.shadows, self.lasting, self.final = [None] * self.loop.size, {}, [], []

    def snapshot(self) -> tuple[int, Any]:
        values, size = states.copied([self.values[k] for k in self.loop.carried])
        draws = Draws(self.loop.interpreted) if self.loop.draws else None
        shadows = states.outlines(list(self.shadows.values()), self.lasting)
        return size + (draws.size if draws else 0), (values, shadows, draws)

    def measure(self) -> int:
        return self._bytes_of(self.loop.carried)

    def restore(self, snapshot: Kept) -> None:
        values, shadows, draws = snapshot.content
        self._leave()
        if self.scratch is None:
            self.scratch = states.moved(self.outputs, lambda new, _: None)[0]
        self._assign(self.loop.outputs, self.scratch)
        self._assign(self.loop.carried, states.copied(values)[0])
        self.shadows = dict(zip(self.shadows, states.zeroed(shadows, self.lasting), strict=True))
        if draws is not None:
            draws.restore()

    def replay(self, block: int) -> tuple[int, Any]:
        first, counted = self.starts[block], int(self.values[self.loop.counter])
        steps = self.loop.steps(0 <= self.split_from <= block)
        taken = self._block(steps, first, self.starts[block + 1] - first)
        self.tally.repeated += int(self.values[self.loop.counter]) - counted
        return taken

    def pull(self, record: _Record) -> None:
        """An array that the loop made has a new shadow in each replay, so its adjoint moves over first."""
        for holder, shadow in zip(self.holders, record.after, strict=True):
            if holder.size and address(holder) != address(shadow):
                shadow += holder
                holder.fill(0)
        with under(self.budget, record.steps.loops):
            record.steps.reverse(self.fixed | record.shadows, self.adjoints, record.saved)
        self.holders = record.before

    def _bytes_of(self, positions: Sequence[int]) -> int:
        return sum(high - low for low, high, _ in states.extents([self.values[k] for k in positions]))

    def _carried_shadows(self) -> list[np.ndarray]:
        return states.arrays_in(list(self.shadows.values()))

    def _set_shadow(self, position: int, shadow: Any) -> None:
        if isinstance(shadow, list):
            self.shadows[position][:] = shadow
        else:
            self.shadows[position] = shadow

    def _assign(self, positions: Sequence[int], values: Sequence[Any]) -> None:
        for k, value in zip(positions, values, strict=True):
            self.values[k] = value

    def _leave(self) -> None:
        """Let go of the working state."""
        for k in (*self.loop.carried, *self.loop.outputs):
            self.values[k] = None
        self.shadows = dict.fromkeys(self.shadows)


@contextlib.contextmanager
def _threads(count: int) -> Iterator[None]:
    """A parallel sum rounds by the number of threads, which may have changed before a pullback is called."""
    now = count and numba.get_num_threads()
    if now != count:
        numba.set_num_threads(count)
    try:
        yield
    finally:
        if now != count:
            numba.set_num_threads(now)
