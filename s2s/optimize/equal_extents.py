"""Presumes that no axis is stretched by broadcasting, unless its extent is the constant 1.

    n = common_extent(a.size, b.size)                       check_extent(a.size, b.size); check_extent(b.size, a.size)
    for i in range(n):                              =>      for i in range(a.size):
        y[i] = a[i * (a.size == n)] + b[...]                    y[i] = a[i] + b[i]

Loops then have plain indices and equal bounds, so they fuse. Where the presumption is false a check raises, perhaps
earlier than the program would have, and the caller must run the general form.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from s2s.ir import ops
from s2s.ir.builder import ONE, TRUE, Builder
from s2s.ir.nodes import Assign, Const, Function, Stmt, Var
from s2s.ir.types import INT, NONE
from s2s.ir.walk import assignments, rewrite, substitute, substitute_operands


def is_broadcast(statement: Stmt) -> bool:
    return ops.is_op(ops.applied(statement), ops.COMMON_EXTENT, ops.CHECK_EXTENT)


def presume_equal_extents(function: Function) -> Function:
    """The result needs simplifying, unless it is the same function."""
    broadcasts: list[Any] = list(filter(is_broadcast, function.nested))
    if not broadcasts:
        return function
    counts = assignments(function.body)
    values = [s.target for s in function.nested if isinstance(s, Assign) and counts[s.target] == 1]
    order = {var: k for k, var in enumerate([*(p for p in function.params if p not in counts), *values])}
    same: dict[Var, Any] = {}  # for an extent, an equal one that is known before it
    checks: dict[Var, list[Any]] = defaultdict(list)
    settled: set[Stmt] = set()

    def first(atom: Any) -> Any:
        return first(same[atom]) if atom in same else atom

    for statement in broadcasts:
        sides = list(map(first, statement.value.args))
        if ONE in sides or not all(side.type is INT and (side in order or isinstance(side, Const)) for side in sides):
            continue
        early, late = sorted(sides, key=lambda side: order.get(side, -1))
        if early != late and isinstance(late, Const):
            continue
        if early != late:
            same[late] = early
            checks[late].append(early)
        if statement.value.op is ops.COMMON_EXTENT:
            same[statement.target] = early
        settled.add(statement)
    if not settled:
        return function
    mapping = {var: first(var) for var in same}

    def checked(var: Var, at: Any) -> list[Stmt]:
        b = Builder(at)
        for other in map(first, checks.get(var, ())):
            b.apply(ops.CHECK_EXTENT, (var, other), NONE)
            b.apply(ops.CHECK_EXTENT, (other, var), NONE)
        return b.statements

    def change(statement: Any) -> list[Stmt]:
        if statement in settled:
            return []
        statement = substitute_operands(statement, mapping)
        if not isinstance(statement, Assign):
            return [statement]
        value = statement.value
        if ops.is_op(value, ops.EQ) and value.args[0] == value.args[1] and value.args[0].type is INT:
            return [Assign(statement.target, TRUE, statement.at)]
        return [statement, *checked(statement.target, statement.at)]

    start = [check for param in function.params for check in checked(param, function.at)]
    results = tuple(substitute(result, mapping) for result in function.results)
    return replace(function, body=(*start, *rewrite(function.body, change)), results=results)
