"""What a ceiling on memory does, found by taking the derivative under it on copies of the arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from s2s.api.derivation import Derivation
from s2s.checkpoint.budget import Budget, Tally
from s2s.compiler.specialised import Gradients
from s2s.host import trees
from s2s.host.arithmetic import is_float
from s2s.host.derivatives import pullback
from s2s.tools.effects import rehearsal
from s2s.tools.explain.notes import Note
from s2s.tools.text import in_bytes


class Bounded(NamedTuple):
    peak: int
    factor: float  # how often a step runs forward, on average over the bytes that steps save
    summary: str
    notes: list[Note]


def under_ceiling(f: Any, derivation: Derivation, args: Sequence[Any], memory: int) -> Bounded:
    budget = Budget.of(memory)
    with rehearsal(tuple(args)) as copies:
        if derivation.sweeps is None:
            with budget:
                Gradients(f, derivation.argnums, False).within(budget, copies)
        else:
            value, pull = pullback(f, copies, {}, derivation.arguments, reusable=False, budget=budget)
            pull(trees.mapped(lambda leaf: np.zeros_like(leaf) if is_float(leaf) else None, value))
    loops = {span: tally for span, tally in budget.tallies.items() if span is not None and tally.saved}
    weighed = sum(tally.saved * tally.repeated / tally.steps for tally in loops.values())
    factor = 1 + weighed / max(sum(tally.saved for tally in loops.values()), 1)
    summary = (
        f"Under the ceiling of {in_bytes(memory)}: {in_bytes(budget.peak)} ({budget.peak:,} bytes) at most, with a "
        f"recomputation factor of {factor:.2f}, which is how often a step runs forward."
    )
    return Bounded(budget.peak, factor, summary, [Note(span, "loop", _said(tally)) for span, tally in loops.items()])


def _said(tally: Tally) -> str:
    if not tally.repeated:
        return f"all that its {tally.steps:,} steps save fits under the ceiling"
    count = max(tally.snapshots, 1)
    return (
        f"checkpointed with up to {count:,} snapshot{'s' * (count > 1)} of {in_bytes(tally.snapshot)}: "
        f"{tally.steps:,} steps, and {tally.repeated:,} run again"
    )
