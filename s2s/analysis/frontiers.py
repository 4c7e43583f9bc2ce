"""Proves that a write never again reaches the elements that a statement has read, from the bounds of the loops.

for j in range(n):
    for k in range(j):
        s -= a[i, k] * a[j, k]      final: they lie left of column j
    a[i, j] = s                     this moves on to the right
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from s2s.analysis.dependence import Access, accessed
from s2s.analysis.integers import CONSTANT, Integers, Polynomial
from s2s.ir.nodes import Const, For, Loop, Stmt, Var
from s2s.ir.walk import assigned_in


@dataclass(frozen=True)
class Use:
    statement: Stmt
    array: Var
    loops: tuple[Loop, ...]  # round the statement, outermost first


class Frontiers:
    def __init__(self, integers: Integers) -> None:
        self.integers = integers
        self._inside: dict[Loop, set[Var]] = {}

    def misses(self, read: Use, write: Use, repeats: Sequence[Loop], follows: bool) -> bool:
        """For later iterations of the loops in `repeats`, and if the write `follows`, for the rest of this one."""
        first, second = (
            accessed(use.statement, use.array, self.integers.defined, self._assigned(use.loops[0]) if use.loops else ())
            for use in (read, write)
        )
        if first.root is not second.root:
            return False
        shared = [a for a, b in zip(read.loops, write.loops, strict=False) if a is b]
        axes = [
            pair
            for pair in zip(self._axes(first, read), self._axes(second, write), strict=True)
            if pair[0] is not None and pair[1] is not None
        ]
        cases: list[tuple[int, int]] = [(len(shared), 0)] if follows else []
        for depth, loop in enumerate(shared, 1):
            if loop in repeats:
                if first.root in self._assigned(loop):
                    return False
                cases += [(depth, way) for way in _ways(loop)]
        return all(
            any(
                self._exceeds(_times(r, sign), _times(w, sign), read, write, *case) for r, w in axes for sign in (1, -1)
            )
            for case in cases
        )

    def _axes(self, access: Access, use: Use) -> list[Any]:
        """Each index as a polynomial. One that may be negative is unknown, since it wraps round."""
        found = [None if atom is None else self.integers.polynomial(atom) for atom in access.index]
        return [index if index is not None and self._at_least(index, use.loops, 0) else None for index in found]

    def _exceeds(self, low: Polynomial, high: Polynomial, read: Use, write: Use, depth: int, way: int) -> bool:
        """Whether the write's index `high` is above the read's `low`, when both are in the first `depth` loops.

        With a `way`, the last of those is in another iteration for the write, where its counter has moved that way.
        """
        parts = [self._lowest(high, write.loops[depth:]), self._lowest(_times(low, -1), read.loops[depth:])]
        if parts[0] is None or parts[1] is None:
            return False
        gap = _sum(parts[0], parts[1])
        if way:
            loop: Any = read.loops[depth - 1]
            counter = frozenset([loop.index]) if _step(loop) else None
            changing = (term for part in parts for term in part or () if not term.isdisjoint(self._assigned(loop)))
            gain = parts[0].get(counter, 0) * way * abs(_step(loop))  # type: ignore[arg-type]
            if gain < 0 or any(term != counter for term in changing):
                return False
            gap = _sum(gap, {CONSTANT: gain})
        return self._at_least(gap, read.loops[:depth], 1)

    def _at_least(self, value: Polynomial, loops: Sequence[Loop], limit: int) -> bool:
        return any(
            terms is not None and (least := self._least(terms)) is not None and least >= limit
            for terms in (value, self._lowest(value, loops))
        )

    def _least(self, value: Polynomial) -> int | None:
        total = 0
        for term, k in value.items():
            bounds: list[Any] = [self.integers.least(var) for var in term]
            if term and (k < 0 or None in bounds or (len(bounds) > 1 and min(bounds) < 0)):
                return None
            total += k * (bounds[0] if len(bounds) == 1 else 0 if bounds else 1)
        return total

    def _lowest(self, value: Polynomial, loops: Sequence[Any]) -> Polynomial | None:
        """A lower bound in which the counters of these loops do not appear."""
        for loop in reversed(loops):
            terms = [term for term in value if isinstance(loop, For) and loop.index in term]
            if not terms:
                continue
            if len(terms) > 1 or len(terms[0]) > 1 or not _step(loop):
                return None
            k, rising = value[terms[0]], _step(loop) > 0
            end = _sum(self.integers.polynomial(loop.stop), {CONSTANT: -1 if rising else 1})
            bound = self.integers.polynomial(loop.start) if (k > 0) is rising else end
            value = _sum({**value, terms[0]: 0}, _times(bound, k))
        return value

    def _assigned(self, loop: Loop) -> set[Var]:
        if loop not in self._inside:
            self._inside[loop] = set(assigned_in([loop]))
        return self._inside[loop]


def _step(loop: Loop) -> int:
    """0 where it is not known."""
    return int(loop.step.value) if isinstance(loop, For) and isinstance(loop.step, Const) else 0


def _ways(loop: Loop) -> tuple[int, ...]:
    """The signs that the counter's change may have, from one iteration to a later one."""
    if not isinstance(loop, For) or loop.parallel:
        return 1, -1
    return (1 if (_step(loop) > 0) is not loop.backwards else -1,)


def _times(value: Polynomial, factor: int) -> Polynomial:
    return {term: k * factor for term, k in value.items()}


def _sum(a: Polynomial, b: Polynomial) -> Polynomial:
    return {term: k for term in {**a, **b} if (k := a.get(term, 0) + b.get(term, 0))}
