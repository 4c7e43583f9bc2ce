"""Takes an array off its shelf once before a loop that puts nothing on that shelf, not in every iteration.

for i in range(n):                      v = fetch(items, 0)
    total += fetch(items, 0)[i]    =>   for i in range(n):
                                            total += v[i]
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from s2s.analysis.effects import Effects
from s2s.ir import ops
from s2s.ir.builder import ZERO
from s2s.ir.nodes import Apply, Assign, For, Function, Stmt, While
from s2s.ir.types import Shelf
from s2s.ir.walk import assignments, rewrite


def _is_fetch(statement: Stmt) -> bool:
    value = statement.value if type(statement) is Assign else None
    return type(value) is Apply and value.op is ops.FETCH and value.args[1] == ZERO


def hoist_fetches(function: Function, effects: Effects) -> Function:
    if not any(map(_is_fetch, function.nested)):
        return function
    find = effects.aliases(function).find

    def change(loop: Any) -> list[Stmt] | None:
        if not isinstance(loop, (For, While)):
            return None
        inside = assignments([loop])
        changed = {find(var) for var in effects.written(loop.body) if isinstance(var.type, Shelf)}
        moved: list[Stmt] = []

        def take(statement: Any) -> list[Stmt] | None:
            if not _is_fetch(statement) or (shelf := statement.value.args[0]) in inside or find(shelf) in changed:
                return None
            same = next((s.target for s in moved if s.value == statement.value), None)  # type: ignore[union-attr]
            if same is not None:
                return [Assign(statement.target, same, statement.at)]
            moved.append(statement)
            return []

        body = rewrite(loop.body, take)
        return [*moved, replace(loop, body=body)]

    return replace(function, body=rewrite(function.body, change))
