"""Drops the atomics of a kernel where the thread owns the element.

d = take(d_x[i])                    d = d_x[i]
atomic d_x[i] += d * p      =>      d_x[i] = 0; d_x[i] += d * p
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from s2s.ir import ops
from s2s.ir.builder import Builder, number
from s2s.ir.nodes import Apply, Block, Stmt, Store, Var
from s2s.ir.walk import rewrite


def without_atomics(block: Block, arrays: Collection[Var]) -> Block:
    def change(statement: Any) -> list[Stmt] | None:
        if isinstance(statement, Store) and statement.array in arrays:
            return [replace(statement, atomic=False)]
        if not ops.is_op(ops.applied(statement), ops.TAKE) or statement.value.args[0] not in arrays:
            return None
        b, (array, *index) = Builder(statement.at), statement.value.args
        b.assign(statement.target, Apply(ops.LOAD, (array, *index)))
        b.store(array, index, number(0, statement.target.type))
        return b.statements

    return rewrite(block, change)
