"""Proves that two names of one alias class hold different buffers at the same moment.

old, new = np.zeros(n), np.zeros(n)
for _ in range(steps):
    step(new, old)              distinct: they start so, and a swap keeps them so
    old, new = new, old
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from s2s.analysis.aliases import Aliases, references
from s2s.ir.nodes import Apply, Assign, Block, Function, Var
from s2s.ir.walk import assignments, blocks, targets


class Distinct:
    def __init__(self, function: Function, aliases: Aliases) -> None:
        self.aliases = aliases
        self._counts = assignments(function.body)
        self._born: dict[Var, int] = {}
        self._base: dict[Var, Var] = {}
        self._read: dict[Var, tuple[Var, int]] = {}  # the cell that a value was read from, and when
        self._written: dict[Var, dict[int, Any]] = defaultdict(dict)  # what each cell is given, and when
        self._moment = 0  # advances wherever a run of cell reads, or one of cell writes, may end
        self._visit(function.body)

    def _visit(self, block: Block) -> None:
        writing = None
        for statement in block:
            self._born.update(dict.fromkeys(targets(statement), len(self._born)))
            if isinstance(statement, Assign) and references([statement.target]):
                target, value = statement.target, statement.value
                if isinstance(value, Apply):
                    sources = references([value])
                    if value.op.view and len(sources) == 1:
                        self._base[target] = self._base.get(sources[0], sources[0])
                    continue
                is_write = self._counts[target] > 1
                self._moment += is_write is not writing
                writing = is_write
                if is_write:
                    self._written[target][self._moment] = value
                else:
                    self._read[target] = value, self._moment
            for inner in blocks(statement):
                self._visit(inner)
                writing = None

    def may_alias(self, a: Var, b: Var, assumed: set[frozenset[Var]] | None = None) -> bool:
        """Both must be values that are in scope together."""
        a, b = sorted((self._base.get(a, a), self._base.get(b, b)), key=lambda var: self._born.get(var, -1))
        if not self.aliases.may_alias(a, b):
            return False
        if a is b:
            return True
        if b in self._born and self.aliases.origin.get(b) is b:  # allocated after the other got its value
            return False
        if a not in self._read or b not in self._read or self._read[a][1] != self._read[b][1]:
            return True
        cells = frozenset((self._read[a][0], self._read[b][0]))
        assumed = set() if assumed is None else assumed
        if cells in assumed:  # by induction over the iterations
            return False
        assumed.add(cells)
        given = [self._written[cell] for cell in cells]
        if len(given) < 2 or not given[0] or given[0].keys() != given[1].keys():
            return True
        return any(self.may_alias(given[0][moment], given[1][moment], assumed) for moment in given[0])
