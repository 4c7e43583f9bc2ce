"""Finds the time loops of a primal: their adjoints run in order, and their saved values grow with their length."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from s2s.differentiate.adjoint import Adjoints
from s2s.ir import ops
from s2s.ir.nodes import Apply, Block, Call, For, Function, Loop, Program, Save, Symbol, Var
from s2s.ir.walk import (
    definitions,
    variables,
    walk,
)


@dataclass
class Survey:
    """What an adjoint has shown about the loops of the primal."""

    program: Program
    saving: set[Loop] = field(default_factory=set)
    ordered: set[Loop] = field(default_factory=set)  # each iteration's adjoint needs that of the next

    def within(self, block: Block, seen: set[Symbol] | None = None) -> Iterator[Loop]:
        """The loops of a block and of all that it calls."""
        seen = set() if seen is None else seen
        for statement in walk(block):
            if isinstance(statement, Loop):
                yield statement
            elif isinstance(statement, Call) and statement.function not in seen:
                seen.add(statement.function)
                yield from self.within(self.program[statement.function].body, seen)

    def is_time_loop(self, loop: Loop) -> bool:
        return loop in self.saving and loop in self.ordered

    def holds_time_loop(self, loop: Loop, over_arrays: bool = False) -> bool:
        inner = filter(self.is_time_loop, self.within(loop.body))
        return any(not over_arrays or any(self.within(found.body)) for found in inner)

    def unbounded(self) -> list[Loop]:
        """The loops that may save far more than the size of the arrays that they work on."""
        found = []
        for function in self.program.values():
            for loop in walk(function.body) if is_users(function) else ():
                if isinstance(loop, Loop) and self.is_time_loop(loop):
                    if any(self.within(loop.body)) or not _over_elements(loop, definitions(function.body)):
                        found.append(loop)
        return found


def survey(adjoints: Adjoints) -> Survey:
    found = Survey(adjoints.effects.program)
    labels = {s.label for function in adjoints.functions.values() for s in walk(function.body) if isinstance(s, For)}
    for sweeps in adjoints.sweeps:
        for loop, woven in sweeps.loops():
            if not isinstance(back := woven.reverse[-1], For):  # it runs again from its start, and saves nothing
                continue
            if back.backwards:
                found.ordered.add(loop)
            if any(isinstance(s, Save) for s in walk(woven.forward)) and (back.backwards or back.label in labels):
                found.saving.add(loop)  # one that has no label left was fused with its reverse
    return found


def is_users(function: Function) -> bool:
    return function.native is None and function.rule is None and function.at.span is not None


def _over_elements(loop: Loop, defined: dict[Var, Any]) -> bool:
    """Whether only the extents of arrays set the loop's length."""

    def sized(atom: Any) -> bool:
        value = defined.get(atom)
        if isinstance(value, Apply) and not value.op.reads:
            return value.op is ops.EXTENT or all(map(sized, variables(value.args)))
        return False

    return (
        isinstance(loop, For)
        and (sized(loop.stop) or sized(loop.start))
        and all(map(sized, variables((loop.start, loop.stop))))
    )
