"""Which sums may be added in another order.

Any plain sum may, but one of the user's that is replayed and goes on to decide a branch must give the same bits twice.
"""

from __future__ import annotations

from collections import Counter

from numba import types

from s2s.analysis.accumulators import carried
from s2s.analysis.decisions import Decisions
from s2s.errors import Span
from s2s.ir.nodes import Assign, For, Function, Program
from s2s.ir.walk import assignments, walk


class Sums:
    def __init__(self, program: Program, decisions: Decisions, unsplit: Program | None = None) -> None:
        """`unsplit` is the program before its loops were split or unrolled. Those copies are not replays."""
        self.decisions = decisions
        self._copies = {**_copies(program), **_copies(unsplit or {})}

    def may_reorder(self, step: Assign) -> bool:
        return step.at.derived or self._copies.get(step.at.span, 0) < 2 or not self.decisions.compared(step)


def _copies(program: Program) -> Counter[Span | None]:
    steps = {step for function in program.values() for step in sum_steps(function, innermost=False)}
    return Counter(step.at.span for step in steps if not step.at.derived)


def sum_steps(function: Function, innermost: bool) -> list[Assign]:
    """The additions that make up the sums of floats in a function's loops."""
    counts = assignments(function.body)
    loops = [s for s in walk(function.body) if isinstance(s, For)]
    loops = [loop for loop in loops if not (innermost and any(isinstance(s, For) for s in walk(loop.body)))]
    found = [(cell, kind) for loop in loops for cell, kind in carried(loop, counts).items()]
    sums = (kind for cell, kind in found if kind and kind.is_sum and isinstance(cell.type, types.Float))
    return [step for kind in sums for step in kind.steps]
