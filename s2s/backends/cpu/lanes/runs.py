"""Finds accesses to neighbouring elements, where the lanes themselves lie apart, so that they move together.

x = p[i, 0]
y = p[i, 1]     =>      x, y = gather_run(active, p, 2, i, 0)

Loads take place at the first of them, and stores at the last.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from numba import types

from s2s.analysis.interleaving import Interleaving
from s2s.backends.cpu.lanes.variation import Variation, access, notices
from s2s.ir.nodes import Block, Nest, Stmt, Store
from s2s.ir.types import INT, size_in_bytes
from s2s.runtime.vector_runs import RUN_BYTES


@dataclass(frozen=True)
class Run:
    members: tuple[Any, ...]  # by their elements, from the lowest
    at: Stmt  # the one in whose place they all run


def runs(found: Variation, facts: Interleaving) -> dict[Stmt, Run]:
    """For each access that belongs to one."""
    tiled = {statement for own in found.strips.values() for statement in own}
    blocks = (found.loop.body, *(block for s in found.loop.nested if isinstance(s, Nest) for block in s.blocks))
    groups = (group for block in blocks for group in _groups(block, tiled, found, facts))
    return {member: run for group in groups for run in _cut(group) for member in run.members}


def _groups(block: Block, tiled: set[Stmt], found: Variation, facts: Interleaving) -> Iterator[dict[int, Stmt]]:
    """The accesses of one kind along one row, by their offsets, with nothing between them that could tell."""
    pending: dict[Hashable, dict[int, Stmt]] = {}
    for statement in block:
        key, offset = (None, 0) if statement in tiled else _place(statement, found, facts)
        for other, group in list(pending.items()):
            if offset in group if other == key else _disturbs(statement, next(iter(group.values())), facts):
                yield pending.pop(other)
        if key is not None:
            pending.setdefault(key, {})[offset] = statement
    yield from pending.values()


def _place(statement: Any, found: Variation, facts: Interleaving) -> tuple[Hashable, int]:
    array, index = access(statement) or (None, ())
    if found.varying.isdisjoint(index) or array in found.arrays or statement in found.tables:
        return None, 0
    kind: Any = array.type  # type: ignore[union-attr]
    if kind.layout != "C" or not isinstance(kind.dtype, types.Float) or index[-1].type is not INT:
        return None, 0
    if isinstance(statement, Store) and statement.add and statement.value.type is not kind.dtype:
        return None, 0
    last, stores = index[-1], isinstance(statement, Store)
    terms, offset = facts.integers.split(last)
    step = terms.get(frozenset([found.loop.index]), 1)
    if last in found.ramps and found.varying.isdisjoint(index[:-1]) and step < 2:
        return None, 0  # the lanes may be adjacent themselves
    if stores and last in found.varying - found.ramps:
        return None, 0  # such runs often overlap in part, and a load then waits until the store before it is done
    if (stores or last not in found.varying) and not facts.integers.never_negative(last):
        return None, 0
    return (array, getattr(statement, "add", None), *index[:-1], frozenset(terms.items())), offset


def _disturbs(statement: Stmt, member: Any, facts: Interleaving) -> bool:
    """A nest does, since a check of the user's may be what makes a later index valid."""
    return isinstance(statement, Nest) or notices(statement, member, facts)


def _cut(group: dict[int, Stmt]) -> Iterator[Run]:
    order, left = list(group.values()), sorted(group)
    longest = RUN_BYTES // size_in_bytes(access(order[0])[0].type.dtype)  # type: ignore[index]
    while left:
        count = next((n for n in (longest, 2) if left[:n] == list(range(left[0], left[0] + n))), 1)
        members, left = tuple(group[offset] for offset in left[:count]), left[count:]
        if count > 1:
            yield Run(members, (max if isinstance(order[0], Store) else min)(members, key=order.index))
