"""One derivative's ceiling, which all of its loops share."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from s2s.checkpoint.progress import Progress
from s2s.checkpoint.sizes import format_size
from s2s.errors import Error, Span
from s2s.runtime import allocator
from s2s.runtime.system import available_memory

if TYPE_CHECKING:
    from s2s.checkpoint.holdings import Holdings
    from s2s.checkpoint.schedule import Run

_DEFAULT_SHARE = 0.4  # of the free memory. The rest is for the function's own arrays, their shadows and the pool.


@dataclass
class Needs:
    """The least memory in which some loops, one after another, can be reversed."""

    bases: int = 0  # their first snapshots, which all stay
    peak: int = 0
    span: Span | None = None  # of the loop that sets the peak

    def add(self, base: int, step: int, span: Span | None) -> None:
        self.bases += base
        if self.bases + step > self.peak:
            self.peak, self.span = self.bases + step, span


@dataclass
class Tally:
    """What became of one of the user's loops."""

    steps: int = 0
    repeated: int = 0
    saved: int = 0  # the bytes that all of its steps save
    snapshot: int = 0
    snapshots: int = 0  # the most at one time


@dataclass(eq=False)
class Budget:
    limit: int
    strict: bool = True  # the user's own ceiling, as against a share of what is free
    progress: Progress | None = None
    held: int = 0
    spare: int = 0  # the part of `held` that loops at rest could give up
    promised: int = 0  # to the blocks that are running round the current loop, which are counted only when they end
    peak: int = 0
    needs: Needs = field(default_factory=Needs)  # of the loops in the step that is running, or of the whole call
    busy: list[Run] = field(default_factory=list)  # the loops that are running, outermost first
    resting: dict[Holdings, int] = field(default_factory=dict)  # those that hold more than they must, oldest first
    tallies: dict[Span | None, Tally] = field(default_factory=dict)
    refusal: Error | None = None
    obstacle: Span | None = None  # a line that cannot run again, if that is what takes the memory
    runs: weakref.WeakSet[Run] = field(default_factory=weakref.WeakSet)

    @staticmethod
    def of(memory: int | None, progress: bool = False, free: int = 0) -> Budget:
        """`free` is what is known to be free, though the system may count some of it as taken."""
        limit = int(_DEFAULT_SHARE * max(free, free_memory())) if memory is None else memory
        return Budget(limit, memory is not None, Progress() if progress else None)

    def room(self, own: int, step: int) -> int:
        """What the running loop may hold, given that it holds `own`. Loops at rest keep half, if that leaves a step."""
        free = self.limit - self.promised - (self.held - self.spare - own)
        return free - max(min(self.spare, (free - step) // 2), 0)

    def make_room(self, size: int) -> None:
        while self.resting and (over := self.held + self.promised + size - self.limit) > 0:
            next(iter(self.resting)).shed(over)

    def change(self, size: int) -> None:
        if size > 0:
            self.make_room(size)
        self.held += size
        self.peak = max(self.peak, self.held)

    def rest(self, run: Holdings, spare: int) -> None:
        self.spare += spare - self.resting.get(run, 0)
        if spare:
            self.resting[run] = spare
        else:
            self.resting.pop(run, None)

    @property
    def failed(self) -> bool:
        return self.refusal is not None or (self.strict and self.needs.peak > self.limit)

    def check(self) -> None:
        """Refuse, once the forward sweep has shown all that is needed."""
        if self.refusal is not None:
            raise self.refusal
        if self.failed:
            least = self.needs.peak
            if self.obstacle is not None:
                raise Error(
                    f"this line cannot run again, so what it saves must stay: the smallest that works is {least} bytes",
                    "Only compiled functions, kernels and NumPy's operations on arrays run again. Compile the line, "
                    f'move it out of the loop, or pass memory="{format_size(least)}".',
                    self.obstacle,
                )
            raise Error(
                f"the ceiling on memory is too small for this loop: the smallest that works is {least} bytes",
                f'Pass memory="{format_size(least)}" or more. That holds one snapshot and the values that one step '
                "saves, so it is slow: ten times as much is far quicker.",
                self.needs.span,
            )

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        """For a call that makes both sweeps, and so holds nothing afterwards."""
        outer, self.needs = self.needs, Needs()
        try:
            with under(self):
                yield
        finally:
            inner, self.needs = self.needs, outer
            outer.add(0, inner.peak, inner.span)

    def __enter__(self) -> Budget:
        return self

    def __exit__(self, kind: Any, *details: Any) -> None:
        if self.progress is not None:
            self.progress.close()
        if self.failed or (kind is not None and not any(run.reusable for run in self.runs)):
            self.abandon()
        if kind is None:
            self.check()

    def abandon(self) -> None:
        """Let go of everything, since Numba releases nothing when it raises."""
        if self.progress is not None:
            self.progress.close()
        for run in list(self.runs):
            run.release()


def free_memory() -> int:
    return available_memory() + allocator.state.idle


class _Current(threading.local):
    budget: Budget | None = None
    loops: Any = ()  # the table that the running code's loop numbers refer to


current = _Current()


@contextlib.contextmanager
def under(budget: Budget | None, loops: Any = ()) -> Iterator[None]:
    outer, (current.budget, current.loops) = (current.budget, current.loops), (budget, loops)
    try:
        yield
    finally:
        current.budget, current.loops = outer
