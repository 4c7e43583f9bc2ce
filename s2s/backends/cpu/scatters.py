"""Keeps what a loop adds to a shadow in registers, until an element has got all of it.

    for j in range(n):              for j in range(n):
        d[i] += a                       total += a
        d[j] += b             =>        d[j] += b + pending
        d[j + 1] += c                   pending = c
                                    d[i] += total; d[n] += pending

No iteration then touches another's element, so the loop can be vectorised.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from dataclasses import replace
from typing import Any

from s2s.analysis.effects import Effects
from s2s.analysis.integers import Integers
from s2s.analysis.interleaving import Interleaving, only_adds
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder, integer, number
from s2s.ir.nodes import For, Function, If, Stmt, Store, Var
from s2s.ir.types import INT
from s2s.ir.walk import assignments, rewrite, variables, walk

_WIDEST = 8
_MOVING = object()


def delay_scatters(function: Function, effects: Effects, stencils: bool) -> Function:
    """With `stencils`, for the elements that move with the counter; else for those that stay."""
    if not any(isinstance(s, Store) and s.add and s.at.derived for s in walk(function.body)):
        return function
    facts = Interleaving(function, effects)

    def change(loop: Any) -> list[Stmt] | None:
        groups = additions(loop, facts, stencils) if isinstance(loop, For) and loop.proceed is None else None
        return _delayed(loop, groups, assignments([loop]).keys()) if groups else None

    return replace(function, body=rewrite(function.body, change))


def additions(loop: For, facts: Interleaving, stencils: bool) -> list[dict[Store, int]]:
    """The additions to one element, or to neighbours in one row, that may wait. Each comes with its offset."""
    others = [s for s in walk(loop.body) if not (isinstance(s, Store) and s.add)]
    seen = {var for effect in map(facts.effects.of, others) for var in (*effect.reads, *effect.writes)}
    inside = assignments([loop]).keys()
    groups: dict[tuple[Any, ...], dict[Store, int]] = defaultdict(dict)
    shared = functools.cache(lambda: facts.shared(facts.footprint(loop)))

    def unseen(store: Store) -> bool:
        """Whether the loop reads only other rows of its array."""
        return any(only_adds(group) and any(access.statement is store for access in group) for group in shared())

    for store in loop.body:
        if isinstance(store, Store) and store.add and store.at.derived and store.array not in inside:
            moving = [atom for atom in variables(store.index) if atom in inside]
            offset = _offset(loop, moving, facts.integers) if moving else 0
            if offset is not None and (not any(facts.aliases.may_alias(store.array, v) for v in seen) or unseen(store)):
                groups[store.array, *(_MOVING if atom in moving else atom for atom in store.index)][store] = offset
    if not stencils:
        return [group for key, group in groups.items() if _MOVING not in key]
    return [group for group in groups.values() if 0 < max(group.values()) - min(group.values()) <= _WIDEST]


def _offset(loop: For, moving: list[Var], integers: Integers) -> int | None:
    """The constant `c`, where the one index that changes is `counter + c`."""
    simple = len(moving) == 1 and loop.step == ONE and not loop.backwards
    return integers.offset(moving[0], loop.index) if simple else None


def _delayed(loop: For, groups: list[dict[Store, int]], inside: Any) -> list[Stmt]:
    before, end, after = Builder(loop.at), Builder(), Builder()
    for group in groups:
        first = min(group, key=group.__getitem__)
        end.at = after.at = first.at
        kind, low, atomic = first.array.type.dtype, group[first], any(store.atomic for store in group)
        width = max(group.values()) - low
        cells = [before.assign(Var(f"{first.array.name}_pending", kind), number(0, kind)) for _ in range(width or 1)]
        sums: list[Any] = [*(end.assign(cell.fresh(), cell) for cell in cells), number(0, kind)]
        for store, offset in group.items():
            sums[offset - low] = end.scalar(ops.ADD, sums[offset - low], end.cast(store.value, kind))
        if width:
            end.store(first.array, first.index, sums.pop(0), add=True, atomic=atomic)
        for k, cell in enumerate(cells):
            end.assign(cell, sums[k])
            index = [after.scalar(ops.ADD, loop.stop, integer(low + k)) if i in inside else i for i in first.index]
            after.store(first.array, index, cell, add=True, atomic=atomic)
    kept = (statement for statement in loop.body if not any(statement in group for group in groups))
    before.add(replace(loop, body=(*kept, *end.statements)))
    ran = before.scalar(ops.LT, ZERO, before.apply(ops.TRIPS, (loop.start, loop.stop, loop.step), INT))
    before.add(If(ran, tuple(after.statements), (), loop.at))
    return before.statements
