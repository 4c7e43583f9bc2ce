"""Which variables of a loop differ between its iterations, and whether those can run as vector lanes.

for i in range(n):
    j = 2 * i + 1               a ramp
    for k in range(m):          the same in every lane, and so is p[k]
        y[i] += p[k] * x[j]     vectors
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from numba import types

from s2s.analysis.accumulators import Accumulator, carried
from s2s.analysis.interleaving import Interleaving
from s2s.ir import ops
from s2s.ir.builder import ONE, scalar_result
from s2s.ir.nodes import Apply, Assign, Call, Const, For, Form, If, Raise, Stmt, Store, Var, While
from s2s.ir.types import BOOL, INT, type_of
from s2s.ir.walk import assignments, blocks, reads, walk
from s2s.runtime.vector_type import fits_a_lane

UNKNOWN_TRIPS = 32
_FARTHEST = 1024
_ON_OWN_TAPES = ops.PUSH, ops.POP, ops.REWIND


@dataclass(frozen=True)
class Variation:
    loop: For
    varying: set[Var]
    ramps: set[Var]  # those of `varying` whose lanes are equally far apart
    arrays: dict[Var, Apply]  # what each iteration allocates. It gets a last axis for the lanes.
    ragged: set[Var]  # those of `arrays` whose shape the iteration chooses. All lanes get the largest.
    sums: dict[Var, Accumulator]
    joins: dict[Stmt, list[Var]]  # for each branch and loop, the cells that carry values out of it
    tapes: set[Var]  # those that each iteration makes
    beside: dict[Var, tuple[Var, int]]  # the other integers that lie a small constant from one of `varying`
    triangles: frozenset[For]  # the inner loops whose lanes begin or end one turn apart, and so share a counter
    tables: dict[Stmt, Any] = field(default_factory=dict)  # the accesses that go to a copy of their row
    strips: dict[Stmt, Any] = field(default_factory=dict)  # the inner loops that move rows through tiles
    runs: dict[Stmt, Any] = field(default_factory=dict)  # the accesses that move together with their neighbours

    @property
    def is_uneven(self) -> bool:
        """Whether some lanes may leave an inner loop before others."""
        return any(not isinstance(nest, If) and self.varies(nest) for nest in self.joins)

    @property
    def has_scratch(self) -> bool:
        """If so, the number of lanes in use is known only at run time."""
        return bool(self.arrays.keys() - self.ragged or self.tables)

    def scattered(self, statement: Stmt) -> Hashable:
        """For an access whose lanes have no pattern, what it shares with those to neighbouring elements."""
        array, index = access(statement) or (None, ())
        moving = [self.beside.get(atom, (atom,))[0] for atom in index if atom in self.varying]
        return None if self.ramps.issuperset(moving) or statement in self.tables else (array, *moving)

    def varies(self, statement: Stmt) -> bool:
        return any(var in self.varying or var in self.arrays or var in self.tapes for var in reads(statement))


def variation(loop: For, facts: Interleaving) -> Variation | None:
    """None if the loop cannot run as lanes."""
    inside = list(walk(loop.body))
    if not all(map(_has_lanes, inside)) or not facts.is_free(loop) or len(facts.failures(loop.body)) > 1:
        return None
    arrays = {s.target: s.value for s in inside if isinstance(s, Assign) and ops.is_op(s.value, ops.EMPTY, ops.ZEROS)}
    sums: Any = carried(loop, facts.counts)
    joins: dict[Stmt, list[Var]] = {s: _joined(s, facts) for s in inside if isinstance(s, (If, For, While))}
    tapes = {s.target for s in inside if isinstance(s, Assign) and ops.is_op(s.value, ops.NEW_TAPE)}
    assigned = assignments([loop]).keys()
    ragged = {array for array, made in arrays.items() if not assigned.isdisjoint(made.args)}
    triangles = frozenset(s for s in joins if isinstance(s, For) and _is_triangle(s, loop, facts))
    found = Variation(loop, {loop.index, *sums}, {loop.index}, arrays, ragged, sums, joins, tapes, {}, triangles)
    known = 0
    while known < len(found.varying):
        known = len(found.varying)
        for statement in filter(found.varies, inside):
            if isinstance(statement, For) and statement.start in found.varying and statement not in triangles:
                found.varying.add(statement.index)
            if not isinstance(statement, Assign):
                found.varying.update(joins.get(statement, ()))
            elif not ops.is_op(statement.value, ops.PUSH, ops.REWIND, ops.EMPTY, ops.ZEROS):
                found.varying.add(statement.target)
    for statement in inside:
        if isinstance(statement, Assign) and _is_ramp(statement, found):
            found.ramps.add(statement.target)
        elif isinstance(statement, Assign) and (place := _beside(statement, found)):
            found.beside[statement.target] = place
        if not _can_widen(statement, found):
            return None
        array, index = access(statement) or (None, ())
        if array in found.ragged and not all(map(facts.integers.never_negative, index)):
            return None
    return found if all(fits_a_lane(var.type) for var in found.varying) else None


def trips(loop: For | While) -> float:
    """A guess, unless the bounds are constants."""
    if isinstance(loop, For) and all(isinstance(bound, Const) for bound in (loop.start, loop.stop, loop.step)):
        return len(range(loop.start.value, loop.stop.value, loop.step.value or 1))
    return UNKNOWN_TRIPS


def access(statement: Stmt) -> tuple[Any, tuple[Any, ...]] | None:
    if isinstance(statement, Store):
        return statement.array, statement.index
    applied = ops.applied(statement)
    return (applied.args[0], applied.args[1:]) if applied and applied.op is ops.LOAD else None


def notices(other: Stmt, moved: Stmt, facts: Interleaving) -> bool:
    """Whether a statement could tell that a load or a store has moved past it."""
    if all(isinstance(s, Store) and s.add and s.at.derived for s in (other, moved)):
        return False
    array, effect = access(moved)[0], facts.effects.of(other)  # type: ignore[index]
    used = (*effect.writes, *effect.reads) if isinstance(moved, Store) else effect.writes
    return any(facts.aliases.may_alias(array, var) for var in used)


def _has_lanes(statement: Stmt) -> bool:
    applied = ops.applied(statement)
    if applied is None:
        return not isinstance(statement, Call) and not getattr(statement, "parallel", False)
    op = applied.op
    return op in (ops.LOAD, *_ON_OWN_TAPES) or not (op.reads or op.writes or op.aliases or op is ops.NEW_LANES)


def _joined(nest: If | For | While, facts: Interleaving) -> list[Var]:
    arms = map(assignments, blocks(nest))
    return list({var: None for own in arms for var, count in own.items() if facts.counts[var] > count})


def _is_triangle(inner: For, outer: For, facts: Interleaving) -> bool:
    if not (inner.step == outer.step == ONE and inner.proceed is None and inner.start.type is inner.stop.type is INT):
        return False
    ends = inner.start, inner.stop
    return any(
        facts.integers.offset(moving, outer.index) is not None and fixed not in (outer.index, *outer.assigned)
        for moving, fixed in (ends, ends[::-1])
    )


def _is_ramp(statement: Assign, found: Variation) -> bool:
    value = statement.value
    if not ops.is_op(value, ops.ADD, ops.SUB, ops.MUL) or not all(arg.type in (INT, BOOL) for arg in value.args):
        return False
    moving = [arg for arg in value.args if arg in found.varying]
    return bool(moving) and found.ramps.issuperset(moving) and (value.op != ops.MUL or len(moving) == 1)


def _beside(statement: Assign, found: Variation) -> tuple[Var, int] | None:
    value = statement.value
    if not ops.is_op(value, ops.ADD, ops.SUB) or not all(arg.type is INT for arg in value.args):
        return None
    index, step = value.args[:: -1 if value.op is ops.ADD and isinstance(value.args[0], Const) else 1]
    if index not in found.varying or not isinstance(step, Const):
        return None
    base, distance = found.beside.get(index, (index, 0))
    distance += int(step.value) if value.op is ops.ADD else -int(step.value)
    return (base, distance) if abs(distance) <= _FARTHEST else None


def _can_widen(statement: Any, found: Variation) -> bool:
    if isinstance(statement, Store):
        moves = statement.array in found.arrays or not found.varying.isdisjoint(statement.index)
        fits = fits_a_lane(statement.array.type.dtype) and fits_a_lane(statement.value.type)
        return fits and (not statement.atomic if moves else statement.add)
    applied = ops.applied(statement)
    if applied is not None and applied.op in _ON_OWN_TAPES:
        kinds = [statement.target.type] if applied.op is ops.POP else [arg.type for arg in applied.args[2:]]
        return applied.args[0] in found.tapes and all(k is applied.args[1].value and fits_a_lane(k) for k in kinds)
    if not found.varies(statement) or isinstance(statement, (If, While)):
        return True
    if isinstance(statement, For):
        return _can_be_uneven(statement, found)
    if isinstance(statement, Raise) or not found.tapes.isdisjoint(reads(statement)):
        return False
    if applied is None or applied.op in (ops.LOAD, ops.NONZERO, ops.CAST):
        return True
    if applied.op is ops.TRIPS:
        return _can_count(*applied.args)
    if applied.op in (ops.EMPTY, ops.ZEROS):
        return all(extent.type is INT for extent in applied.args[1:])
    op, kinds = applied.op, [arg.type for arg in applied.args]
    if op.form is not Form.CALL or op != ops.pure(op.target) or not all(map(fits_a_lane, kinds)):
        return False
    return isinstance(type_of(op.target), types.Function) and scalar_result(op.target, *kinds) is statement.target.type


def _can_be_uneven(loop: For, found: Variation) -> bool:
    if found.varying.isdisjoint((loop.start, loop.stop, loop.step)):
        return True
    return _can_count(loop.start, loop.stop, loop.step) and not (loop.backwards and loop.proceed is not None)


def _can_count(start: Any, stop: Any, step: Any) -> bool:
    return isinstance(step, Const) and step.value != 0 and start.type is stop.type is INT
