"""Allocates an array once for a loop, where each iteration makes one of the same shape and lets go of it.

for i in range(n):              work = np.empty(m)
    work = np.zeros(m)    =>    for i in range(n):
                                    clear(work)
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from s2s.analysis.effects import Effects
from s2s.analysis.integers import Integers
from s2s.ir import ops
from s2s.ir.builder import Builder
from s2s.ir.nodes import Apply, For, Function, Stmt, While
from s2s.ir.types import NONE, is_array
from s2s.ir.walk import assignments, reads, rewrite


def reuse_buffers(function: Function, effects: Effects) -> Function:
    aliases, integers = effects.aliases(function), Integers(function.body)

    def change(loop: Any) -> list[Stmt] | None:
        if not isinstance(loop, (For, While)):
            return None
        inside = assignments([loop]).keys()
        outer, body = Builder(), Builder()
        for statement in loop.body:
            applied = ops.applied(statement)
            if applied and applied.op in (ops.EMPTY, ops.ZEROS) and inside.isdisjoint(reads(statement)):
                array, shape = statement.target, applied.args[1:]  # type: ignore[union-attr]
                names = aliases.members[aliases.find(array)]
                if all(is_array(var.type) and var in inside for var in names) and all(
                    map(integers.never_negative, shape)
                ):
                    outer.at = body.at = statement.at
                    outer.assign(array, Apply(ops.EMPTY, applied.args))
                    if applied.op is ops.ZEROS:
                        body.apply(ops.CLEAR, (array,), NONE)
                    continue
            body.add(statement)
        return [*outer.statements, replace(loop, body=tuple(body.statements))]

    return replace(function, body=rewrite(function.body, change))
