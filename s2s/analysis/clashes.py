"""Which variables cannot share a name, because one is assigned while the other is live.

a = f(x); b = g(a)      a and b clash, if a is read later
c = b                   a copy does not clash with its source

Thousands of saved values can be live together, so sets of variables are the bits of integers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from s2s.ir.nodes import Block, For, Function, If, Loop, Var, While
from s2s.ir.walk import reads, targets, variables


class Clashes:
    def __init__(self, function: Function, families: Iterable[Sequence[Var]]) -> None:
        """Only the variables of one family are ever compared."""
        self._bit: dict[Var, int] = {}
        self._family: dict[Var, tuple[int, int]] = {}  # its first bit, and as many ones as it has members
        for family in families:
            self._family.update(dict.fromkeys(family, (len(self._bit), (1 << len(family)) - 1)))
            self._bit.update({var: bit for bit, var in enumerate(family, len(self._bit))})
        self._live: dict[Var, int] = defaultdict(int)  # the relatives that are live where it is assigned
        self._absorbed: dict[Var, int] = {}
        self._exposed: dict[Loop, int] = {}
        live = self._before(function.body, self._set(variables(function.results)), True)
        self._define(function.params, live, None)

    def between(self, a: Var, b: Var) -> bool:
        return bool(self._live[a] & self._stands_for(b) or self._live[b] & self._stands_for(a))

    def absorb(self, a: Var, b: Var) -> None:
        """From now on `a` stands for `b` too."""
        self._absorbed[a] = self._stands_for(a) | self._stands_for(b)
        self._live[a] |= self._live.pop(b, 0)
        self._absorbed.pop(b, None)

    def _stands_for(self, var: Var) -> int:
        return self._absorbed.get(var) or 1 << (self._bit[var] - self._family[var][0])

    def _set(self, candidates: Iterable[Var]) -> int:
        found = 0
        for var in candidates:
            if var in self._bit:
                found |= 1 << self._bit[var]
        return found

    def _define(self, defined: Sequence[Var], live: int, source: Any) -> None:
        others = (live | self._set(defined)) & ~self._set([source] if type(source) is Var else [])
        for var in filter(self._bit.__contains__, defined):
            first, ones = self._family[var]
            self._live[var] |= (others >> first) & ones

    def _before(self, block: Block, live: int, record: bool) -> int:
        """What is live before a block, given what is live after it."""
        for statement in reversed(block):
            own = self._set(targets(statement))
            if type(statement) is If:
                live = self._before(statement.then, live, record) | self._before(statement.orelse, live, record)
            elif type(statement) is For or type(statement) is While:
                flag = self._set(variables([statement.proceed]))
                if statement not in self._exposed:
                    self._exposed[statement] = self._before(statement.body, flag, False) & ~own
                live |= self._exposed[statement]
                if record:
                    self._define(targets(statement), live | self._before(statement.body, live | flag, True), None)
            elif own:
                if record:
                    self._define(targets(statement), live, getattr(statement, "value", None))
                live &= ~own
            if used := self._set(reads(statement)):
                live |= used
        return live
