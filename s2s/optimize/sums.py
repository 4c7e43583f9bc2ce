"""Adds up in a variable what would be added atomically, again and again, to one element.

for k in range(n):                    total = 0.0
    atomic d_w[0] += a[k]       =>    for k in range(n): total += a[k]
                                      if total != 0: atomic d_w[0] += total
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from numba import types

from s2s.ir import kernels, ops
from s2s.ir.builder import Builder, number
from s2s.ir.nodes import Apply, Function, If, Site, Stmt, Store, Var
from s2s.ir.types import FLOAT, is_float
from s2s.ir.walk import assignments, cells, reads, rename, rewrite, variables, walk
from s2s.optimize.barriers import is_pure, with_recipes
from s2s.optimize.kernels import effects_of


def only_added_to(function: Function) -> list[Store]:
    """The atomic sums into memory that nothing else touches, so that they may happen at any later time."""
    effects = effects_of(function)
    find = effects.aliases(function).find
    sums = [s for s in walk(function.body) if isinstance(s, Store) and s.add and s.atomic]
    others = set(walk(function.body)).difference(sums)
    touched = {find(var) for effect in map(effects.of, others) for var in (*effect.reads, *effect.writes)}
    return [store for store in sums if find(store.array) not in touched and is_float(store.array.type.dtype)]


def gather_sums(function: Function, widen: bool) -> Function:
    """With `widen`, a variable that may get millions of terms is a float64."""
    mutable, fixed, recipes = cells(function.body), set(function.params), dict[Var, Stmt]()
    for statement in walk(function.body):
        where = kernels.position_of(ops.applied(statement))
        of_thread = where is not None and where[0] in (kernels.THREAD, "grid", "laneid")
        if is_pure(statement, mutable) and fixed.issuperset(reads(statement)) and not of_thread:
            fixed.add(statement.target)  # type: ignore[union-attr]
            recipes[statement.target] = statement  # type: ignore[union-attr]
    stores = {s for s in only_added_to(function) if fixed.issuperset(variables((s.array, *s.index)))}
    start, end = Builder(), Builder()
    totals: dict[tuple[Any, ...], Var] = {}

    def total_for(store: Store) -> Var:
        place, dtype = (store.array, *store.index), store.array.type.dtype
        if place not in totals:
            kind = FLOAT if widen and dtype is types.float32 else dtype
            total = totals[place] = start.assign(Var(f"{store.array.name}_sum", kind), number(0, kind))
            end.at = Site(store.at.span, store.at.derived)
            with end.nested() as once:
                end.store(store.array, store.index, end.cast(total, dtype), add=True, atomic=True)
            body = with_recipes(once, recipes)
            body = list(rename(body, {var: var.fresh() for var in assignments(body)}))
            end.add(If(end.scalar(ops.NE, total, number(0, kind)), tuple(body), (), end.at))
        return totals[place]

    def change(store: Any) -> list[Stmt] | None:
        if store not in stores:
            return None
        b, total = Builder(store.at), total_for(store)
        b.assign(total, Apply(ops.ADD, (total, b.cast(store.value, total.type))))
        return b.statements

    body = rewrite(function.body, change)
    return replace(function, body=(*start.statements, *body, *end.statements))
