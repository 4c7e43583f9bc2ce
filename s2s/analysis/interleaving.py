"""Whether the iterations of a loop may be interleaved: on threads, as vector lanes, or with those of another loop.

for i in range(n):
    y[i] = f(x[i])          owned
    d_p[k] += g(x[i])       a shadow that is only added to
    total += y[i]           a sum
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from s2s.analysis.accumulators import carried
from s2s.analysis.dependence import Access, Footprint
from s2s.analysis.effects import Effects
from s2s.analysis.integers import Integers
from s2s.ir import ops
from s2s.ir.nodes import For, Function, Raise, Stmt, Store
from s2s.ir.walk import assignments, walk


class Interleaving:
    def __init__(self, function: Function, effects: Effects) -> None:
        self.function, self.effects = function, effects
        self.aliases, self.integers = effects.aliases(function), Integers(function.body)
        self.counts = assignments(function.body)
        self.presumed: dict[Stmt, list[list[Access]]] = {}  # for a loop, all that it shares and that matters

    def footprint(self, loop: For) -> Footprint:
        return Footprint(loop, self.integers, self.effects)

    def carries_only_sums(self, loop: For) -> bool:
        return loop.proceed is None and all(kind and kind.is_sum for kind in carried(loop, self.counts).values())

    def shared(self, footprint: Footprint) -> list[list[Access]]:
        """The accesses to memory that the loop writes and that outlives an iteration, by what may overlap."""
        if footprint.loop in self.presumed:
            return self.presumed[footprint.loop]
        groups: list[list[Access]] = []
        for root, accesses in footprint.grouped(lambda access: self.aliases.find(access.var)).items():
            if not footprint.inside.issuperset(self.aliases.members[root] or [root]):
                by_origin = defaultdict(list)
                for access in accesses:
                    by_origin[self.aliases.origin.get(access.root)].append(access)
                groups += [accesses] if None in by_origin else by_origin.values()
        written = (part for group in groups if _writes(group) for part in footprint.apart(group))
        return list(filter(_writes, written))

    def is_free(self, loop: For) -> bool:
        if not self.carries_only_sums(loop) or any(self.effects.of(s).external for s in walk(loop.body)):
            return False
        footprint = self.footprint(loop)
        return all(leaves_free(group, footprint) for group in self.shared(footprint))

    def failures(self, block: Iterable[Stmt]) -> set[Any]:
        """The ways in which a block may raise. If there is one, it does not matter which line meets it first."""
        found: set[Any] = set()
        for statement in walk(block):
            if self.effects.of(statement).raises:
                applied = ops.applied(statement)
                found.add(applied.op if applied else statement)
                if isinstance(statement, Raise) and any(arg in self.counts for arg in statement.args):
                    found.add(statement.args)  # its message depends on the iteration
        return found


def leaves_free(group: list[Access], footprint: Footprint) -> bool:
    """Whether these accesses allow the loop's iterations any order."""
    return not _writes(group) or only_adds(group) or footprint.reach(group) == 0


def _writes(accesses: Iterable[Access]) -> bool:
    return any(access.writes for access in accesses)


def only_adds(accesses: Iterable[Access]) -> bool:
    return all(isinstance(a.statement, Store) and a.statement.add and a.statement.at.derived for a in accesses)
