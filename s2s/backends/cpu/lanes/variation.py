"""Which variables of a loop differ between its iterations, and whether those can run as vector lanes.

for i in range(n):
    j = 2 * i + 1               a ramp
    for k in range(m):          the same in every lane, and so is p[k]
        y[i] += p[k] * x[j]     vectors
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from numba import types

from s2s.analysis.accumulators import Accumulator, carried
from s2s.analysis.interleaving import Interleaving
from s2s.ir import ops
from s2s.ir.builder import scalar_result
from s2s.ir.nodes import Apply, Assign, Call, For, Form, If, Raise, Stmt, Store, Var, While
from s2s.ir.types import BOOL, INT, type_of
from s2s.ir.walk import assignments, reads, walk
from s2s.runtime.vector_type import fits_a_lane


@dataclass(frozen=True)
class Variation:
    loop: For
    varying: set[Var]
    ramps: set[Var]  # those of `varying` whose lanes are equally far apart
    arrays: dict[Var, Apply]  # what each iteration allocates. It gets a last axis for the lanes.
    sums: dict[Var, Accumulator]
    joins: dict[Stmt, list[Var]]  # for each branch, the cells that carry values out of it
    tables: dict[Stmt, Any] = field(default_factory=dict)  # the accesses that go to a copy of their row

    @property
    def has_scratch(self) -> bool:
        """If so, the number of lanes in use is known only at run time."""
        return bool(self.arrays or self.tables)

    def varies(self, statement: Stmt) -> bool:
        return any(var in self.varying or var in self.arrays for var in reads(statement))


def variation(loop: For, facts: Interleaving) -> Variation | None:
    """None if the loop cannot run as lanes."""
    inside = list(walk(loop.body))
    if not all(map(_has_lanes, inside)) or not facts.is_free(loop) or len(facts.failures(loop.body)) > 1:
        return None
    arrays = {s.target: s.value for s in inside if isinstance(s, Assign) and ops.is_op(s.value, ops.EMPTY, ops.ZEROS)}
    sums: Any = carried(loop, facts.counts)
    joins: dict[Stmt, list[Var]] = {s: _joined(s, facts) for s in inside if isinstance(s, If)}
    found = Variation(loop, {loop.index, *sums}, {loop.index}, arrays, sums, joins)
    known = 0
    while known < len(found.varying):
        known = len(found.varying)
        for statement in filter(found.varies, inside):
            found.varying.update([statement.target] if isinstance(statement, Assign) else joins.get(statement, ()))
    assigned = assignments([loop]).keys()
    for statement in inside:
        if isinstance(statement, Assign) and _is_ramp(statement, found):
            found.ramps.add(statement.target)
        if not _can_widen(statement, found) or (
            getattr(statement, "target", None) in arrays and assigned & set(reads(statement))
        ):
            return None
    return found if all(fits_a_lane(var.type) for var in found.varying) else None


def _has_lanes(statement: Stmt) -> bool:
    applied = ops.applied(statement)
    if applied is None:
        return not isinstance(statement, Call) and not getattr(statement, "parallel", False)
    op = applied.op
    return op is ops.LOAD or not (op.reads or op.writes or op.aliases or op in (ops.NEW_TAPE, ops.NEW_LANES))


def _joined(branch: If, facts: Interleaving) -> list[Var]:
    arms = ((arm, assignments(arm)) for arm in (branch.then, branch.orelse))
    return list({var: None for _, own in arms for var, count in own.items() if facts.counts[var] > count})


def _is_ramp(statement: Assign, found: Variation) -> bool:
    value = statement.value
    if not ops.is_op(value, ops.ADD, ops.SUB, ops.MUL) or not all(arg.type in (INT, BOOL) for arg in value.args):
        return False
    moving = [arg for arg in value.args if arg in found.varying]
    return bool(moving) and found.ramps.issuperset(moving) and (value.op != ops.MUL or len(moving) == 1)


def _can_widen(statement: Any, found: Variation) -> bool:
    if isinstance(statement, Store):
        moves = statement.array in found.arrays or not found.varying.isdisjoint(statement.index)
        fits = fits_a_lane(statement.array.type.dtype) and fits_a_lane(statement.value.type)
        return fits and (not statement.atomic if moves else statement.add)
    if not found.varies(statement) or isinstance(statement, If):
        return True
    if isinstance(statement, (For, While, Raise)):
        return False
    applied = ops.applied(statement)
    if applied is None or applied.op in (ops.LOAD, ops.NONZERO, ops.CAST):
        return True
    op, kinds = applied.op, [arg.type for arg in applied.args]
    if op.form is not Form.CALL or op != ops.pure(op.target) or not all(map(fits_a_lane, kinds)):
        return False
    return isinstance(type_of(op.target), types.Function) and scalar_result(op.target, *kinds) is statement.target.type
