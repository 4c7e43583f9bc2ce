"""Removes the variables of a kernel that name now one array and now another, since no saved array could hold them.

src, dst = dst, src     =>      which_src, which_dst = which_dst, which_src
y = src[i]                      y = a[i] if which_src == 0 else b[i]
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from s2s.errors import Error
from s2s.ir import ops
from s2s.ir.builder import ZERO, Builder, integer
from s2s.ir.nodes import Apply, Assign, Function, If, Stmt, Var
from s2s.ir.types import INT, is_reference
from s2s.ir.walk import assignments, cells, free_variables, map_operands, reads, rename, rewrite, substitute, walk
from s2s.optimize.barriers import is_pure, with_recipes


def select_buffers(function: Function) -> Function:
    mutable = cells(function.body)
    copies = [s for s in walk(function.body) if isinstance(s, Assign) and is_reference(s.target.type)]
    moving = {s.target for s in copies if s.target in mutable or ops.is_op(s.value, ops.PICK_VIEW)}
    if not moving:
        return function
    while more := {s.target for s in copies if not moving.isdisjoint(_sources(s))} - moving:
        moving |= more
    candidates: dict[Var, dict[Var, None]] = defaultdict(dict)
    unassigned = {s.target for s in copies if ops.is_op(s.value, ops.UNDEFINED)}
    for statement in [s for s in copies if s.target in moving] * len(moving):
        for source in _sources(statement):
            if source not in unassigned:
                candidates[statement.target].update(candidates[source] if source in moving else {source: None})
    numbers = {array: integer(k) for k, array in enumerate(dict.fromkeys(a for c in candidates.values() for a in c))}
    which = {var: Var(f"which_{var.name}", INT) for var in moving}
    recipes = {s.target: s for s in walk(function.body) if is_pure(s, mutable) and moving.isdisjoint(reads(s))}  # type: ignore[union-attr]
    settled: set[Var] = set(function.params)
    place: dict[Stmt, set[Var]] = {}
    for outer in function.body:
        place.update(dict.fromkeys(walk([outer]), set(settled)))
        settled.update([outer.target] if isinstance(outer, Assign) else ())
    outermost = {s.at: known for s, known in place.items()}

    def selector(array: Any) -> Any:
        return which.get(array) or numbers.get(array, ZERO)

    def change(statement: Any) -> list[Stmt] | None:
        if isinstance(statement, Assign) and statement.target in moving:
            picks = ops.is_op(statement.value, ops.PICK_VIEW)
            chosen = tuple(map(selector, _sources(statement)))
            value = Apply(ops.PICK, (statement.value.args[0], *chosen)) if picks else chosen[0]
            return [Assign(which[statement.target], value, statement.at)]
        var = next((var for var in reads(statement) if var in moving), None)
        if var is None:
            return None
        b, known, branches = Builder(statement.at), outermost[statement.at], list[Stmt]()
        for array in candidates[var]:
            own = map_operands(statement, lambda expr, array=array: substitute(expr, {var: array}))  # type: ignore[misc]
            probe = with_recipes([Assign(var, array, b.at)], {v: s for v, s in recipes.items() if v not in known})
            fresh = {remade: remade.fresh() for remade in assignments(probe[:-1])}
            body = list(rename([*probe[:-1], *(change(own) or [own])], fresh))
            if not known.issuperset(free_variables(probe)) or is_reference(getattr(statement, "target", ZERO).type):
                raise Error(
                    f"`{var.name}` names now one array and now another, in a way that a kernel's adjoint cannot follow",
                    "Keep both in one array with an extra axis, and switch an integer index.",
                    statement.at.span,
                )
            test = b.scalar(ops.EQ, which[var], numbers[array])
            branches = [If(test, tuple(body), tuple(branches), b.at)] if branches else body
        return [*b.statements, *branches]

    return replace(function, body=rewrite(function.body, change))


def _sources(copy: Assign) -> tuple[Any, ...]:
    if not isinstance(copy.value, Apply):
        return (copy.value,)
    return {ops.CONVERT: copy.value.args[:1], ops.PICK_VIEW: copy.value.args[1:]}.get(copy.value.op, ())
