"""An inner loop that goes along rows, of which each lane has its own, moves them through a tile, a strip at a time.

for k in range(m):                  for first in range(0, m, STRIP):
    y = c * y + x[i, k]     =>          rows_to_lanes(active, tile, count, x, i, first)
                                        for k in range(first, first + count): y = c * y + tile[k - first]
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from s2s import runtime
from s2s.analysis.interleaving import Interleaving
from s2s.backends.cpu.lanes.variation import Variation, access, notices, trips
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, integer
from s2s.ir.nodes import For, Form, Op, Stmt, Store, Var
from s2s.ir.types import INT, NONE, array_type
from s2s.ir.walk import outermost_loops
from s2s.runtime.vector_rows import has_rows

if TYPE_CHECKING:
    from s2s.backends.cpu.lanes.widener import Widener

STRIP = 64  # elements of each row
FILL, EMPTY, ADD = (
    Op(Form.CALL, move, reads=True, writes=True)
    for move in (runtime.rows_to_lanes, runtime.lanes_to_rows, runtime.add_lanes_to_rows)
)
_SHORTEST = 16
_MOST_TILES = 6

Strips = dict[Stmt, dict[Stmt, int]]
"""For each loop, the accesses that get a tile, each with the distance of its element from the counter."""


def strips(found: Variation, facts: Interleaving) -> Strips:
    chosen: Strips = {}
    for loop in (s for s in outermost_loops(found.loop.body) if isinstance(s, For)):
        if loop.proceed is None and not found.varies(loop) and _is_steady(loop) and trips(loop) >= _SHORTEST:
            offsets = {s: _offset(s, loop, found, facts) for s in loop.body if access(s) and s not in found.tables}
            own = {s: offset for s, offset in offsets.items() if offset is not None and _may_move(s, loop, facts)}
            if 0 < len(own) <= _MOST_TILES:
                chosen[loop] = own
    return chosen


def _is_steady(loop: For) -> bool:
    return loop.start.type is loop.stop.type is INT and loop.step in (ONE, integer(-1))


def _offset(statement: Any, loop: For, found: Variation, facts: Interleaving) -> int | None:
    array, index = access(statement)  # type: ignore[misc]
    if not has_rows(array.type) or array in found.loop.assigned or getattr(statement, "atomic", False):
        return None
    (*row, column), inside = index, {loop.index, *loop.assigned}
    if found.varying.isdisjoint(row) or not inside.isdisjoint(row) or not facts.integers.never_negative(column):
        return None
    return facts.integers.offset(column, loop.index)


def _may_move(statement: Stmt, loop: For, facts: Interleaving) -> bool:
    """Whether nothing else in the loop would notice that a load comes early, or a store late."""
    return not any(notices(other, statement, facts) for other in loop.nested if other is not statement)


def widen_in_strips(widener: Widener, loop: For, mask: Var, leaving: list[Var]) -> None:
    b, accesses, rises = widener.b, widener.found.strips[loop], loop.step == ONE
    low, high = (loop.start, loop.stop) if rises else (b.scalar(ops.ADD, end, ONE) for end in (loop.stop, loop.start))
    first, backwards, tiles = Var("strip", INT), loop.backwards == rises, {}
    for statement in accesses:
        array: Any = access(statement)[0]  # type: ignore[index]
        shape = integer(STRIP), integer(widener.lanes)
        tiles[statement] = b.allocate(ops.EMPTY, array_type(array.type.dtype, 2), shape, f"{array.name}_tile")

    def move(statement: Any, op: Op) -> None:
        array, index = access(statement)  # type: ignore[misc]
        column, b.at = b.scalar(ops.ADD, first, integer(accesses[statement])), statement.at
        b.apply(op, (mask, tiles[statement], count, array, *map(widener.operand, index[:-1]), column), NONE)
        b.at = loop.at

    with b.nested() as body:
        count = b.scalar(ops.MIN, b.scalar(ops.SUB, high, first), integer(STRIP), name="count")
        for load in (statement for statement in accesses if not isinstance(statement, Store)):
            move(load, FILL)
        k = Var("k", INT)
        with b.nested() as inner:
            b.assign(loop.index, b.scalar(ops.ADD, first, k))
            widener.accesses.tiles |= {statement: (tile, k) for statement, tile in tiles.items()}
            widener.block(loop.body, mask, leaving)
        b.at = loop.at
        b.add(For(k, ZERO, count, ONE, tuple(inner), loop.at, backwards=backwards))
        for store in (statement for statement in accesses if isinstance(statement, Store)):
            move(store, ADD if store.add else EMPTY)
    b.add(For(first, low, high, integer(STRIP), tuple(body), loop.at, backwards=backwards))
