"""Inner loops that some lanes leave before others, and the tapes that they fill.

while error > tolerance:            running = active & (error > tolerance)
    x = step(x)             =>      while any_lane(running):
    error = ...                         x = each(select, running, step(x), x)
                                        running = running & (error > tolerance)

The body runs only while some lane is in its mask, so what is the same in all lanes is never read in vain.
"""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from s2s import runtime
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, constant, integer
from s2s.ir.nodes import Assign, Atom, For, If, Var, While
from s2s.ir.types import BOOL, INT
from s2s.runtime.vector_type import Vector

if TYPE_CHECKING:
    from s2s.backends.cpu.lanes.widener import Widener

_ANY, _LARGEST = ops.pure(runtime.any_lane), ops.pure(runtime.lane_max)


def widen_uneven(widener: Widener, loop: For | While, mask: Var, leaving: list[Var]) -> None:
    b, found = widener.b, widener.found
    leaving = [*leaving, *found.joins[loop]]
    counted = isinstance(loop, For) and not found.varying.isdisjoint((loop.start, loop.stop))
    running, going = Var("running", mask.type), Var("going", BOOL)

    def go_on(lanes: Var) -> None:
        b.assign(running, lanes)
        b.assign(going, b.apply(_ANY, (lanes,), BOOL))

    def proceeding(lanes: Var) -> Var:
        return widener.each(operator.and_, (lanes, widener.operand(loop.proceed)), BOOL)

    if loop.proceed is not None:
        go_on(proceeding(mask) if isinstance(loop, While) else mask)
    if isinstance(loop, For) and loop in found.triangles and loop.start in found.varying:
        return _from_earliest_start(widener, loop, mask, leaving)
    if isinstance(loop, For) and counted:
        turns, turn = trips(widener, loop.start, loop.stop, loop.step), Var("turn", INT)
        shape: Any = replace(loop, index=turn, start=ZERO, stop=largest(widener, turns, mask), step=ONE)
    else:
        shape = loop
    with b.nested() as body:
        active = mask if loop.proceed is None else b.assign(Var("active", mask.type), running)
        if isinstance(loop, For) and counted:
            active = widener.each(operator.and_, (active, widener.each(operator.lt, (turn, turns), BOOL)), BOOL)
            _count(widener, loop, turn)
        with b.nested() as inner:
            widener.block(loop.body, active, leaving)
            b.at = loop.at
            if loop.proceed is not None:
                go_on(proceeding(active))
        if counted and loop.proceed is not None:
            with b.nested() as ended:
                b.assign(going, constant(False))
            b.add(If(b.apply(_ANY, (active,), BOOL), tuple(inner), tuple(ended), loop.at))
        else:
            b.statements += inner
    b.add(replace(shape, body=tuple(body), proceed=None if loop.proceed is None else going, **_unlabelled(loop)))


def _from_earliest_start(widener: Widener, loop: For, mask: Var, leaving: list[Var]) -> None:
    """All lanes have the same stop. Each waits for the counter to reach its own start."""
    b, starts = widener.b, widener.spread(widener.operand(loop.start))
    first = b.scalar(ops.SUB, loop.stop, largest(widener, trips(widener, loop.start, loop.stop, ONE), mask))
    with b.nested() as body:
        begun = widener.each(operator.le, (starts, loop.index), BOOL)
        widener.block(loop.body, widener.each(operator.and_, (mask, begun), BOOL), leaving)
    b.at = loop.at
    b.add(replace(loop, start=first, body=tuple(body), label=None))


def _unlabelled(loop: For | While) -> dict[str, Any]:
    return {"label": None} if isinstance(loop, For) else {}


def trips(widener: Widener, start: Any, stop: Any, step: Any) -> Var:
    """They may be negative."""
    ends, stride = [widener.spread(widener.operand(end)) for end in (stop, start)], abs(step.value)
    found = widener.each(operator.sub, ends if step.value > 0 else ends[::-1], INT)
    if stride > 1:  # rounded up with no overflow, since a loop that ends by a break may have `sys.maxsize` for its stop
        found = widener.each(operator.floordiv, (widener.each(operator.sub, (found, ONE), INT), integer(stride)), INT)
        found = widener.each(operator.add, (found, ONE), INT)
    return found


def largest(widener: Widener, integers: Atom, mask: Var) -> Var:
    chosen = widener.each(runtime.select, (mask, widener.spread(widener.operand(integers)), ZERO), INT)
    return widener.b.apply(_LARGEST, (chosen,), INT, "n")


def common_extent(widener: Widener, extents: Var, mask: Var) -> Atom:
    """Room for each lane's array. It is negative if any lane's is, so that the allocation raises."""
    b, room = widener.b, largest(widener, extents, mask)
    if widener.integers.never_negative(extents):
        return room
    negative = widener.each(operator.lt, (widener.spread(widener.operand(extents)), ZERO), BOOL)
    fails = b.apply(_ANY, (widener.each(operator.and_, (mask, negative), BOOL),), BOOL)
    return b.apply(ops.pure(runtime.select), (fails, integer(-1), room), INT, "n")


def _count(widener: Widener, loop: For, turn: Var) -> None:
    b = widener.b
    moved = b.scalar(ops.MUL, turn, loop.step)
    if loop.index in widener.found.varying:
        start = widener.spread(widener.operand(loop.start))
        b.assign(widener.vector(loop.index), widener.each(operator.add, (start, moved), INT))
    else:
        b.assign(loop.index, b.scalar(ops.ADD, loop.start, moved))


class Tapes:
    """For each tape that an iteration makes: where each lane's last value lies, and the next that it reads."""

    def __init__(self, widener: Widener) -> None:
        self.widener, self.places = widener, dict[Atom, tuple[Var, Var]]()

    def widen(self, statement: Assign, mask: Var) -> Atom | None:
        """Gives what a pop has read."""
        widener, b, op, args = self.widener, self.widener.b, statement.value.op, statement.value.args
        kind = Vector(INT, widener.lanes)
        if op is ops.NEW_TAPE:
            b.add(statement)
            nowhere = widener.spread(ZERO)
            self.places[statement.target] = b.assign(Var("top", kind), nowhere), b.assign(Var("place", kind), nowhere)
            return None
        tape, (top, place) = args[0], self.places[args[0]]
        if op is ops.REWIND:
            b.assign(place, widener.each(runtime.select, (mask, top, place), INT))
        elif op is ops.PUSH:
            b.assign(top, b.apply(ops.PUSH_LANES, (mask, tape, top, widener.spread(widener.operand(args[2]))), kind))
        else:
            value = b.apply(ops.READ_LANES, (mask, tape, place, args[1]), Vector(args[1].value, widener.lanes))
            b.assign(place, b.apply(ops.BEFORE_LANES, (mask, tape, place), kind))
            return value
        return None
