"""Scheduling for CPU threads and vector lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

from s2s.analysis.decisions import Decisions
from s2s.analysis.effects import Effects
from s2s.backends.cpu.buffers import reuse_buffers
from s2s.backends.cpu.chunks import outline_parallel_loops
from s2s.backends.cpu.elementary import Elementary
from s2s.backends.cpu.hints import help_vectoriser
from s2s.backends.cpu.lanes import Lanes
from s2s.backends.cpu.scatters import delay_scatters
from s2s.backends.cpu.sums import Sums
from s2s.ir.nodes import For, Function, Program, Symbol
from s2s.ir.walk import reachable, walk
from s2s.optimize.contraction import contract_arrays
from s2s.optimize.divisions import share_reciprocals
from s2s.optimize.fusion import fuse_loops
from s2s.optimize.inline import inline
from s2s.optimize.invariants import hoist_loads
from s2s.optimize.simplify import normalized, simplify, simplify_function, tidy
from s2s.optimize.views import dissolve_views

Vectors = Literal["never", "where faster", "wherever possible"]
_MOST_FUSIONS = 8


def schedule(
    program: Program,
    roots: Sequence[Symbol],
    vectors: Vectors = "where faster",
    watch: Callable[..., None] | None = None,
) -> dict[Symbol, Function]:
    program = simplify(_each(normalized(inline(program, *roots)), dissolve_views))
    if not any(isinstance(statement, For) for function in program.values() for statement in walk(function.body)):
        return program
    effects, decisions = Effects(program), Decisions(program)
    program = _each(program, lambda function: _fused(function, effects, decisions))
    if watch is not None:
        watch("parallel", program, roots)
    outlined = reachable(outline_parallel_loops(program), roots)
    program = simplify(outlined) if outlined.keys() != program.keys() else outlined

    effects = Effects(program)
    program = normalized(_each(program, lambda function: delay_scatters(function, effects)))
    decisions = Decisions(program)
    elementary, sums = Elementary(decisions), Sums(program, decisions)
    eager = vectors == "wherever possible"
    lanes = {s: Lanes(f, effects, elementary, sums, eager) for s, f in program.items() if vectors != "never"}
    for found in (found for choice in lanes.values() for found in choice.chosen.values()):
        elementary.will_be_vectors(filter(found.varies, walk(found.loop.body)))
    program = _each(program, elementary.inline)
    widened = {symbol: choice.apply(program[symbol], effects) for symbol, choice in lanes.items() if choice.chosen}
    program = {**program, **{symbol: simplify_function(function, effects) for symbol, function in widened.items()}}
    program = normalized(_each(program, lambda function: hoist_loads(reuse_buffers(function, effects), effects)))
    return tidy(_each(program, lambda function: help_vectoriser(function, sums)))


def _each(program: Program, change: Callable[[Function], Function]) -> dict[Symbol, Function]:
    return {symbol: change(function) for symbol, function in program.items()}


def _fused(function: Function, effects: Effects, decisions: Decisions) -> Function:
    changed = share_reciprocals(function, decisions)
    for _ in range(_MOST_FUSIONS):
        function = function if changed is function else simplify_function(changed, effects)
        changed = contract_arrays(function)
        changed = fuse_loops(function, effects) if changed is function else changed
        if changed is function:
            return function
    return simplify_function(changed, effects)
