"""Gives an atomic minimum or maximum a form that ordinary rules can differentiate, in any mode and to any order.

    atomic.max(a, i, v)   =>    top = atomic.max(best, i, v); old = atomic.max(a, i, v)     neither has a derivative
                                if v > old and v >= top and not rehearsing:
                                    a[i] = v                                                changes nothing

The launch first rehearses on copies, so `best` holds the final extremes from the start. Of the threads that offer the
final value, only the first finds a smaller one there. So exactly one stores, or none if the element stands.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Collection
from typing import Any

from s2s.errors import Error
from s2s.ir import kernels, ops
from s2s.ir.builder import Builder
from s2s.ir.kernels import Kernel
from s2s.ir.nodes import Apply, Block, Const, For, If, Stmt, Store, Var, While
from s2s.ir.types import BOOL, array_type, is_float
from s2s.ir.walk import blocks, definitions, reads, rewrite, walk
from s2s.optimize.dead_code import needed
from s2s.optimize.kernels import effects_of

_AND = ops.pure(operator.and_)
_ORDER = {"max": (operator.gt, operator.ge, -math.inf), "min": (operator.lt, operator.le, math.inf)}


def with_decided_extremes(kernel: Kernel, active: Collection[Var]) -> Kernel:
    """`active` are the parameters that have shadows."""
    function = kernel.function
    effects, used, defined = effects_of(function), kernels.used_in(function.body), definitions(function.body)
    find = effects.aliases(function).find
    classes = set(map(find, active))
    extremes = {s: s.value.args[0] for s in walk(function.body) if _direction(s) and s.target not in used}  # type: ignore[union-attr]
    extremes = {s: array for s, array in extremes.items() if find(array) in classes}
    if not extremes:
        return kernel
    _check(kernel, extremes)
    rehearsing = Var("rehearsing", BOOL)
    roles: dict[Var, kernels.Role] = {rehearsing: kernels.Rehearsing()}
    bests: dict[tuple[Var, float], Var] = {}

    def mirror(b: Builder, array: Var, start: float) -> Any:
        """The same view of the array's `Best`."""
        if array in defined:
            view = defined[array]
            return b.apply(view.op, (mirror(b, view.args[0], start), *view.args[1:]), array.type.copy(layout="A"))
        levels = kernel.rank if array in kernel.shared else 0
        kind = array_type(array.type.dtype, array.type.ndim + levels)
        best = bests.setdefault((array, start), Var(f"{'top' if start < 0 else 'bottom'}_{array.name}", kind))
        roles[best] = kernels.Best(array, start, kernel.shared.get(array))
        block = [kernels.position(b, kernels.BLOCK, axis) for axis in range(levels)]
        return b.apply(ops.view(("i",) * levels), (best, *block), array.type) if levels else best

    def change(statement: Any) -> list[Stmt] | None:
        if statement not in extremes:
            return None
        b, (array, name, index, (value,)) = Builder(statement.at), kernels.atomic_parts(statement.value)
        beats, equals, start = _ORDER[name[-3:]]
        top = kernels.atomic(b, name, mirror(b, array, start), index, value, op=kernels.BLIND_ATOMIC)
        old = kernels.atomic(b, name, array, index, value, op=kernels.BLIND_ATOMIC)
        first = b.scalar(ops.pure(operator.or_), b.scalar(ops.pure(beats), value, old), b.scalar(ops.NE, old, old))
        wins = b.scalar(
            _AND, b.scalar(_AND, first, b.scalar(ops.pure(equals), value, top)), b.scalar(ops.NOT, rehearsing)
        )
        decided = b.assign(Var("wins", BOOL), Apply(kernels.SETTLED, (wins,)))
        with b.nested() as store:
            b.store(array, index, value)
        return [*b.statements, If(decided, tuple(store), (), b.at)]

    return kernel.with_body(rewrite(function.body, change), roles)


def _direction(statement: Any) -> str:
    if not ops.is_op(ops.applied(statement), kernels.ATOMIC) or not is_float(statement.target.type):
        return ""
    name = kernels.atomic_parts(statement.value)[1][-3:]
    return name if name in _ORDER else ""


def _check(kernel: Kernel, extremes: dict[Any, Var]) -> None:
    """The extremes must be the last word on their array, and what they offer must not depend on the thread order."""
    function, effects = kernel.function, effects_of(kernel.function)
    find = effects.aliases(function).find
    stage: dict[Stmt, int] = {}  # the order of statements, where all those in one loop count as one

    def index(block: Block, loop: Stmt | None) -> None:
        for statement in block:
            stage[statement] = stage[loop] if loop else len(stage)
            for inner in blocks(statement):
                index(inner, loop or (statement if isinstance(statement, (For, While)) else None))

    def rests_on(extreme: Stmt) -> list[Stmt]:
        return list(walk(needed(function.body, reads(extreme)[1:], effects.of, lambda *_: False, find)))

    index(function.body, None)
    for extreme, array in extremes.items():
        later = [s for s in stage if stage[s] >= stage[extreme] and _direction(s) != _direction(extreme)]
        later = [s for s in later if not _elsewhere(s, extreme)]
        writes = any(find(array) in map(find, effects.of(s).writes) for s in later)
        rivals = [s for s in extremes if find(extremes[s]) is find(array)]
        loads = [s for s in later if find(array) in map(find, effects.of(s).reads) and _is_stored(s, function.body)]
        if writes or any(stage[load] <= stage[rival] for load in loads for rival in rivals):
            cause = f"`{array.name}` is written again after this atomic {_direction(extreme)}, or read between two"
            raise Error(cause, "Use an array that nothing else writes afterwards, or another launch.", extreme.at.span)
        if any(getattr(s, "atomic", False) or (kernels.is_atomic(s) and not _direction(s)) for s in rests_on(extreme)):
            cause = f"what this atomic {_direction(extreme)} is given depends on the order in which threads run"
            raise Error(cause, "Take the extreme in a launch of its own.", extreme.at.span)


def _elsewhere(a: Any, b: Any) -> bool:
    """Whether constants show that two statements touch different elements of one array."""

    def place(statement: Any) -> tuple[Any, ...]:
        if kernels.is_atomic(statement):
            array, _, index, _ = kernels.atomic_parts(statement.value)
            return array, *index
        if isinstance(statement, Store):
            return statement.array, *statement.index
        return statement.value.args if ops.is_op(ops.applied(statement), ops.LOAD) else (None,)

    pairs = list(zip(place(a), place(b), strict=False))
    constants = ((i.value, j.value) for i, j in pairs[1:] if isinstance(i, Const) and isinstance(j, Const))
    return pairs[0][0] is pairs[0][1] and any(0 <= i != j >= 0 for i, j in constants)


def _is_stored(load: Any, body: Block) -> bool:
    """Whether what a statement reads goes anywhere but into comparisons."""
    users = [s for s in walk(body) if getattr(load, "target", None) in reads(s)]
    return not all(getattr(s, "target", None) is not None and s.target.type is BOOL for s in users)  # type: ignore[union-attr]
