"""Loads an invariant element once for an innermost loop. LLVM cannot, as it takes any two arrays to overlap.

An invariant call of a special function goes with it, since LLVM does not know that one has no effects.

for k in range(m):                  if m > 0:
    y[e, k] /= length[e]      =>        t = length[e]
                                        for k in range(m): y[e, k] /= t
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from s2s import runtime
from s2s.analysis.effects import Effects
from s2s.ir import ops
from s2s.ir.builder import ZERO, Builder
from s2s.ir.nodes import Assign, For, Function, If, Raise, Stmt, While
from s2s.ir.types import INT, is_reference
from s2s.ir.walk import assignments, reads, rewrite, rewrite_nests, walk

_SPECIAL = (math.gamma, math.lgamma, math.erf, math.erfc, runtime.polygamma)


def hoist_checks(function: Function, effects: Effects) -> Function:
    """A check with which every iteration starts, such as that of `x, y = points[i]`, is made once."""

    def change(loop: Any) -> list[Stmt] | None:
        if not isinstance(loop, For) or not any(map(_is_check, loop.body)):
            return None
        b, inside, body = Builder(loop.at), {loop.index, *loop.assigned}, list(loop.body)
        for s in loop.body:
            if _is_check(s) and inside.isdisjoint(var for inner in walk([s]) for var in reads(inner)):
                b.add(If(b.scalar(ops.LT, ZERO, b.trips(loop)), (s,), (), loop.at))
                body.remove(s)
            elif any(effect.writes or effect.raises or effect.external for effect in map(effects.of, walk([s]))):
                break
        return [*b.statements, replace(loop, body=tuple(body))] if b.statements else None

    return function.with_body(rewrite_nests(function.body, change))


def _is_check(statement: Stmt) -> bool:
    return isinstance(statement, If) and [type(s) for s in statement.nested] == [Raise]


def _is_special(statement: Stmt) -> bool:
    applied = ops.applied(statement)
    return applied is not None and applied.op.target in _SPECIAL


def hoist_loads(function: Function, effects: Effects) -> Function:
    if function.boundscheck:
        return function
    aliases, counts = effects.aliases(function), assignments(function.body)

    def change(loop: Any) -> list[Stmt] | None:
        if not isinstance(loop, For) or any(isinstance(s, (For, While)) for s in walk(loop.body)):
            return None
        written, inside = effects.written(loop.body), set(assignments([loop]))
        moved, kept, may_leave = list[Stmt](), list[Stmt](), False
        for statement in loop.body:
            effect = effects.of(statement)
            pure = isinstance(statement, Assign) and not (effect.writes or effect.external or effect.raises)
            if pure and counts[statement.target] == 1 and not is_reference(statement.target.type):  # type: ignore[union-attr]
                stale = any(may_leave or any(aliases.may_alias(a, b) for b in written) for a in effect.reads)
                if inside.isdisjoint(reads(statement)) and not stale:
                    inside.remove(statement.target)  # type: ignore[union-attr]
                    moved.append(statement)
                    continue
            kept.append(statement)
            # A check of the user's may be what makes a later index valid.
            may_leave |= any(effects.of(s).raises and not ops.applied(s) for s in walk([statement]))
        loads = [statement for statement in moved if effects.of(statement).reads]
        gains = any(written or not ops.is_op(ops.applied(statement), ops.LOAD) for statement in loads)
        if not (gains or any(map(_is_special, moved))):
            return None
        b = Builder(loop.at)
        runs = b.scalar(ops.LT, ZERO, b.apply(ops.TRIPS, (loop.start, loop.stop, loop.step), INT))
        return [*b.statements, If(runs, (*moved, replace(loop, body=tuple(kept))), (), loop.at)]

    return replace(function, body=rewrite(function.body, change))
