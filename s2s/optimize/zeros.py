"""Decides which products of an adjoint and a partial need a guard, so that a zero adjoint adds zero.

A plain `*` will do where the partial has no singular point and the adjoint is *sure*: its value reaches the result
through operations that never hide an infinity or a NaN. If that product is NaN, so is the result.

    d_x = scale_regular(1.0 * a, cos(x))    =>    d_x = a * cos(x)
    d_x = scale_regular(d_y[i], cos(x))     =>    d_x = scale(d_y[i], cos(x))

An adjoint that is not zero is as good as sure, so one test can serve a whole chain of regular products:

    t = scale_regular(d, a); d_x = scale_regular(t, b)    =>    d_x = guarded(d, d * a * b)
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from numba import types

from s2s.ir import ops
from s2s.ir.builder import Builder
from s2s.ir.nodes import Apply, Assign, Const, Function, Stmt, Var
from s2s.ir.walk import cells, reads, rewrite, targets, walk
from s2s.optimize.factors import gather_factors

_KEEPS = (ops.MUL, ops.NEG, ops.CAST, ops.CONJUGATE, ops.SCALE_REGULAR)


def lower_scales(function: Function, trusted: Collection[Var] = (), chains: bool = False) -> Function:
    """`trusted` are the parameters, scalars or shadows, whose adjoints are taken to be sure."""
    return _place_guards(gather_factors(_multiply_sure(function, trusted)), chains)


def _multiply_sure(function: Function, trusted: Collection[Var]) -> Function:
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

    def lower(statement: Any) -> list[Stmt] | None:
        applied = ops.applied(statement)
        if applied is None or applied.op not in ops.SCALES:
            return None
        plain = isinstance(applied.args[0], Const) or (applied.op is not ops.SCALE and sure(applied.args[0]))
        return [replace(statement, value=Apply(ops.MUL, applied.args))] if plain else None

    return replace(function, body=rewrite(function.body, lower))


def _place_guards(function: Function, chains: bool) -> Function:
    unguarded: dict[Any, tuple[Any, Any]] = {}  # for a link of a chain: the adjoint at its start, and its plain value
    mutable = cells(function.body)

    def lower(statement: Any) -> list[Stmt] | None:
        applied = ops.applied(statement)
        if applied is None or applied.op not in (*ops.SCALES, ops.MUL, ops.NEG, ops.ADD, ops.SUB):
            return None
        b, op, adjoint, target = Builder(statement.at), applied.op, applied.args[0], statement.target
        if op == ops.MUL and isinstance(adjoint, Const):
            applied, adjoint = Apply(op, applied.args[::-1]), applied.args[1]
        links = applied.args if op in (ops.ADD, ops.SUB) else applied.args[:1]
        starts = {unguarded[link][0] if link in unguarded else link for link in links}
        continues = len(starts) == 1 and all(link in unguarded for link in links)
        real = chains and isinstance(target.type, types.Float) and adjoint.type is target.type and target not in mutable
        if real and op is not ops.SCALE and (continues or op is ops.SCALE_REGULAR):
            start, operands = starts.pop(), [unguarded[link][1] if link in unguarded else link for link in links]
            plain = b.apply(ops.MUL if op in ops.SCALES else op, (*operands, *applied.args[len(links) :]), target.type)
            if op is not ops.SCALE_FADING:
                unguarded[target] = start, plain
            if continues and op not in (ops.MUL, ops.NEG):
                b.assign(target, Apply(ops.GUARDED, (start, plain)))
                return b.statements
        return [
            *b.statements,
            replace(statement, value=Apply(ops.SCALE, applied.args)) if op in ops.SCALES else statement,
        ]

    return replace(function, body=rewrite(function.body, lower))
