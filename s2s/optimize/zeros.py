"""Decides which products of an adjoint and a partial need a guard, so that a zero adjoint adds zero.

A plain `*` will do where the partial has no singular point and the adjoint is *sure*: its value reaches the result
through operations that never hide an infinity or a NaN. If that product is NaN, so is the result.

    d_x = scale_regular(1.0 * a, cos(x))    =>    d_x = a * cos(x)
    d_x = scale_regular(d_y[i], cos(x))     =>    d_x = scale(d_y[i], cos(x))
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from s2s.ir import ops
from s2s.ir.nodes import Apply, Assign, Const, Function, Var
from s2s.ir.walk import reads, rewrite, targets, walk

_KEEPS = (ops.MUL, ops.NEG, ops.CAST, ops.CONJUGATE, ops.SCALE_REGULAR)


def lower_scales(function: Function, trusted: Collection[Var] = ()) -> Function:
    """`trusted` are the parameters, scalars or shadows, whose adjoints are taken to be sure."""
    unsure = {param for param in function.params if param not in trusted}
    users = defaultdict(list)

    def sure(atom: Any) -> bool:
        return atom.value != 0 if isinstance(atom, Const) else atom not in unsure

    def gives_sure(statement: Any) -> bool:
        if not isinstance(statement, Assign):
            return False
        value = statement.value
        if not isinstance(value, Apply):
            return sure(value)
        if value.op in (ops.ADD, ops.SUB):
            return any(map(sure, value.args))
        return (value.op in _KEEPS or value.op is ops.LOAD and value.args[0] in trusted) and sure(value.args[0])

    pending = list(walk(function.body))
    for statement in pending:
        for var in reads(statement):
            users[var].append(statement)
    pending.reverse()
    while pending:
        statement = pending.pop()
        for var in targets(statement):
            if var not in unsure and not gives_sure(statement):
                unsure.add(var)
                pending += users[var]

    def lower(statement: Any) -> list[Assign] | None:
        applied = ops.applied(statement)
        if applied is None or applied.op not in ops.SCALES:
            return None
        adjoint = applied.args[0]
        plain = isinstance(adjoint, Const) or (applied.op is not ops.SCALE and sure(adjoint))
        return [Assign(statement.target, Apply(ops.MUL if plain else ops.SCALE, applied.args), statement.at)]

    return replace(function, body=rewrite(function.body, lower))
