"""Rewrites a loop to do `LANES` iterations at a time, or a multiple of that.

for i in range(n):                  for first in range(0, n, LANES):
    y = x[i]                            active = first_lanes(min(n - first, LANES))
    for k in range(m):        =>        y = gather(active, x, ramp(first, 1))
        y = sin(y)                      for k in range(m): y = each(sin, y)
    total += y                          totals = each(select, active, totals + y, totals)
                                    total += lane_sum(totals)
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto

from s2s import runtime
from s2s.analysis.integers import Integers
from s2s.backends.cpu.lanes.accesses import row_length
from s2s.backends.cpu.lanes.stencils import Row, Stencil
from s2s.backends.cpu.lanes.variation import Variation
from s2s.backends.cpu.lanes.widener import Widener
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder, integer, number
from s2s.ir.nodes import Atom, For, If, Stmt, Var
from s2s.ir.types import BOOL, INT, size_in_bytes
from s2s.ir.walk import assignments, rename
from s2s.runtime.vector_type import LANES, Vector

_SCRATCH_BYTES = 1 << 24  # fewer lanes are used where their arrays together would be larger


class Remainder(Enum):
    """What runs the iterations that do not fill a vector."""

    NONE = auto()
    MASKED = auto()  # the one loop, whose every turn works out a mask
    PEELED = auto()  # a copy of the loop, so that whole vectors need no mask
    SCALAR = auto()


def widen(found: Variation, integers: Integers, remainder: Remainder, rows: Sequence[Row], lanes: int) -> list[Stmt]:
    """`rows` are groups of additions to neighbouring elements, each to be made one store. They rule out a mask."""
    loop, b, full = found.loop, Builder(found.loop.at), integer(lanes)
    trips = b.trips(loop)
    width = _width(b, found, lanes, trips)
    before = Widener(b, found, integers, lanes, width, {})
    totals = {cell: b.assign(before.vector(cell), before.spread(number(0, cell.type))) for cell in found.sums}
    covered: Atom = ZERO if remainder is Remainder.MASKED else trips
    if remainder in (Remainder.SCALAR, Remainder.PEELED):
        left = b.scalar(ops.pure(operator.and_), trips, integer(lanes - 1))
        covered = b.scalar(ops.SUB, trips, left)
    if remainder is Remainder.PEELED and found.has_scratch:
        covered = b.apply(ops.SELECT, (b.scalar(ops.EQ, width, full), covered, ZERO), INT)
    if remainder is not Remainder.MASKED:
        with _only_if(b, found.has_scratch, ZERO, covered):
            _vectors(Widener(b, found, integers, lanes, full, totals), ZERO, covered, rows, masked=False)
    if remainder in (Remainder.MASKED, Remainder.PEELED):
        with _only_if(b, found.has_scratch and remainder is Remainder.PEELED, covered, trips):
            _vectors(Widener(b, found, integers, lanes, width, totals), covered, trips, (), masked=True)
    for cell, total in totals.items():
        b.assign(
            cell, b.cast(b.scalar(ops.ADD, cell, b.apply(ops.pure(runtime.lane_sum), (total,), cell.type)), cell.type)
        )
    if remainder is Remainder.SCALAR:
        own = {var: var.fresh() for var in assignments([loop]) if var not in found.sums}
        with b.loop(left, "rest") as rest:
            position = b.scalar(ops.ADD, b.scalar(ops.MAX, covered, ZERO), rest)
            b.assign(own[loop.index], b.scalar(ops.ADD, loop.start, b.scalar(ops.MUL, position, loop.step)))
            b.statements += rename(loop.body, own)
    return b.statements


def _vectors(widener: Widener, start: Atom, stop: Atom, rows: Sequence[Row], masked: bool) -> None:
    """The iterations with these numbers."""
    b, loop, first = widener.b, widener.found.loop, Var("first", INT)
    stencils = [Stencil(b, row, widener) for row in rows]
    with b.nested() as body:
        count = b.scalar(ops.MIN, b.scalar(ops.SUB, stop, first), widener.width) if masked else widener.width
        active = widener.made(runtime.first_lanes, (count,), Vector(BOOL, widener.lanes), "active")
        widener.ramps[loop.index] = b.scalar(ops.ADD, loop.start, b.scalar(ops.MUL, first, loop.step)), loop.step
        widener.body(tuple(s for s in loop.body if not any(s in row for row in rows)), active)
        for stencil in stencils:
            stencil.add(active)
    b.at = loop.at
    b.add(For(first, start, stop, widener.width, tuple(body), loop.at))
    for stencil in stencils:
        stencil.finish(b.scalar(ops.ADD, loop.start, stop), b.scalar(ops.LT, ZERO, stop))


@contextmanager
def _only_if(b: Builder, wanted: bool, start: Atom, stop: Atom) -> Iterator[None]:
    """Tests that a range is not empty, so that what is hoisted out of its loop is not allocated in vain."""
    with b.nested() as body:
        yield
    b.statements.extend([If(b.scalar(ops.LT, start, stop), tuple(body), (), b.at)] if wanted else body)


def _width(b: Builder, found: Variation, lanes: int, trips: Atom) -> Atom:
    """How many of the lanes are used."""
    if not found.has_scratch:
        return integer(lanes)
    size: Atom = ZERO
    for table in dict.fromkeys(found.tables.values()):
        size = b.scalar(
            ops.ADD, size, b.product([integer(size_in_bytes(table.array.type.dtype)), row_length(b, table)])
        )
    for array, made in (pair for pair in found.arrays.items() if pair[0] not in found.ragged):
        size = b.scalar(ops.ADD, size, b.product([integer(size_in_bytes(array.type.dtype)), *made.args[1:]]))
    fitting = b.scalar(ops.FLOORDIV, integer(_SCRATCH_BYTES), b.scalar(ops.MAX, size, ONE))
    wanted = integer(lanes) if lanes == LANES else b.scalar(ops.MIN, trips, integer(lanes))
    return b.scalar(ops.MAX, b.scalar(ops.MIN, fitting, wanted), ONE, name="lanes")
