"""Splits a fused loop where the shorter of its parts ends, so that nearly all iterations have no test.

for i in range(max(n, m)):              common = min(n, m), rounded down to whole vectors
    if i < n: a(i)              =>      for i in range(common): a(i); b(i)
    if i < m: b(i)                      for i in range(common, max(n, m)): as before
"""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

from s2s.analysis.integers import Integers
from s2s.ir import ops
from s2s.ir.builder import ONE, TRUE, ZERO, Builder, integer
from s2s.ir.nodes import Assign, For, Function, If, Stmt, While
from s2s.ir.types import INT
from s2s.ir.walk import assignments, rewrite, walk
from s2s.optimize.fusion import LENGTHS_DIFFER
from s2s.runtime.vector_type import LANES

WHOLE_VECTORS, LEFT_OVER = object(), object()
"""The labels of the two loops."""

NO_LANES = object()
"""The label of a loop that leaves the lanes to one within it."""

_LARGEST = 400  # statements in a loop that is copied


def split_at_bounds(function: Function) -> Function:
    """The two loops share their variables, until the function is next put in normal form."""
    integers, split = Integers(function.body), []

    def change(loop: Any) -> list[Stmt] | None:
        if not isinstance(loop, For) or loop.step != ONE or loop.backwards or loop.proceed is not None:
            return None
        if loop.label is LEFT_OVER:
            return None
        inside, tested = assignments([loop]), {s.test for s in loop.body if isinstance(s, If)}
        tests = [s for s in loop.body if isinstance(s, Assign) and s.target in tested and ops.is_op(s.value, ops.LT)]
        bounds = {s: s.value.args[1] for s in tests if s.value.args[0] is loop.index and s.at.note == LENGTHS_DIFFER}
        if not bounds or any(b in inside or b.type is not INT for b in bounds.values()):
            return None
        if sum(1 for _ in walk(loop.body)) > _LARGEST or not integers.never_negative(loop.start):
            return None
        b, stop = Builder(loop.at), loop.stop
        for bound in bounds.values():
            stop = b.scalar(ops.MIN, stop, bound)
        innermost = not any(isinstance(s, (For, While)) for s in loop.nested)  # any other may have few, long turns
        whole = b.scalar(ops.SUB, stop, loop.start)
        whole = b.scalar(ops.pure(operator.and_), whole, integer(-LANES)) if innermost else whole
        middle = b.scalar(ops.ADD, loop.start, b.scalar(ops.MAX, whole, ZERO))
        body = tuple(replace(s, value=TRUE) if s in bounds else s for s in loop.body)
        split.append(loop)
        return [
            *b.statements,
            replace(loop, stop=middle, body=body, label=WHOLE_VECTORS if innermost else None),
            replace(loop, start=middle, label=LEFT_OVER),
        ]

    body = rewrite(function.body, change)
    return replace(function, body=body) if split else function
