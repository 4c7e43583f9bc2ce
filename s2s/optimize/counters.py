"""Uses a loop's own counter in place of a narrow copy, which hides from every analysis how an index moves.

for i in range(int64(start), int64(stop)):          for i in range(int64(start), int64(stop)):
    p = int32(i)                            =>          y += x[i] * x[i + 1]
    y += x[p] * x[p + 1]
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from numba import types

from s2s.ir import ops
from s2s.ir.nodes import Apply, Assign, Const, For, Function, Stmt, Store, Var
from s2s.ir.types import INT
from s2s.ir.walk import definitions, rewrite, substitute, substitute_operands


def widen_counters(function: Function) -> Function:
    loops = {s.index: s for s in function.nested if isinstance(s, For)}
    casts: list[Any] = [s for s in function.nested if ops.is_op(ops.applied(s), ops.CAST) and s.value.args[0] in loops]  # type: ignore[union-attr]
    casts = [s for s in casts if isinstance(s.target.type, types.Integer) and s.target.type.bitwidth < INT.bitwidth]
    if not casts:
        return function
    defined = definitions(function.body)

    def fits(bound: Any, kind: types.Integer) -> bool:
        if isinstance(bound, Const):
            return bool(kind.minval <= bound.value <= kind.maxval)
        return ops.is_op(defined.get(bound), ops.CAST) and defined[bound].args[0].type is kind

    wide: dict[Var, Var] = {}
    for cast in casts:
        loop = loops[cast.value.args[0]]
        if cast.target in defined and fits(loop.start, cast.target.type) and fits(loop.stop, cast.target.type):
            wide[cast.target] = loop.index

    def change(statement: Any) -> list[Stmt] | None:
        applied = ops.applied(statement)
        if isinstance(statement, Store):
            index = tuple(substitute(atom, wide) for atom in statement.index)
            return [replace(statement, index=index)] if index != statement.index else None
        if applied is None or not (applied.op in (ops.LOAD, ops.CAST) or _is_wide_arithmetic(statement, applied, wide)):
            return None
        return [substitute_operands(statement, wide)]

    return function.with_body(rewrite(function.body, change)) if wide else function


def _is_wide_arithmetic(statement: Assign, applied: Apply, wide: dict[Var, Var]) -> bool:
    whole = statement.target.type is INT and all(arg in wide or arg.type is INT for arg in applied.args)
    return whole and applied.op in (ops.ADD, ops.SUB, ops.MUL)
