"""Two passes for a sweep that carries the columns of a Jacobian.

A unit tangent is known while compiling, so most terms vanish:

    d0_y = d0_p[0] * x + d0_p[1]    =>    d0_y = x

The tangents of one result go in the rows of one array, which is then the Jacobian, with no copy:

    d0_y = empty(n); d1_y = empty(n)    =>    rows = empty((2, n)); d0_y = rows[0]; d1_y = rows[1]
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from s2s.ir import ops
from s2s.ir.builder import Builder, integer, number
from s2s.ir.nodes import Apply, Assign, Const, Function, Stmt, Var
from s2s.ir.types import NONE, array_type, is_float
from s2s.ir.walk import assignments, map_operands, rewrite, substitute


def with_known_tangents(function: Function, known: Mapping[Var, Any]) -> Function:
    """`known` holds the values of some parameters, none of which the function writes."""
    counts = assignments(function.body)
    constants = {var: number(value, var.type) for var, value in known.items() if is_float(var.type)}

    def fold(applied: Apply, derived: bool) -> Any:
        args: Any = applied.args
        if applied.op is ops.LOAD and args[0] in known and all(isinstance(index, Const) for index in args[1:]):
            array, index = known[args[0]], tuple(int(index.value) for index in args[1:])
            return array[index] if all(-n <= k < n for k, n in zip(index, np.shape(array), strict=True)) else None
        zero = [ops.is_literal(arg, 0) for arg in args]
        if derived and (applied.op in (ops.MUL, ops.PRODUCT, ops.NEG, ops.CAST) and zero[0]):
            return 0
        return 0 if derived and applied.op in (ops.ADD, ops.SUB) and all(zero) else None

    def change(statement: Any) -> list[Stmt]:
        statement = map_operands(statement, lambda expr: substitute(expr, constants))
        applied = ops.applied(statement)
        if applied and isinstance(statement, Assign) and is_float(statement.target.type):
            if counts[statement.target] == 1 and (value := fold(applied, statement.at.derived)) is not None:
                constants[statement.target] = number(value, statement.target.type)
                return [replace(statement, value=constants[statement.target])]
        return [statement]

    return replace(function, body=rewrite(function.body, change))


def stacked(function: Function, arrays: Sequence[Any]) -> Function | None:
    """The function with one more result, whose rows are these arrays. None unless they are allocated alike."""
    counts = assignments(function.body)
    made = [s for s in function.body if isinstance(s, Assign) and s.target in arrays and counts[s.target] == 1]
    if len(made) != len(arrays) or not all(ops.is_op(statement.value, ops.EMPTY, ops.ZEROS) for statement in made):
        return None
    kind, operands = made[0].target.type, made[0].value.args
    if any(statement.value.args != operands for statement in made) or kind.layout != "C" or not kind.ndim:
        return None
    b, shape = Builder(made[0].at), (integer(len(arrays)), *operands[1:])
    rows = b.allocate(ops.EMPTY, array_type(kind.dtype, kind.ndim + 1), shape, "rows")
    for statement in made:
        b.assign(statement.target, Apply(ops.view(("i",)), (rows, integer(arrays.index(statement.target)))))
        if statement.value.op is ops.ZEROS:
            b.apply(ops.CLEAR, (statement.target,), NONE)
    body = [new for s in function.body for new in (b.statements if s is made[0] else () if s in made else (s,))]
    return replace(function, body=tuple(body), results=(*function.results, rows))
