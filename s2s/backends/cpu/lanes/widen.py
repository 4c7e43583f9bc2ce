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
from collections.abc import Sequence
from enum import Enum, auto

from s2s import runtime
from s2s.analysis.integers import Integers
from s2s.backends.cpu.lanes.stencils import Row, Stencil
from s2s.backends.cpu.lanes.variation import Variation
from s2s.backends.cpu.lanes.widener import Widener, row_length
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder, integer, number
from s2s.ir.nodes import Atom, For, Stmt, Var
from s2s.ir.types import BOOL, INT, size_in_bytes
from s2s.ir.walk import assignments, rename
from s2s.runtime.vector_type import LANES, Vector

_SCRATCH_BYTES = 1 << 24  # fewer lanes are used where their arrays together would be larger


class Remainder(Enum):
    """What runs the iterations that do not fill a vector."""

    NONE = auto()
    MASKED = auto()
    SCALAR = auto()


def widen(found: Variation, integers: Integers, remainder: Remainder, rows: Sequence[Row], lanes: int) -> list[Stmt]:
    """`rows` are groups of additions to neighbouring elements, each to be made one store. They rule out a mask."""
    loop, b, with_remainder = found.loop, Builder(found.loop.at), remainder is Remainder.SCALAR
    trips = b.trips(loop)
    covered = (
        b.scalar(ops.SUB, trips, b.scalar(ops.pure(operator.and_), trips, integer(lanes - 1)))
        if with_remainder
        else trips
    )
    widener = Widener(b, found, integers, lanes, _width(b, found, lanes, trips))
    totals = {cell: widener.vector(cell) for cell in found.sums}
    for cell, total in totals.items():
        b.assign(total, widener.spread(number(0, cell.type)))
    first, stencils = Var("first", INT), [Stencil(b, row, widener) for row in rows]
    with b.nested() as body:
        count: Atom = widener.width
        if remainder is Remainder.MASKED:
            count = b.scalar(ops.MIN, b.scalar(ops.SUB, trips, first), count)
        active = widener.made(runtime.first_lanes, (count,), Vector(BOOL, lanes), "active")
        widener.ramps[loop.index] = b.scalar(ops.ADD, loop.start, b.scalar(ops.MUL, first, loop.step)), loop.step
        widener.body(tuple(s for s in loop.body if not any(s in row for row in rows)), active)
        for stencil in stencils:
            stencil.add(active)
    b.at = loop.at
    b.add(For(first, ZERO, covered, widener.width, tuple(body), loop.at))
    for stencil in stencils:
        stencil.finish(b.scalar(ops.ADD, loop.start, covered), b.scalar(ops.LT, ZERO, covered))
    for cell, total in totals.items():
        b.assign(
            cell, b.cast(b.scalar(ops.ADD, cell, b.apply(ops.pure(runtime.lane_sum), (total,), cell.type)), cell.type)
        )
    if with_remainder:
        own = {var: var.fresh() for var in assignments([loop]) if var not in found.sums}
        with b.loop(b.scalar(ops.pure(operator.and_), trips, integer(lanes - 1)), "rest") as rest:
            position = b.scalar(ops.ADD, b.scalar(ops.MAX, covered, ZERO), rest)
            b.assign(own[loop.index], b.scalar(ops.ADD, loop.start, b.scalar(ops.MUL, position, loop.step)))
            b.statements += rename(loop.body, own)
    return b.statements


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
