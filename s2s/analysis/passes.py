"""The arrays that code goes through from end to end, once or many times. Copying one costs no more than that does.

for _ in range(steps):
    for i in range(n):          passes over x and over table: once for this loop, repeatedly for the one round it
        y = x[i] * table[k[i]]
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from s2s.analysis.dependence import Footprint
from s2s.analysis.effects import Effects
from s2s.analysis.integers import Integers
from s2s.ir import ops
from s2s.ir.nodes import Apply, Call, Const, For, Function, Program, Stmt, Symbol, Var, While
from s2s.ir.types import is_numeric_array
from s2s.ir.walk import blocks, variables

_FEW = 4  # a loop of at most this many iterations is no pass and no repetition
Found = dict[Var, Stmt]
"""Arrays, each with a statement that reads it."""


def passes_in(program: Program, effects: Effects, gathers: bool = True) -> dict[Symbol, Passes]:
    """Callees must come before their callers. Without `gathers`, an index that is read from an array makes no pass."""
    known: dict[Symbol, Passes] = {}
    for symbol, function in program.items():
        known[symbol] = Passes(function, effects, known, gathers)
    return known


class Passes:
    def __init__(self, function: Function, effects: Effects, callees: Mapping[Symbol, Passes], gathers: bool) -> None:
        self.function, self.effects, self.callees = function, effects, dict(callees)
        self._integers, self._gathers = Integers(function.body), gathers
        self._found: dict[Stmt, tuple[Found, Found]] = {}

    def repeated(self, statement: Stmt) -> Found:
        return self._of(statement)[1]

    def over_parameters(self, repeated: bool = False) -> set[int]:
        found = {var for statement in self.function.body for var in self._of(statement)[repeated]}
        return {k for k, param in enumerate(self.function.params) if param in found}

    def _of(self, statement: Stmt) -> tuple[Found, Found]:
        if statement not in self._found:
            parts = [self._of(s) for inner in blocks(statement) for s in inner]
            once, again = ({var: s for part in parts for var, s in part[k].items()} for k in (0, 1))
            if isinstance(statement, Call) and (callee := self.callees.get(statement.function)):
                arrays = ([statement.args[k] for k in callee.over_parameters(r)] for r in (False, True))
                once, again = (Found((array, statement) for array in found) for found in arrays)
            elif isinstance(statement, While) or (isinstance(statement, For) and _is_long(statement)):
                moving, own = self._moved_by(statement) if isinstance(statement, For) else (set(), {})
                again.update({var: s for var, s in once.items() if s not in moving})
                once.update(own)
            self._found[statement] = once, again
        return self._found[statement]

    def _moved_by(self, loop: For) -> tuple[set[Stmt], Found]:
        """The reads whose index follows the counter, and the arrays of which they seem to take more than a part."""
        footprint, moving, found = Footprint(loop, self._integers, self.effects), set[Stmt](), Found()
        whole = all(self._is_extent(bound) for bound in (loop.start, loop.stop))
        for access in footprint.accesses:
            sources = self._sources([atom for atom in access.index if atom is not None], footprint.inside)
            if loop.index in sources and is_numeric_array(access.root.type) and not access.writes:
                moving.add(access.statement)
                if whole and all(map(self._is_extent, sources)):
                    found[access.root] = access.statement
        return moving, found

    def _sources(self, index: list[Any], inside: set[Var]) -> set[Var]:
        """The counters and the outer values that an index is computed from."""
        found, pending, seen = set(), variables(index), set()
        while pending:
            if (var := pending.pop()) in seen or is_numeric_array(var.type):
                continue
            seen.add(var)
            if var in inside and var in self._integers.loops:
                pending += variables([self._integers.loops[var].start])
            value = self._integers.defined.get(var)
            if var in inside and isinstance(value, Apply) and (self._gathers or not value.op.reads):
                pending += variables([value])
            else:
                found.add(var)
        return found

    def _is_extent(self, atom: Any) -> bool:
        """Whether an integer is made of constants, of the extents of arrays and of counters."""
        terms = self._integers.polynomial(atom)
        plain = (ops.EXTENT, ops.COMMON_EXTENT, ops.EQ)
        return all(
            v in self._integers.loops or ops.is_op(self._integers.defined.get(v), *plain)
            for term in terms
            for v in term
        )


def _is_long(loop: For) -> bool:
    known = isinstance(loop.start, Const) and isinstance(loop.stop, Const)
    return not known or abs(loop.stop.value - loop.start.value) > _FEW
