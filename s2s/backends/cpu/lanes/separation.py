"""Tells apart arrays that might overlap, by a test before the loop. Time levels that take turns are the usual case.

for j in range(n):                      if overlap(d_new, d_old):
    a = d_new[j]; d_new[j] = 0      =>      the loop as it is
    d_old[j + 1] += a                   else:
                                            the loop as vectors

Rows of one array, `u[new, j]` and `u[old, j]`, are told apart by their indices.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from s2s import runtime
from s2s.analysis.dependence import Access, Footprint
from s2s.analysis.interleaving import leaves_free
from s2s.ir import ops
from s2s.ir.builder import FALSE, TRUE, ZERO, Builder
from s2s.ir.nodes import Atom, Var
from s2s.ir.types import BOOL, INT, is_array

Group = list[Access]


class Separation:
    def __init__(self, footprint: Footprint) -> None:
        self.footprint = footprint
        self.arrays: list[tuple[Var, Var]] = []  # that must not overlap
        self.rows: list[tuple[Atom, Atom]] = []  # that must differ, and not be negative

    @property
    def tests(self) -> int:
        return len(self.arrays) + len(self.rows)

    def split(self, group: Group) -> list[Group]:
        """Into parts that share no element if the test `holds`."""
        parts = _split(group, lambda access: access.root)
        known = all(is_array(root.type) and root not in self.footprint.inside for root in parts)
        if not known or leaves_free(group, self.footprint):
            return [group]
        self.arrays += _clashing(parts)
        return [rows for part in parts.values() for rows in self._by_row(part)]

    def holds(self, b: Builder) -> Atom:
        overlaps = [b.apply(ops.pure(runtime.overlap), pair, BOOL) for pair in self.arrays]
        same = [b.scalar(ops.EQ, *pair) for pair in self.rows]
        wrapped = [b.scalar(ops.LT, row, ZERO) for row in dict.fromkeys(itertools.chain(*self.rows))]
        apart: Atom = TRUE
        for clash in (*overlaps, *same, *wrapped):
            apart = b.apply(ops.SELECT, (clash, FALSE, apart), BOOL, "apart")
        return apart

    def _by_row(self, group: Group) -> list[Group]:
        # Two rows of a strided array may be one, as in a broadcast.
        if group[0].root.type.layout == "A" or leaves_free(group, self.footprint):
            return [group]
        for axis in range(len(group[0].index)):
            parts = _split(group, lambda access, axis=axis: access.index[axis])  # type: ignore[misc]
            steady = all(row is not None and row.type is INT and row not in self.footprint.inside for row in parts)
            if steady and all(leaves_free(part, self.footprint) for part in parts.values()):
                self.rows += _clashing(parts)
                return list(parts.values())
        return [group]


def _split(group: Group, key: Callable[[Access], Any]) -> dict[Any, Group]:
    parts = defaultdict(list)
    for access in group:
        parts[key(access)].append(access)
    return parts


def _clashing(parts: dict[Any, Group]) -> list[tuple[Any, Any]]:
    """The pairs of which one or both are written."""
    return [(a, b) for a, b in itertools.combinations(parts, 2) if any(x.writes for x in (*parts[a], *parts[b]))]
