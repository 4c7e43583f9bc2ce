"""Moves invariant integer arithmetic out of loops, which shows that a nest is rectangular.

for i in range(n):                       m = a.shape[1] - 1
    for j in range(a.shape[1] - 1)  =>   for i in range(n):
                                             for j in range(m)
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from s2s.ir import ops
from s2s.ir.nodes import For, Function, Stmt, While
from s2s.ir.types import BOOL, INT
from s2s.ir.walk import assignments, reads, rewrite

_CHEAP = (ops.EXTENT, ops.TRIPS, ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.MIN, ops.MAX, ops.FLOORDIV, ops.EQ, ops.CAST)


def hoist_integers(function: Function) -> Function:
    def change(loop: Any) -> list[Stmt] | None:
        if not isinstance(loop, (For, While)):
            return None
        inside = set(assignments([loop]))
        moved, kept = [], []
        for statement in loop.body:
            cheap = ops.is_op(ops.applied(statement), *_CHEAP) and statement.target.type in (INT, BOOL)  # type: ignore[union-attr]
            if cheap and inside.isdisjoint(reads(statement)):
                inside.remove(statement.target)  # type: ignore[union-attr]
                moved.append(statement)
            else:
                kept.append(statement)
        return [*moved, replace(loop, body=tuple(kept))]

    return replace(function, body=rewrite(function.body, change))
