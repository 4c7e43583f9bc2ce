"""Whether what a statement reads is still there when the reverse sweep starts.

    y = a[i]        overwritten: the store comes later
    a[j] = z
    w = a[k]        still there, unless a loop holds both lines or the caller writes to a

A store into an array that a loop allocates cannot touch the arrays of earlier iterations. Nor does one count
that `frontiers` shows to have moved on, as in a recurrence that fills an array.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from s2s.analysis.aliases import Aliases
from s2s.analysis.effects import Effects
from s2s.analysis.frontiers import Frontiers, Use
from s2s.analysis.integers import Integers
from s2s.errors import Span
from s2s.ir.nodes import Block, For, Function, Loop, Stmt, Var, While
from s2s.ir.walk import blocks, targets

_MOST_STORES = 40  # to one array: each read is held against each of them


@dataclass(frozen=True)
class Overwrite:
    """Whatever is read from position `start` up to `end` may be lost."""

    start: float
    end: float
    span: Span | None  # None where it is the caller that writes


class Overwrites:
    def __init__(
        self, function: Function, aliases: Aliases, effects: Effects, later: Iterable[Var], alone: bool = True
    ) -> None:
        """A thread that is not `alone` takes turns with others, whose stores reach the elements that its own miss."""
        self.aliases, self._function, self._alone = aliases, function, alone
        self.position: dict[Stmt, int] = {}
        self._born: dict[Var, int] = {}
        self._loops: dict[Stmt, tuple[Loop, ...]] = {}
        self._writes: dict[Var, dict[Var | None, Overwrite]] = defaultdict(dict)  # the last for each origin
        self._stores: dict[Var, list[tuple[Use, Overwrite]]] = defaultdict(list)
        self._final: dict[tuple[Stmt, Var], bool] = {}
        self._spared: frozenset[Stmt] = frozenset()
        stores: list[Use] = []
        self._number(function.body, (), effects, stores)
        for use in stores:
            loop = next(iter(self._repeats(use)), None)
            end = self.position[loop] + len(loop.nested) + 0.5 if loop else self.position[use.statement]
            write = Overwrite(self._start(use.array), end, use.statement.at.span or function.at.span)
            self._note(use.array, write)
            self._stores[aliases.find(use.array)].append((use, write))
        for var in later:
            self._note(var, Overwrite(self._start(var), math.inf, None))

    def after(self, statement: Stmt, array: Var) -> Overwrite | None:
        """A write that may change what the statement has read of this array."""
        known = self._writes[self.aliases.find(array)].items() if statement not in self._spared else ()
        found = [write for origin, write in known if self._threatens(write, origin, statement, array)]
        by_caller = any(write.end == math.inf for write in found)
        return found[0] if found and (by_caller or not self._is_final(statement, array)) else None

    @contextmanager
    def sparing(self, loads: Iterable[Stmt]) -> Iterator[None]:
        """For a while, nothing overwrites what these statements read."""
        before, self._spared = self._spared, self._spared.union(loads)
        try:
            yield
        finally:
            self._spared = before

    def stands_before(self, new: Stmt, statement: Stmt) -> None:
        self.position[new], self._loops[new] = self.position[statement], self._loops[statement]

    def _threatens(self, write: Overwrite, origin: Var | None, statement: Stmt, array: Var) -> bool:
        own = self.aliases.origin.get(array)
        return write.start <= self.position[statement] < write.end and (own is None or origin is None or own is origin)

    def _is_final(self, statement: Stmt, array: Var) -> bool:
        stores, loops = self._stores[self.aliases.find(array)], self._loops[statement]
        if not (loops and self._alone) or len(stores) > _MOST_STORES:
            return False
        if (statement, array) not in self._final:
            read, here = Use(statement, array, loops), self.position[statement]
            self._final[statement, array] = all(
                self._frontiers.misses(read, use, self._repeats(use), self.position[use.statement] > here)
                for use, write in stores
                if self._threatens(write, self.aliases.origin.get(use.array), statement, array)
            )
        return self._final[statement, array]

    @cached_property
    def _frontiers(self) -> Frontiers:
        return Frontiers(Integers(self._function.body))

    def _repeats(self, write: Use) -> list[Loop]:
        """The loops that can bring a write back to the same array."""
        return [loop for loop in write.loops if self.position[loop] > self._start(write.array)]

    def _number(self, block: Block, loops: tuple[Loop, ...], effects: Effects, stores: list[Use]) -> None:
        for statement in block:
            self.position[statement] = here = len(self.position)
            self._loops[statement] = loops
            for var in targets(statement):
                self._born[var] = here
            for var in effects.of(statement).writes:
                stores.append(Use(statement, var, loops))
            for inner in blocks(statement):
                self._number(
                    inner, (*loops, statement) if isinstance(statement, (For, While)) else loops, effects, stores
                )

    def _start(self, var: Var) -> float:
        origin = self.aliases.origin.get(var)
        return -1 if origin is None else self._born.get(origin, -1)

    def _note(self, var: Var, write: Overwrite) -> None:
        known, origin = self._writes[self.aliases.find(var)], self.aliases.origin.get(var)
        if origin not in known or write.end > known[origin].end:
            known[origin] = write
