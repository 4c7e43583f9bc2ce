"""Moves invariant integer arithmetic out of loops, which shows that a nest is rectangular.

for i in range(n):                       m = a.shape[1] - 1
    for j in range(a.shape[1] - 1)  =>   for i in range(n):
                                             for j in range(m)
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from s2s.ir import ops
from s2s.ir.nodes import Assign, For, Function, Stmt, While
from s2s.ir.types import BOOL, INT
from s2s.ir.walk import reads, rewrite_nests, targets

_ARITHMETIC = (ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.MIN, ops.MAX, ops.FLOORDIV)
_CHEAP = (*_ARITHMETIC, ops.EXTENT, ops.TRIPS, ops.EQ, ops.NE, ops.CAST)


def _is_cheap(statement: Assign) -> bool:
    return (statement.target.type is INT or statement.target.type is BOOL) and ops.is_op(statement.value, *_CHEAP)


def hoist_integers(function: Function) -> Function:
    def change(loop: Any) -> list[Stmt] | None:
        if not isinstance(loop, (For, While)):
            return None
        inside = {*targets(loop), *loop.assigned}
        moved, kept = [], []
        for statement in loop.body:
            if type(statement) is Assign and _is_cheap(statement) and inside.isdisjoint(reads(statement)):
                inside.remove(statement.target)
                moved.append(statement)
            else:
                kept.append(statement)
        return [*moved, replace(loop, body=tuple(kept))] if moved else None

    return function.with_body(rewrite_nests(function.body, change))
