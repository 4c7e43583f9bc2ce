"""Which sums may be added in another order.

Any plain sum may, but one of the user's that is replayed and goes on to decide a branch must give the same bits twice.
"""

from __future__ import annotations

from collections import Counter

from numba import types

from s2s.analysis.accumulators import carried
from s2s.analysis.decisions import Decisions
from s2s.ir.nodes import Assign, For, Function, Program
from s2s.ir.walk import assignments, walk


class Sums:
    def __init__(self, program: Program, decisions: Decisions) -> None:
        self.decisions = decisions
        steps = {step for function in program.values() for step in sum_steps(function, innermost=False)}
        self._copies = Counter(step.at.span for step in steps if not step.at.derived)

    def may_reorder(self, step: Assign) -> bool:
        return step.at.derived or self._copies[step.at.span] < 2 or not self.decisions.compared(step)


def sum_steps(function: Function, innermost: bool) -> list[Assign]:
    """The additions that make up the sums of floats in a function's loops."""
    counts = assignments(function.body)
    loops = [s for s in walk(function.body) if isinstance(s, For)]
    loops = [loop for loop in loops if not (innermost and any(isinstance(s, For) for s in walk(loop.body)))]
    found = [(cell, kind) for loop in loops for cell, kind in carried(loop, counts).items()]
    sums = (kind for cell, kind in found if kind and kind.is_sum and isinstance(cell.type, types.Float))
    return [step for kind in sums for step in kind.steps]
