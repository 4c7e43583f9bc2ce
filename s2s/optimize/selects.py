"""Turns a branch that only chooses an integer or a truth value into a select, which can be recomputed.

if i > 0:                       t1 = i < n
    t1 = i < n; c = t1    =>    c = select(i > 0, t1, False)
else:
    c = False
"""

from __future__ import annotations

from typing import Any

from s2s.ir import ops
from s2s.ir.nodes import Apply, Assign, Form, Function, If, Stmt
from s2s.ir.types import BOOL, INT, is_float, is_number
from s2s.ir.walk import cells, rewrite_nests

_MOST_STATEMENTS = 8
_MOST_FOR_A_TEST = 24  # where they are only comparisons and the like, as in `i == 0 or j == 0 or i == n - 1`


def make_selects(function: Function) -> Function:
    mutable = cells(function.body)

    def harmless(statement: Stmt) -> bool:
        if not isinstance(statement, Assign) or not is_number(statement.target.type):
            return False
        applied = ops.applied(statement)
        if applied is None:
            return not is_float(statement.target.type) or statement.target not in mutable
        op = applied.op
        cheap = op.form is Form.CALL and getattr(op.target, "__module__", "") in ("_operator", "builtins")
        return op in (ops.SELECT, ops.EXTENT, ops.CAST) or (cheap and op == ops.pure(op.target))

    def change(node: Any) -> list[Stmt] | None:
        if not isinstance(node, If):
            return None
        inside = (*node.then, *node.orelse)
        if len(inside) > _MOST_FOR_A_TEST or not all(map(harmless, inside)):
            return None
        if len(inside) > _MOST_STATEMENTS and not all(map(_is_logic, inside)):
            return None
        then, orelse = ({s.target: s.value for s in side if s.target in mutable} for side in (node.then, node.orelse))  # type: ignore[union-attr]
        if then.keys() != orelse.keys() or any(
            isinstance(value, Apply) for value in (*then.values(), *orelse.values())
        ):
            return None
        choices = [Assign(cell, Apply(ops.SELECT, (node.test, then[cell], orelse[cell])), node.at) for cell in then]
        mutable.difference_update(then)
        return [*(statement for statement in inside if statement.target not in then), *choices]  # type: ignore[union-attr]

    return function.with_body(rewrite_nests(function.body, change))


def _is_logic(statement: Any) -> bool:
    applied = ops.applied(statement)
    whole = statement.target.type is INT and (applied is None or applied.op in (ops.ADD, ops.SUB, ops.EXTENT))
    return whole or statement.target.type is BOOL
