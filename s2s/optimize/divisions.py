"""Divides once for all the quotients that share a divisor, and once for a loop whose divisor is invariant.

    p = 1.0 / r; q = 0.5 / r    =>    p = 1.0 / r; q = 0.5 * p

A division of the user's is touched only where `fastmath` allows it.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from numba import types

from s2s.analysis.decisions import Decisions
from s2s.ir import ops
from s2s.ir.builder import Builder, number
from s2s.ir.nodes import Apply, Assign, Block, Const, For, Function, Stmt, Var, While
from s2s.ir.walk import assignments, blocks, rewrite, walk


def share_reciprocals(function: Function, decisions: Decisions) -> Function:
    """Leaves equal reciprocals for the simplifier to merge, and invariant ones for LLVM to hoist."""
    quotients = (s.value for s in walk(function.body) if isinstance(s, Assign) and ops.is_op(s.value, ops.DIV))
    inverted = {value.args[1] for value in quotients if ops.is_literal(value.args[0], 1)}
    chosen: set[Stmt] = set()

    def choose(block: Block, changing: Collection[Var] | None) -> None:
        for s in block:
            for inner in blocks(s):
                choose(inner, assignments([s]) if isinstance(s, (For, While)) else changing)
            if isinstance(s, Assign) and ops.is_op(s.value, ops.DIV) and (s.at.loose or "arcp" in s.at.fastmath):
                above, below = s.value.args
                if isinstance(below, Const):
                    gains = 1e-30 < abs(below.value) < 1e30
                else:
                    gains = below in inverted or (changing is not None and below not in changing)
                real = isinstance(below.type, types.Float) and below.type is s.target.type
                if gains and real and not ops.is_literal(above, 1) and not decisions.compared(s):
                    chosen.add(s)

    def change(statement: Any) -> list[Stmt] | None:
        if statement not in chosen:
            return None
        b, (above, below) = Builder(statement.at), statement.value.args
        b.assign(statement.target, Apply(ops.MUL, (above, b.scalar(ops.DIV, number(1, below.type), below))))
        return b.statements

    choose(function.body, None)
    return replace(function, body=rewrite(function.body, change)) if chosen else function
