"""Divides once for all the quotients of derivative code that have one divisor.

p = 1.0 / r; q = 0.5 / r    =>    p = 1.0 / r; q = 0.5 * p
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from numba import types

from s2s.analysis.decisions import Decisions
from s2s.ir import ops
from s2s.ir.builder import Builder, number
from s2s.ir.nodes import Apply, Assign, Const, Function, Stmt
from s2s.ir.walk import rewrite, walk


def share_reciprocals(function: Function, decisions: Decisions) -> Function:
    """Leaves equal reciprocals for the simplifier to merge."""
    quotients = [
        s for s in walk(function.body) if isinstance(s, Assign) and ops.is_op(s.value, ops.DIV) and s.at.derived
    ]
    inverted = {s.value.args[1] for s in quotients if ops.is_literal(s.value.args[0], 1)}
    chosen = {
        s
        for s in quotients
        if isinstance(s.target.type, types.Float)
        and s.value.args[1].type is s.target.type
        and (s.value.args[1] in inverted or _is_ordinary(s.value.args[1]))
        and not ops.is_literal(s.value.args[0], 1)
        and not decisions.compared(s)
    }

    def change(statement: Any) -> list[Stmt] | None:
        if statement not in chosen:
            return None
        b, (above, below) = Builder(statement.at), statement.value.args
        b.assign(statement.target, Apply(ops.MUL, (above, b.scalar(ops.DIV, number(1, below.type), below))))
        return b.statements

    return replace(function, body=rewrite(function.body, change)) if chosen else function


def _is_ordinary(divisor: Any) -> bool:
    return isinstance(divisor, Const) and 1e-30 < abs(divisor.value) < 1e30
