"""Adds up in a variable what would be added atomically, again and again, to one element.

for k in range(n):                    total = 0.0
    atomic d_w[0] += a[k]       =>    for k in range(n): total += a[k]
                                      if total != 0: atomic d_w[0] += total
"""

from __future__ import annotations

import operator
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from numba import types

from s2s.analysis.effects import Effects
from s2s.ir import kernels, ops
from s2s.ir.builder import TRUE, Builder, number
from s2s.ir.nodes import Apply, Atom, Block, For, Function, If, Program, Site, Stmt, Store, Symbol, Var
from s2s.ir.types import BOOL, FLOAT, is_float
from s2s.ir.walk import assignments, cells, reads, rename, rewrite, variables, walk
from s2s.optimize.barriers import is_pure, with_recipes
from s2s.optimize.contraction import contract_arrays
from s2s.optimize.kernels import effects_of
from s2s.optimize.simplify import simplify_function


def only_added_to(function: Function, block: Block | None = None, effects: Effects | None = None) -> list[Store]:
    """The atomic sums into memory that nothing else in the block touches, so that they may happen after it."""
    effects, statements = effects or effects_of(function), list(walk(function.body if block is None else block))
    find = effects.aliases(function).find
    sums = [s for s in statements if isinstance(s, Store) and s.add and s.atomic]
    others = set(statements).difference(sums)
    touched = {find(var) for effect in map(effects.of, others) for var in (*effect.reads, *effect.writes)}
    return [store for store in sums if find(store.array) not in touched and is_float(store.array.type.dtype)]


def gather_sums(function: Function, widen: bool) -> Function:
    """Over a whole kernel. With `widen`, a variable that may get millions of terms is a float64."""
    mutable, fixed, recipes = cells(function.body), set(function.params), dict[Var, Stmt]()
    for statement in walk(function.body):
        where = kernels.position_of(ops.applied(statement))
        of_thread = where is not None and where[0] in (kernels.THREAD, "grid", "laneid")
        if is_pure(statement, mutable) and fixed.issuperset(reads(statement)) and not of_thread:
            fixed.add(statement.target)  # type: ignore[union-attr]
            recipes[statement.target] = statement  # type: ignore[union-attr]
    stores = {s for s in only_added_to(function) if fixed.issuperset(variables((s.array, *s.index)))}
    return replace(function, body=_gathered(function.body, stores, recipes, widen, even_zero=False))


def gather_launched_sums(program: Program) -> dict[Symbol, Function]:
    """Over each launch that is part of a primal, whose sum then becomes a reduction as in any `prange`."""
    effects = Effects(program) if any(_users_atomics(function.body) for function in program.values()) else None
    return {symbol: _over_loops(function, effects) if effects else function for symbol, function in program.items()}


def _users_atomics(block: Block) -> set[Store]:
    return {s for s in walk(block) if isinstance(s, Store) and s.atomic and not s.at.derived}


def _over_loops(function: Function, effects: Effects) -> Function:
    gathered: list[Store] = []

    def change(loop: Any) -> Block | None:
        if not (isinstance(loop, For) and loop.parallel):
            return None
        sums, inside = (
            _users_atomics(loop.body).intersection(only_added_to(function, loop.body, effects)),
            assignments([loop]),
        )
        stores = {store for store in sums if inside.keys().isdisjoint(variables((store.array, *store.index)))}
        gathered.extend(stores)
        return _gathered((loop,), stores, {}, widen=True, even_zero=True)

    changed = replace(function, body=rewrite(function.body, change))
    return contract_arrays(simplify_function(changed, effects)) if gathered else function


def _gathered(
    block: Block, stores: Collection[Store], recipes: Mapping[Var, Stmt], widen: bool, even_zero: bool
) -> Block:
    """A sum that no thread adds to may have no valid index. A primal needs `even_zero`, for the derivative."""
    start, end = Builder(), Builder()
    totals: dict[tuple[Any, ...], Var] = {}

    def total_for(store: Store) -> Var:
        place, dtype = (store.array, *store.index), store.array.type.dtype
        if place not in totals:
            kind = FLOAT if widen and dtype is types.float32 else dtype
            total = totals[place] = start.assign(Var(f"{store.array.name}_sum", kind), number(0, kind))
            end.at = Site(store.at.span, store.at.derived)
            with end.nested() as once:
                end.store(store.array, store.index, end.cast(total, dtype), add=True, atomic=not even_zero)
            body = with_recipes(once, recipes)
            body = list(rename(body, {var: var.fresh() for var in assignments(body)}))
            test = end.scalar(ops.NE, total, number(0, kind))
            test = end.apply(ops.SELECT, (_exists(end, store), TRUE, test), BOOL) if even_zero else test
            end.add(If(test, tuple(body), (), end.at))
        return totals[place]

    def change(store: Any) -> list[Stmt] | None:
        if store not in stores:
            return None
        b, total = Builder(store.at), total_for(store)
        b.assign(total, Apply(ops.ADD, (total, b.cast(store.value, total.type))))
        return b.statements

    body = rewrite(block, change)
    return (*start.statements, *body, *end.statements)


def _exists(b: Builder, store: Store) -> Atom:
    """Whether the element is within its array."""
    holds: Atom = TRUE
    for index, extent in zip(store.index, b.shape(store.array), strict=True):
        for test in (
            b.scalar(ops.LT, index, extent),
            b.scalar(ops.pure(operator.ge), index, b.scalar(ops.NEG, extent)),
        ):
            holds = b.scalar(ops.pure(operator.and_), holds, test)
    return holds
