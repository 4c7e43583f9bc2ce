"""What one run of a loop holds, its snapshots and its saved blocks, counted against the budget of the call."""

from __future__ import annotations

from array import array
from collections import deque
from typing import Any, NamedTuple

from s2s.checkpoint.budget import Budget


class Kept(NamedTuple):
    """A snapshot before a block, or what the block saved."""

    block: int
    size: int
    content: Any


class Holdings:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.offsets = array("q", [0])  # the bytes that all blocks before each one save
        self.snapshots: list[Kept] = []
        self.records: deque[Kept] = deque()  # of the last blocks
        self.base = self.held = 0  # what every schedule holds, and what this one holds beyond that
        self.step = self.state = 0  # the largest block and the largest snapshot
        self.inner = 0  # what loops within a block need while they are reversed
        self._recorded = 0  # the part of `held` that is saved blocks

    @property
    def blocks(self) -> int:
        return len(self.offsets) - 1

    def room(self) -> int:
        """The bytes for further snapshots and saved blocks. Loops within a block get half of what is over."""
        room = self.budget.room(self.held, self.step + self.inner)
        return room - max(self.inner, (room - self.step) // 2) if self.inner else room

    def pin(self, size: int) -> None:
        """Count memory that lasts as long as the run."""
        self.base += size
        self.budget.change(size)

    def shed(self, size: int) -> None:
        """Give up memory for another loop."""
        before = self.held
        self._drop_records(size)
        self._thin(size - (before - self.held))
        self.budget.rest(self, self.held)

    def release(self) -> None:
        self.budget.rest(self, 0)
        self.budget.held -= self.held + self.base
        self.held = self.base = self._recorded = 0
        self.snapshots, self.records = [], deque()

    def _thin(self, size: int) -> None:
        """Free this many bytes of snapshots, taking first those whose neighbours are closest."""
        while size > 0 and len(self.snapshots) > 1:
            places = [*(self.offsets[kept.block] for kept in self.snapshots), self.offsets[-1]]
            kept = self.snapshots.pop(min(range(1, len(self.snapshots)), key=lambda k: places[k + 1] - places[k - 1]))
            self._hold(-kept.size)
            size -= kept.size

    def _recorded_beyond(self) -> int:
        """What the loops within the saved blocks hold on their own account."""
        if not (self.inner and self.records):
            return 0
        return self.offsets[-1] - self.offsets[self.records[0].block] - self._recorded

    def _drop_records(self, size: int, keep: int = 0) -> None:
        while size > 0 and len(self.records) > keep:
            record = self.records.popleft()
            self._free_record(record)
            size -= self.offsets[record.block + 1] - self.offsets[record.block]

    def _add_record(self, record: Kept) -> None:
        self.records.append(record)
        self._recorded += record.size
        self._hold(record.size)

    def _free_record(self, record: Kept) -> None:
        self._recorded -= record.size
        self._hold(-record.size)

    def _hold(self, size: int) -> None:
        self.held += size
        self.budget.change(size)
