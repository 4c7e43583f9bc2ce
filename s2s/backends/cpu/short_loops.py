"""Unrolls the short loops of a hot loop where they add to shadows, so that those additions can merge or wait.

for j in range(n):                      for j in range(n):
    for c in range(2):          =>          d_x[i, 0] += a[j, 0]
        d_x[i, c] += a[j, c]                d_x[i, 1] += a[j, 1]
"""

from __future__ import annotations

from s2s.backends.cpu.splitting import LEFT_OVER
from s2s.ir.nodes import For, Function, Store, While
from s2s.optimize.unroll import counts_of, size_unrolled, unrolled

_MOST_TRIPS = 5
_LARGEST = 250  # statements in the hot loop afterwards
_MOST_ADDED = 500  # in one function


def unroll_short_loops(function: Function) -> Function:
    chosen, added = set(), 0
    for loop in function.nested if not function.boundscheck else ():
        if not isinstance(loop, For) or _is_short(loop) or loop.label is LEFT_OVER:
            continue
        inner = [s for s in loop.nested if isinstance(s, (For, While))]
        if all(map(_is_short, inner)) and any(_adds(s) for short in inner for s in short.nested):
            counters = {short.index for short in inner if isinstance(short, For)}
            size = size_unrolled(loop.body, counters)
            if size <= _LARGEST and added + size - len(loop.nested) <= _MOST_ADDED:
                chosen |= counters
                added += size - len(loop.nested)
    return function.with_body(unrolled(function.body, chosen)) if chosen else function


def _is_short(loop: For | While) -> bool:
    return isinstance(loop, For) and 0 < len(counts_of(loop) or ()) <= _MOST_TRIPS


def _adds(statement: object) -> bool:
    return isinstance(statement, Store) and statement.add and statement.at.derived
