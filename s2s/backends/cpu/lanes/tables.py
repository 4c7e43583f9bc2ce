"""Rows that an iteration goes through more than once. Lanes lie a row apart there, so they work on a copy.

for i in range(n):                      table[d, lane] = points[i, d], once
    for k in range(clusters):
        for d in range(m):
            total += (points[i, d] - centres[k, d]) ** 2
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from s2s.analysis.interleaving import Interleaving, only_adds
from s2s.backends.cpu.lanes.variation import Variation, access
from s2s.ir.builder import ONE
from s2s.ir.nodes import Assign, Atom, Block, Const, For, Stmt, Store, Var
from s2s.ir.types import INT
from s2s.ir.walk import assignments, blocks


@dataclass(frozen=True)
class Table:
    """The elements `array[index]`, for each position below `stop` on `axis`."""

    array: Var
    index: tuple[Atom | None, ...]
    axis: int
    stop: Atom
    adds: bool  # whether it collects additions to them, in place of holding their values


def tables(found: Variation, facts: Interleaving) -> dict[Stmt, Table]:
    """For each access that is to use one."""
    loop, uses, passes = found.loop, {}, Counter[Table]()
    inside = assignments([loop]).keys()
    steady = {loop.index, *(s.target for s in loop.body if isinstance(s, Assign) and facts.counts[s.target] == 1)}
    for statement, nest in _accesses(loop.body, ()):
        array, index = access(statement)  # type: ignore[misc]
        inner = [(axis, own) for axis, atom in enumerate(index) for own in nest if own.index is atom]
        if len(inner) != 1 or array in inside or not _lies_apart(array, index, found):
            continue
        axis, own = inner[0]
        rest = [atom for atom in index if atom is not own.index]
        counts_up = own.step == ONE and facts.integers.never_negative(own.start) and own.stop not in inside
        if counts_up and all(atom.type is INT and (atom in steady or atom not in inside) for atom in rest):
            pattern = tuple(None if atom is own.index else atom for atom in index)
            table = uses[statement] = Table(array, pattern, axis, own.stop, isinstance(statement, Store))
            passes[table] += len(nest)  # more than one if another loop repeats it
    uses = {statement: table for statement, table in uses.items() if passes[table] > 1}
    if not uses:
        return {}
    groups = facts.shared(facts.footprint(loop))
    written = {one.statement for group in groups for one in group}
    added = {one.statement for group in groups if only_adds(group) for one in group}
    return {s: t for s, t in uses.items() if (s in added and _is_owned(t, found) if t.adds else s not in written)}


def _accesses(block: Block, nest: tuple[For, ...]) -> Iterator[tuple[Stmt, tuple[For, ...]]]:
    for statement in block:
        if nest and access(statement) and not getattr(statement, "atomic", False):
            yield statement, nest
        for inner in blocks(statement):
            yield from _accesses(inner, (*nest, statement) if isinstance(statement, For) else nest)


def _lies_apart(array: Any, index: tuple[Any, ...], found: Variation) -> bool:
    moving = [axis for axis, atom in enumerate(index) if atom in found.varying]
    last = 0 if array.type.layout == "F" else len(index) - 1
    return not isinstance(array, Const) and bool(moving) and (moving != [last] or index[last] not in found.ramps)


def _is_owned(table: Table, found: Variation) -> bool:
    """The whole row is added to, so none of it may be another thread's."""
    return found.loop.index in table.index
