"""Shares out a parallel loop by area, where its inner loops grow or shrink with its counter.

    for i in prange(n):
        for j in range(i): ...      the first of two chunks ends at 0.71 n, not at n / 2
"""

from __future__ import annotations

import math
from collections import Counter

from s2s.analysis.integers import CONSTANT, Integers
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder
from s2s.ir.nodes import Atom, For, Stmt, Var, While
from s2s.ir.types import FLOAT, INT
from s2s.ir.walk import outermost_loops

_NEARLY_EMPTY = 2  # iterations


def slope(outer: For, inner: Stmt, integers: Integers) -> int:
    """1 if the inner loop grows from nothing as the outer one runs, -1 if it shrinks to nothing, and otherwise 0."""
    if not isinstance(inner, For) or outer.step != ONE or inner.step != ONE:
        return 0
    for sign, end in ((1, outer.start), (-1, outer.stop)):
        rest: Counter[frozenset[Var]] = Counter()
        for atom, k in ((inner.stop, 1), (inner.start, -1), (outer.index, -sign), (end, sign)):
            rest.update({term: k * coefficient for term, coefficient in integers.polynomial(atom).items()})
        if abs(rest.pop(CONSTANT, 0)) <= _NEARLY_EMPTY and not any(rest.values()):
            return sign
    return 0


def leaning(loop: For, integers: Integers) -> int:
    """The slope that all its long inner loops have, or 0."""
    slopes = {k for s in outermost_loops(loop.body) if (k := slope(loop, s, integers)) or not _is_minor(s, loop)}
    return slopes.pop() if len(slopes) == 1 else 0


def _is_minor(inner: For | While, outer: For) -> bool:
    """A single loop over something else, such as the coordinates of one point."""
    return isinstance(inner, For) and inner.stop != outer.stop and not outermost_loops(inner.body)


def triangle_start(b: Builder, k: Atom, count: Atom, trips: Atom, sign: int) -> Atom:
    """The first iteration of chunk `k` of `count`."""
    part = k if sign > 0 else b.scalar(ops.SUB, count, k)
    share = b.apply(ops.pure(math.sqrt), (b.scalar(ops.DIV, part, count),), FLOAT, "share")
    length = b.cast(b.scalar(ops.MUL, trips, share), INT)
    return b.scalar(ops.MAX, length if sign > 0 else b.scalar(ops.SUB, trips, length), ZERO)
