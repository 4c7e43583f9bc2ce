"""Fuses the products and sums that go on to decide something, since a GPU's compiler would do so as it likes.

    i = int(c + u * s)    =>    i = int(fma(u, s, c))

Left free, it may fuse in the forward kernel and not in the reverse one, and the two would then take different paths.
"""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

from numba import types

from s2s.analysis.decisions import Decisions
from s2s.ir import kernels, ops
from s2s.ir.builder import Builder
from s2s.ir.nodes import Apply, Function, Stmt, Symbol
from s2s.ir.walk import definitions, rewrite


def fuse_deciding_sums(function: Function) -> Function:
    decisions, defined = Decisions({Symbol("kernel"): function}), definitions(function.body)

    def factors(atom: Any) -> Any:
        value: Any = defined.get(atom)
        squares = ops.is_op(value, ops.pure(operator.pow)) and ops.is_literal(value.args[1], 2)
        return value.args[:1] * 2 if squares else value.args if ops.is_op(value, ops.MUL) else None

    def change(statement: Any) -> list[Stmt] | None:
        applied: Any = ops.applied(statement)
        if not ops.is_op(applied, ops.ADD, ops.SUB) or not isinstance(kind := statement.target.type, types.Float):
            return None
        side = next((k for k, arg in enumerate(applied.args) if arg.type is kind and factors(arg)), None)
        if side is None or not decisions.compared(statement):
            return None
        b = Builder(statement.at)
        operands = [b.cast(atom, kind) for atom in (*factors(applied.args[side]), applied.args[1 - side])]
        if applied.op == ops.SUB:
            operands[0 if side else 2] = b.scalar(ops.NEG, operands[0 if side else 2])
        b.assign(statement.target, Apply(kernels.FMA, tuple(operands)))
        return b.statements

    return replace(function, body=rewrite(function.body, change))
