"""One run of a loop under a ceiling: which saved steps and snapshots stay, and in what order the rest run again.

    first run    [ 0 1 2 3 ][ 4 5 6 ][ 7 8 ]     snapshots at 0 and 4; the saved values of 7 and 8 stay
    reverse      8 7,  4 5 6 again, 6 5 4,  0 1 2 3 again, 3 2 1 0

The unit is a block: one step, or several that save little. A replay repeats the blocks of the first run exactly, so
their sizes are known. A subclass says what a block and a snapshot are.
"""

from __future__ import annotations

import contextlib
import sys
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

from s2s.checkpoint import binomial
from s2s.checkpoint.budget import Budget, Needs, Tally
from s2s.checkpoint.holdings import Holdings, Kept
from s2s.errors import Error, Span


class Run(Holdings):
    def __init__(self, budget: Budget, span: Span | None, reusable: bool, refusal: Error | None = None) -> None:
        """`refusal` says why the loop cannot run again, if it cannot."""
        super().__init__(budget)
        self.span, self.reusable, self.refusal = span, reusable, refusal
        self.tally = budget.tallies.setdefault(span, Tally())
        budget.runs.add(self)
        self._around = 0  # the most that a block with such loops saves besides
        self.least = 0  # the most that one block needs
        self.leads = True  # whether its blocks are worth showing
        self.tentative = False
        self._whole = False  # whether all that the blocks saved stays for good
        self._online = False
        self._target: int | None = None

    def snapshot(self) -> tuple[int, Any]:
        """The size and the content of a snapshot of the current state."""
        raise NotImplementedError

    def measure(self) -> int:
        """The least that a snapshot of the current state would take, found without taking one."""
        return 0

    def restore(self, snapshot: Kept) -> None:
        raise NotImplementedError

    def replay(self, block: int) -> tuple[int, Any]:
        """Run a block again from the current state. Gives the size and the content of what it saves."""
        raise NotImplementedError

    def pull(self, record: Any) -> None:
        raise NotImplementedError

    @property
    def doomed(self) -> bool:
        """Whether the call will be refused, so that the first run goes on only to find what it would need."""
        return self.budget.refusal is not None or (self.budget.strict and self.base + self.least > self.budget.limit)

    def start(self, size: int, content: Any, tentative: bool = False) -> None:
        """Give the first snapshot. A `tentative` one is dropped, uncounted, if the whole loop saves less than it."""
        self.snapshots.append(Kept(0, 0, content))
        self.state, self.tentative = max(self.state, size), tentative
        self.pin(0 if tentative else size)

    def before(self, remaining: int | None) -> None:
        """The first run is about to take a block. `remaining` is what it has yet to save, if that is known."""
        if not self.blocks or self.tentative:
            return
        room = self.room()
        free = room - self.held + self._recorded
        short = self.held + self._recorded_beyond() + self.step > room
        self._online = self._online or (remaining is None and short)
        if self._online or self.doomed or (remaining is not None and remaining > free):
            self._drop_records(sys.maxsize)
        self._drop_records(self.held + self._recorded_beyond() + self.step - room)
        if self.doomed:
            self._thin(sys.maxsize)
        elif self._online:
            self._snapshot_online(room)
        elif remaining is not None and remaining > free:
            self._snapshot_planned(remaining, free)
        self._thin(self.held + self.step - room)
        self.budget.make_room(self.step + self.inner)

    def expect(self, size: int) -> None:
        """The block that is about to run may need this much, which is more than `before` has made room for."""
        self._drop_records(self.held + self._recorded_beyond() + size - self.room())
        self._thin(self.held + size - self.room())
        self.budget.make_room(size)

    def after(self, size: int, record: Any, within: Needs) -> None:
        """The first run has taken a block, whose own loops have these needs."""
        self.offsets.append(self.offsets[-1] + size + within.bases)
        self.step, self.inner = max(self.step, size + within.bases), max(self.inner, within.peak - within.bases)
        self._around = max(self._around, size if within.peak else 0)
        self.tally.saved += size
        if self.tentative and self.refusal is None and (self.offsets[-1] > self.state or within.peak):
            self.tentative = False
            self._drop_records(self.held + size + self.state - self.room())
            self.pin(self.state)
        if self.tentative and self.refusal is not None and self.held + size > self.room():
            self.tentative, self.budget.refusal = False, self.budget.refusal or self.refusal
        self._add_record(Kept(self.blocks - 1, size, record))

    def finish(self) -> None:
        budget = self.budget
        if self.tentative:
            self.snapshots, self._whole = [], True
            self.base, self.held, self.least = self.base + self.held, 0, 0
        else:
            self._drop_records(self.held + self._recorded_beyond() - self.room(), keep=1)
            self._thin(self.held - self.room())
            self.tally.snapshot = max(self.tally.snapshot, self.state)
        budget.needs.add(self.base, self.least, self.span)
        budget.rest(self, self.held)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self.budget.rest(self, 0)
        self.budget.busy.append(self)
        try:
            yield
        finally:
            self.budget.busy.remove(self)

    @contextlib.contextmanager
    def nested(self) -> Iterator[Needs]:
        """For a block. The loops that run within leave room for it, and their needs are collected."""
        budget = self.budget
        outer = budget.needs, budget.promised
        try:
            budget.needs, budget.promised = Needs(), budget.promised + self._around
            yield budget.needs
        finally:
            budget.needs, budget.promised = outer

    @property
    def shown(self) -> Any:
        """The progress bar, for the outermost loop."""
        progress = self.budget.progress
        return progress if progress and next((run for run in self.budget.busy if run.leads), None) is self else None

    def reverse(self) -> None:
        end = 0 if self._whole else self.blocks
        try:
            with self.running():
                for kept in reversed(self.records) if self._whole else ():
                    self.pull(kept.content)
                    if self.shown:
                        self.shown.reverse(self.blocks - kept.block, self.blocks)
                while end:
                    while self.snapshots[-1].block >= end:
                        self._hold(-self.snapshots.pop().size)
                    if not self.records:
                        self._record_up_to(end)
                    record = self.records.pop()
                    self.pull(record.content)
                    self._free_record(record)
                    end, record = record.block, None  # type: ignore[assignment]
                    if self.shown:
                        self.shown.reverse(self.blocks - end, self.blocks)
                if self.shown:
                    self.shown.finished_reverse()
        finally:
            if not self.reusable:
                self.release()
            elif not self._whole:
                self.shed(sys.maxsize)

    def _record_up_to(self, end: int) -> None:
        """Replay from the last snapshot, taking others on the way, and save as many of the last blocks as fit."""
        self._thin(self.held + self.step - self.room())  # a loop at rest keeps no room for a step
        offsets, here = self.offsets, self.snapshots[-1].block
        self.restore(self.snapshots[-1])

        def fits(free: int) -> bool:
            return offsets[end] - offsets[here] <= free or end - here == 1

        while not fits(free := self.room() - self.held):
            steps = binomial.advance(-((offsets[here] - offsets[end]) // self.step), free, self.state, self.step)
            last = bisect_left(offsets, offsets[end] - free, here, end)
            stop = max(min(bisect_left(offsets, offsets[here] + steps * self.step, here, end), last, end - 1), here + 1)
            for block in range(here, stop):
                self._replay(block, end)
            here = stop
            if not fits(free) and free >= self.state + self.step:
                self._take_snapshot(here)
        for block in range(here, end):
            self._add_record(Kept(block, *self._replay(block, end)))

    def _replay(self, block: int, end: int) -> tuple[int, Any]:
        self.budget.make_room(self.offsets[block + 1] - self.offsets[block])
        if self.shown:
            self.shown.reverse(self.blocks - end, self.blocks)
        with self.nested():
            size, record = self.replay(block)
        self.budget.make_room(size)  # from the loops within the block
        self.budget.peak = max(self.budget.peak, self.budget.held + size)
        return size, record

    def _snapshot_planned(self, remaining: int, free: int) -> None:
        start = self.offsets[self.snapshots[-1].block]
        if self._target is None:
            steps = -((start - self.offsets[-1] - remaining) // max(self.step, 1))
            self._target = start + binomial.advance(steps, free, self.state, self.step) * self.step
        if self.offsets[-1] + self.step // 2 >= self._target and free >= self.state + self.step:
            self._take_snapshot(self.blocks)
            self._target = None

    def _snapshot_online(self, room: int) -> None:
        """Snapshots take up to half of the room. While they take less, each stretch can be saved whole."""
        slots = max(min(room // 2, room - self.step) // max(self.state, 1), int(room >= self.state + self.step))
        stretch = max(room - self.held, self.offsets[-1] // (slots + 1))
        if slots and self.offsets[-1] - self.offsets[self.snapshots[-1].block] + self.step > stretch:
            if len(self.snapshots) > slots:
                self._thin(1)
            self._take_snapshot(self.blocks)

    def _take_snapshot(self, block: int) -> None:
        if self.snapshots[-1].block == block:
            return
        if self.held + (size := self.measure()) + self.step > self.room():
            self.state = max(self.state, size)
            return
        self.budget.make_room(max(size, self.state))
        size, content = self.snapshot()
        self.state = max(self.state, size)
        if self.held + size + self.step > self.room():  # it was larger than it looked
            return
        self.snapshots.append(Kept(block, size, content))
        self._hold(size)
        self.tally.snapshots = max(self.tally.snapshots, len(self.snapshots))
