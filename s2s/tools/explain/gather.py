"""Makes the derivative while watching the compiler, and collects what each part of `explain` has to say."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from s2s.api.derivation import check_ceiling_shows, derive, types_for
from s2s.compiler import arguments
from s2s.compiler.pipeline import Mode, compiling
from s2s.ir.types import Type
from s2s.tools import probes
from s2s.tools.explain import reverse, summary, threads
from s2s.tools.explain.activity import Flows
from s2s.tools.explain.bounded import under_ceiling
from s2s.tools.explain.explanation import Explanation, explained
from s2s.tools.explain.kernels import kernel_explanation
from s2s.tools.explain.saves import Saves
from s2s.tools.kernels import Typed, is_launchable


def explanation_of(
    f: Any, args: Sequence[Any], kwargs: dict[str, Any], argnums: Any, memory: int | None = None
) -> Explanation:
    check_ceiling_shows(f, memory)
    if is_launchable(f):
        return kernel_explanation(Typed.called(f, args, kwargs), argnums)
    kinds = types_for(f, args, kwargs)
    return explanation_for(f, kinds, argnums, arguments.bound(f, args, kwargs), memory)


def explanation_for(
    f: Any, kinds: Sequence[Type], argnums: Any, args: Sequence[Any] | None = None, memory: int | None = None
) -> Explanation:
    """Without `args`, saved bytes are given for each time that a line runs."""
    stages = probes.Stages()
    derivation = derive(f, kinds, argnums, Mode(watch=stages))
    primal, scalar = derivation.primal, derivation.sweeps is None
    with compiling():
        flows = Flows(stages.seen["lowered"][0], primal.root)
        owned = {primal.names[k]: primal.positions(k) for k in derivation.arguments}
        inputs = [k for own in owned.values() for k in own]
        active, notes = flows.active_lines(inputs, flows.outputs(inputs, scalar))
        remarks, ends = summary.dependence(owned, flows, scalar)
        program, root = probes.whole(derivation, stages)
        saves = Saves(program, root)
        peaks = None if args is None else saves.peaks(derivation, args)
        notes += [*flows.rules(), *ends, *saves.notes(peaks), *reverse.loops(saves.program)]
        notes += reverse.recomputed(flows.program, saves.program)
        notes += threads.parallel_writes(stages.seen["parallel"][0] if "parallel" in stages.seen else {})
    total = None if peaks is None and saves.slots else sum((peaks or {}).values())
    lines = [summary.title(f.__name__, owned, scalar), summary.saving(total), *remarks]
    plain = derive(f, kinds, argnums, Mode(tuned=False)).module
    if memory is None or args is None:
        return explained(f, lines, active, notes, total, plain)
    bounded = under_ceiling(f, derivation, args, memory)
    lines.insert(2, bounded.summary)
    content = explained(f, lines, active, [*notes, *bounded.notes], total, plain).content
    return Explanation(dataclasses.replace(content, bounded_bytes=bounded.peak, recomputation=bounded.factor))
