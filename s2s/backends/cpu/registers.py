"""Keeps an element that the user's loop only adds to in a register, where it is a sum like any other.

for j in range(n):                  total = y[i]
    y[i] += a[i, j]         =>      for j in range(n): total += a[i, j]
                                    y[i] = total

`scatters` does the like for shadows.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from s2s.analysis.aliases import references
from s2s.analysis.effects import Effects
from s2s.analysis.integers import Integers
from s2s.ir import ops
from s2s.ir.builder import ZERO, Builder
from s2s.ir.nodes import For, Function, If, Raise, Stmt, Store, Var
from s2s.ir.types import is_float
from s2s.ir.walk import rewrite, rewrite_nests


def sum_in_registers(function: Function, effects: Effects) -> Function:
    """The result must be put in normal form."""
    if function.boundscheck or not any(_sums(s) for s in function.nested if isinstance(s, For)):
        return function
    integers, aliases = Integers(function.body), effects.aliases(function)

    def is_alone(store: Store, loop: For) -> bool:
        def misses(other: Stmt) -> bool:
            if isinstance(other, Store) and other.array is store.array and store.array.type.layout != "A":
                same = other.index == store.index and _is_plain(other)
                return same or any(map(integers.differ, other.index, store.index))
            effect = effects.of(other)
            return not any(aliases.may_alias(store.array, var) for var in (*effect.reads, *effect.writes))

        seen = any(aliases.may_alias(store.array, param) for param in references(function.params))
        if seen and any(effects.of(other).raises for other in loop.nested):  # the caller may catch that
            return False
        return all(misses(other) for other in loop.nested if other is not store)

    def change(loop: Any) -> list[Stmt] | None:
        stores = [store for store in _sums(loop) if is_alone(store, loop)] if isinstance(loop, For) else []
        return _in_registers(loop, stores) if stores else None

    return function.with_body(rewrite_nests(function.body, change))


def _is_plain(store: Store) -> bool:
    dtype = store.array.type.dtype
    return store.add and not (store.atomic or store.at.derived) and is_float(dtype) and store.value.type is dtype


def _sums(loop: For) -> list[Store]:
    """The additions that every iteration makes to one element. A check of the user's may be what makes it valid."""
    found: list[Store] = []
    for s in loop.body if not loop.parallel else ():
        if isinstance(s, Store) and _is_plain(s) and {loop.index, *loop.assigned}.isdisjoint((s.array, *s.index)):
            found.append(s)
        elif any(isinstance(inner, Raise) for inner in (s, *getattr(s, "nested", ()))):
            break
    return found


def _in_registers(loop: For, stores: list[Store]) -> list[Stmt]:
    b, places = Builder(loop.at), {(store.array, store.index): store for store in stores}
    cells = {(array, index): Var(f"{array.name}_sum", array.type.dtype) for array, index in places}

    def added(s: Any) -> list[Stmt] | None:
        if not (isinstance(s, Store) and (cell := cells.get((s.array, s.index)))):
            return None
        inner = Builder(s.at)
        inner.assign(cell, inner.scalar(ops.ADD, cell, s.value))
        return inner.statements

    with b.nested() as body:
        for (array, index), cell in cells.items():
            b.assign(cell, b.load(array, index))
        b.add(replace(loop, body=rewrite(loop.body, added)))
        body += (replace(store, value=cells[place], add=False) for place, store in places.items())
    b.add(If(b.scalar(ops.LT, ZERO, b.trips(loop)), tuple(body), (), loop.at))
    return b.statements
