"""Cuts the trace into stretches, each of which stands on the tape as one step.

An operation that cannot be traced ends a stretch. Its steps stay on the tape, and count against the ceiling.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from s2s.checkpoint.budget import Budget, Needs
from s2s.errors import Error, Span
from s2s.host.origin import located
from s2s.host.reverse import Reverse
from s2s.host.trace import storage
from s2s.host.trace.buffers import Buffers
from s2s.host.trace.operations import Operation, is_array
from s2s.host.trace.replay import Record, Stretch, saved_in, size_of

_LONG = 16  # operations, from which the bar follows the trace and no loop within it


class Stretches:
    def __init__(self, level: Reverse, budget: Budget) -> None:
        self.level, self.budget = level, budget
        self.buffers: Buffers | None = None  # of the stretch that is open
        self.mark = len(level.tape)  # the steps before it have been dealt with
        self.loop: list[int] | None = None  # of the outermost `for`: turns done, turns in all, bytes saved before it
        self.untraced: Span | None = None  # the last line that put a step on the tape by itself
        self._obstacle: Span | None = None  # the last such line that saved something
        self._obstacles = 0  # the bytes that those have cost

    def open(self) -> Buffers:
        self._gather()
        if self.buffers is None:
            self.buffers = Buffers(self.level, Stretch(self.budget, self.level.reusable))
        return self.buffers

    def add(self, stretch: Stretch, operation: Operation, size: int, record: Record, within: Needs) -> None:
        if size + within.peak > stretch.least:
            stretch.least, stretch.span = size + within.peak, within.span or located(Error("")).span
        stretch.operations.append(operation)
        stretch.tally.steps += operation.steps is None
        stretch.after(size, record, within)
        stretch.leads = stretch.blocks > _LONG or bool(self.loop and self.loop[1] > _LONG)
        if (bar := stretch.shown) and self.loop is None and not bar.measured:
            bar.forward(stretch.blocks, None)

    def close(self) -> None:
        if self.buffers is None:
            return
        buffers, stretch, tape = self.buffers, self.buffers.stretch, self.level.tape
        shared = [value for value in saved_in(tape[self.mark :]) if is_array(value)]
        elsewhere = {storage.pointer(a.base if isinstance(getattr(a, "base", 0), np.ndarray) else a) for a in shared}
        for buffer in list(buffers.followed.values()):
            buffers.forget(buffer, elsewhere)
        self.buffers = stretch.changed = None
        if stretch.leads and self.budget.progress is not None:
            self.budget.progress.finished_forward()
        stretch.finish()
        tape.insert(self.mark, (_sweep, (stretch,)))
        self.mark += 1

    def finish(self) -> None:
        """The function has returned."""
        self._gather()
        self.close()
        if self.budget.failed and self.budget.refusal is None and 2 * self._obstacles > self.budget.needs.peak:
            self.budget.obstacle = self._obstacle

    def turns(self, items: Any, count: int) -> Iterator[Any]:
        """An outermost loop of known length tells the schedule how much is to come."""
        self.loop = loop = [0, count, self.buffers.stretch.offsets[-1] if self.buffers else 0]
        try:
            for item in items:
                yield item
                loop[0] += 1
                if self.budget.progress is not None and self.buffers and self.buffers.stretch.leads:
                    self.budget.progress.forward(loop[0], loop[1])
        finally:
            self.loop = None

    def remaining(self, stretch: Stretch) -> int | None:
        """About how many bytes the loop has yet to save."""
        if self.loop is None or self.loop[0] < 2:
            return None
        done, total, before = self.loop
        return max(stretch.offsets[-1] - before, 0) * (total - done) // done

    def _gather(self) -> None:
        """Deal with the steps that untraced operations have put on the tape."""
        steps = self.level.tape[self.mark :]
        if not steps:
            return
        if saved_in(steps):
            size = size_of(steps, [])
            self._obstacles += size + (self.buffers.stretch.base if self.buffers else 0)
            self._obstacle = self.untraced or self._obstacle
            self.close()
            self.budget.change(size)
            self.budget.needs.add(size, 0, self._obstacle)
        elif self.buffers is not None:
            del self.level.tape[self.mark :]
            self.add(self.buffers.stretch, Operation(None, (), steps=steps), 0, Record(steps, {}, [], []), Needs())
        self.mark = len(self.level.tape)


def _sweep(level: Reverse, stretch: Stretch) -> None:
    stretch.sweep(level)
