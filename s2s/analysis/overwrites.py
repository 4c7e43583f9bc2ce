"""Whether what a statement reads is still there when the reverse sweep starts.

    y = a[i]        overwritten: the store comes later
    a[j] = z
    w = a[k]        still there, unless a loop holds both lines or the caller writes to a

A store into an array that a loop allocates cannot touch the arrays of earlier iterations.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from s2s.analysis.aliases import Aliases
from s2s.analysis.effects import Effects
from s2s.errors import Span
from s2s.ir.nodes import Block, For, Function, Loop, Stmt, Var, While
from s2s.ir.walk import blocks, targets


@dataclass(frozen=True)
class Overwrite:
    """Whatever is read from position `start` up to `end` may be lost."""

    start: float
    end: float
    span: Span | None  # None where it is the caller that writes


class Overwrites:
    def __init__(self, function: Function, aliases: Aliases, effects: Effects, later: Iterable[Var]) -> None:
        self.aliases = aliases
        self.position: dict[Stmt, int] = {}
        self._born: dict[Var, int] = {}
        self._writes: dict[Var, dict[Var | None, Overwrite]] = defaultdict(dict)
        stores: list[tuple[Stmt, Var, tuple[Loop, ...]]] = []
        self._number(function.body, (), effects, stores)
        for statement, var, loops in stores:
            start = self._start(var)
            repeats = next((loop for loop in loops if self.position[loop] > start), None)
            end = self.position[repeats] + len(repeats.nested) + 0.5 if repeats else self.position[statement]
            self._note(var, Overwrite(start, end, statement.at.span or function.at.span))
        for var in later:
            self._note(var, Overwrite(self._start(var), math.inf, None))

    def after(self, statement: Stmt, array: Var) -> Overwrite | None:
        """A write that may change this array once the statement has run."""
        here, origin = self.position[statement], self.aliases.origin.get(array)
        for other, write in self._writes[self.aliases.find(array)].items():
            if write.start <= here < write.end and (origin is None or other is None or other is origin):
                return write
        return None

    def _number(self, block: Block, loops: tuple[Loop, ...], effects: Effects, stores: list[Any]) -> None:
        for statement in block:
            self.position[statement] = here = len(self.position)
            for var in targets(statement):
                self._born[var] = here
            for var in effects.of(statement).writes:
                stores.append((statement, var, loops))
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
