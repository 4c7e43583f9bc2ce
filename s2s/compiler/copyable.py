"""The arguments that are better copied whole before a call than saved element by element within it.

for i in range(u.size):             The caller may overwrite `c` before the reverse sweep. So each `c[i]` would be
    out[i] = c[i] * u[i]            saved by every call, where one copy of `c` serves all that find it unchanged.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from s2s.analysis.effects import Effects
from s2s.analysis.passes import passes_in
from s2s.compiler.pairs import Sweeps
from s2s.compiler.pipeline import Primal
from s2s.ir import ops
from s2s.ir.nodes import Assign, Function, Var
from s2s.ir.types import is_number, is_numeric_array, is_reference
from s2s.ir.walk import reachable, reads, walk

_SMALL = 1 << 16  # bytes
_SPARSE = 64  # a table of so many times the size of what a call goes through is mostly left unread


class Copyable:
    """The arrays that a function only reads, from end to end. `shared` are parameters that overlap another."""

    def __init__(self, primal: Primal, places: Sequence[int], shared: Collection[int]) -> None:
        effects, kinds = Effects(primal.program), [param.type for param in primal.function.params]
        program, written = reachable(primal.program, [primal.root]), effects.behaviour[primal.root].writes
        every, direct = (
            passes_in(program, effects, gathers)[primal.root].over_parameters() for gathers in (True, False)
        )
        changed = [k for k in written if k < len(kinds)]
        if not all(is_numeric_array(kinds[k]) for k in changed):  # a container may hide another name for an array
            every = set()
        barred = {*written, *effects.sharing[primal.root].flowing, *shared}
        fitting = [k for k in sorted(every - barred) if is_numeric_array(kinds[k]) and kinds[k].layout != "A"]
        self.all = tuple(places[k] for k in fitting)
        self.tables = [places[k] for k in fitting if k not in direct]
        self.passed = [places[k] for k in {*direct, *changed} if is_numeric_array(kinds[k])]

    def among(self, flat: Sequence[Any]) -> tuple[int, ...]:
        """The leaves that are worth copying in one call."""
        if self.tables and (large := [place for place in self.tables if flat[place].nbytes > _SMALL]):
            most = _SPARSE * max((flat[place].size for place in self.passed), default=0)
            return tuple(place for place in self.all if place not in large or flat[place].size <= most)
        return self.all


def needed_later(sweeps: Sweeps, k: int) -> bool:
    """Whether the reverse sweep may use what a parameter holds, or any other name for its memory."""
    pair, functions = sweeps.pair, sweeps.adjoints.functions
    forward = functions[pair.forward]
    if k in pair.kept:
        return True
    return any(is_reference(var.type) for var in pair.saved) and _escapes(forward, forward.params[k])


def _escapes(function: Function, array: Var) -> bool:
    names = {array}
    for statement in walk(function.body):
        if not names.isdisjoint(reads(statement)):
            applied = ops.applied(statement)
            if not isinstance(statement, Assign) or applied is None or statement.target is None:
                return True
            if applied.op.view:
                names.add(statement.target)
            elif not is_number(statement.target.type):
                return True
    return not names.isdisjoint(function.results)
