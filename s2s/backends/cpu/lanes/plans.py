"""How one loop can run as lanes: as it stands, after a test, or with some additions put off."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterable
from dataclasses import dataclass, replace

from s2s.analysis.interleaving import Interleaving, leaves_free
from s2s.backends.cpu.lanes.in_place import owned_part
from s2s.backends.cpu.lanes.runs import runs
from s2s.backends.cpu.lanes.separation import Separation
from s2s.backends.cpu.lanes.stencils import Row
from s2s.backends.cpu.lanes.strips import strips
from s2s.backends.cpu.lanes.tables import tables
from s2s.backends.cpu.lanes.variation import Variation, trips, variation
from s2s.backends.cpu.lanes.widen import Remainder, widen
from s2s.backends.cpu.lanes.widths import is_innermost, widths
from s2s.backends.cpu.scatters import additions
from s2s.backends.cpu.splitting import NO_LANES, WHOLE_VECTORS
from s2s.ir import ops
from s2s.ir.builder import Builder, integer
from s2s.ir.nodes import Atom, Block, Const, For, If, Stmt
from s2s.ir.types import INT
from s2s.ir.walk import assignments, rename
from s2s.runtime.vector_type import LANES

_LARGEST_COPIED = 400  # statements in a loop
_LARGEST_PEELED = 300
_MOST_TESTS = 12


@dataclass(frozen=True)
class Plan:
    loop: For  # as it runs with scalars
    found: Variation
    facts: Interleaving
    separation: Separation | None = None
    waiting: tuple[Row, ...] = ()

    def statements(self, nested: bool, scalar_rest: bool) -> list[Stmt]:
        found, b = self.found, Builder(self.loop.at)
        rows = additions(found.loop, self.facts, stencils=True) if is_innermost(self.loop) and not found.arrays else []
        if nested:  # its rows are likely to be short, and in the cache
            found = replace(found, strips={})
        if rows:
            found = replace(found, runs={s: run for s, run in found.runs.items() if not _in_rows(run.members, rows)})
        *wider, lanes = widths(found, nested)
        for wide in wider:
            middle = _after_whole_vectors(b, found.loop, wide)
            whole = replace(found, loop=replace(found.loop, stop=middle))
            first = widen(whole, self.facts.integers, Remainder.NONE, [], wide)
            b.statements += rename(first, {var: var.fresh() for var in assignments(first) if var not in found.sums})
            found = replace(found, loop=replace(found.loop, start=middle))
        # Where memory has no known bound, a few iterations must not pay for all lanes.
        unbounded = (found.tapes or found.ragged) and not found.has_scratch
        remainder = Remainder.SCALAR if rows or scalar_rest or unbounded else Remainder.MASKED
        if remainder is Remainder.MASKED and not wider and len(found.loop.nested) <= _LARGEST_PEELED:
            remainder = Remainder.PEELED
        if self.waiting:  # the iterations that come first in a backward loop are those left over from whole vectors
            middle = _after_whole_vectors(b, self.loop, LANES)
            b.statements += self._scalar(replace(self.loop, start=middle))
            found = replace(found, loop=replace(found.loop, stop=middle, label=WHOLE_VECTORS))
        if _fills_vectors(found.loop, lanes) and not found.has_scratch:
            remainder = Remainder.NONE
        b.statements += widen(found, self.facts.integers, remainder, [*rows, *self.waiting], lanes)
        if self.separation is None or not self.separation.tests:
            return b.statements
        outer = Builder(self.loop.at)
        outer.add(If(self.separation.holds(outer), tuple(b.statements), self._scalar(self.loop), self.loop.at))
        return outer.statements

    def _scalar(self, loop: For) -> Block:
        own = {var: var.fresh() for var in assignments([loop]) if var not in self.found.sums}
        return rename([replace(loop, label=None)], own)


def plan(loop: For, facts: Interleaving) -> Plan | None:
    """None if the loop cannot run as lanes."""
    if loop.label is NO_LANES:
        return None
    forwards = replace(loop, backwards=False) if loop.backwards else loop
    if (found := variation(forwards, facts)) is not None:
        if not is_innermost(loop):
            found = replace(found, tables=tables(found, facts))
            found = replace(found, strips=strips(found, facts))
        return Plan(loop, replace(found, runs=runs(found, facts)), facts)
    if not is_innermost(loop) or len(loop.nested) > _LARGEST_COPIED or loop.proceed is not None:
        return None
    footprint = facts.footprint(loop)
    separation, groups, waiting = Separation(footprint), [], []
    for group in [part for shared in facts.shared(footprint) for part in separation.split(shared)]:
        if (parts := (group, {}) if leaves_free(group, footprint) else owned_part(group, loop, footprint)) is None:
            return None
        groups.append(parts[0])
        waiting += [parts[1]] if parts[1] else []
    presuming = copy.copy(facts)
    presuming.presumed = {forwards: groups}
    found = variation(forwards, presuming) if separation.tests <= _MOST_TESTS else None
    return Plan(loop, found, presuming, separation, tuple(waiting)) if found and not found.arrays else None


def _fills_vectors(loop: For, lanes: int) -> bool:
    known = all(isinstance(bound, Const) for bound in (loop.start, loop.stop, loop.step))
    return trips(loop) % lanes == 0 if known else loop.label is WHOLE_VECTORS and lanes == LANES


def _in_rows(statements: Iterable[Stmt], rows: list[Row]) -> bool:
    return any(statement in row for statement in statements for row in rows)


def _after_whole_vectors(b: Builder, loop: For, lanes: int) -> Atom:
    trips = b.apply(ops.TRIPS, (loop.start, loop.stop, loop.step), INT)
    whole = b.scalar(ops.pure(operator.and_), trips, integer(-lanes))
    return b.scalar(ops.ADD, loop.start, b.scalar(ops.MUL, whole, loop.step))
