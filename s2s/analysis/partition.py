"""Variables in disjoint classes, which can be united."""

from __future__ import annotations

from collections.abc import Iterable

from s2s.ir.nodes import Var


class Partition:
    def __init__(self) -> None:
        self._parent: dict[Var, Var] = {}

    def find(self, var: Var) -> Var:
        """The variable that stands for this one's class."""
        root = var
        while root in self._parent:
            root = self._parent[root]
        if root is not var:
            self._parent[var] = root
        return root

    def unite(self, group: Iterable[Var]) -> None:
        """What stood for the first one's class stands for them all."""
        roots = list(dict.fromkeys(map(self.find, group)))
        for root in roots[1:]:
            self._parent[root] = roots[0]
