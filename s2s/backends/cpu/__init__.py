"""Scheduling for CPU threads and vector lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from s2s.analysis.decisions import Decisions
from s2s.analysis.effects import Effects
from s2s.backends.cpu.broadcasts import split_on_broadcasts
from s2s.backends.cpu.buffers import reuse_buffers
from s2s.backends.cpu.chunks import outline_parallel_loops
from s2s.backends.cpu.elementary import Elementary
from s2s.backends.cpu.fractions import round_as_floats
from s2s.backends.cpu.hints import help_vectoriser
from s2s.backends.cpu.interiors import split_interiors
from s2s.backends.cpu.lanes import Lanes
from s2s.backends.cpu.lanes.fission import set_elementary_apart
from s2s.backends.cpu.late_shadows import make_shadows_late
from s2s.backends.cpu.lending import lend_arenas
from s2s.backends.cpu.prefetches import prefetch_rows
from s2s.backends.cpu.products import fuse_products
from s2s.backends.cpu.promotion import promote_array_loops
from s2s.backends.cpu.recurrences import carry_recurrences
from s2s.backends.cpu.registers import sum_in_registers
from s2s.backends.cpu.rows import save_in_rows
from s2s.backends.cpu.scatters import delay_scatters
from s2s.backends.cpu.short_loops import unroll_short_loops
from s2s.backends.cpu.signs import signs_for_lanes, signs_for_scalars
from s2s.backends.cpu.slabs import save_in_slabs
from s2s.backends.cpu.splitting import split_at_bounds
from s2s.backends.cpu.stretches import replay_in_stretches
from s2s.backends.cpu.sums import Sums
from s2s.backends.cpu.swaps import swap_back
from s2s.backends.cpu.windows import interchange_windows
from s2s.ir.nodes import For, Function, Program, Symbol
from s2s.ir.walk import reachable, walk
from s2s.optimize.contraction import contract_arrays
from s2s.optimize.counters import widen_counters
from s2s.optimize.fusion import fuse_loops
from s2s.optimize.invariants import hoist_checks, hoist_loads
from s2s.optimize.margins import zero_only_margins
from s2s.optimize.normalize import normalize
from s2s.optimize.simplify import is_long, normalized, simplify, simplify_function, tidy
from s2s.optimize.skips import skip_idle_loops, skip_zero_adjoints
from s2s.optimize.tables import unroll_over_tables
from s2s.optimize.twin_sums import merge_twin_sums
from s2s.optimize.unroll import unroll_for_scalars
from s2s.optimize.views import dissolve_views
from s2s.optimize.zeroing import spell_out_zeros
from s2s.runtime import TAPE

Vectors = Literal["never", "where faster", "wherever possible"]
_MOST_ROUNDS = 12


def schedule(
    program: Program,
    roots: Sequence[Symbol],
    vectors: Vectors = "where faster",
    watch: Callable[..., None] | None = None,
    closed: bool = False,
) -> dict[Symbol, Function]:
    if any(map(is_long, program.values())) and not any(map(_has_threads, program.values())):
        return dict(program)
    ends = (atom for root in roots for atom in (*program[root].params, *program[root].results))
    if closed or all(atom.type != TAPE for atom in ends):
        program = _saving_less(program)
    program = simplify(_each(program, dissolve_views))
    if not any(isinstance(statement, For) for function in program.values() for statement in walk(function.body)):
        sums = Sums(program, Decisions({}))
        return tidy(_each(program, lambda function: help_vectoriser(function, sums)))
    effects = Effects(program)
    program = _each(program, lambda function: zero_only_margins(_fused(function, effects)))
    program = promote_array_loops(program, effects)
    if watch is not None:
        watch("parallel", program, roots)
    outlined = reachable(outline_parallel_loops(program), roots)
    program = simplify(outlined) if outlined.keys() != program.keys() else outlined

    effects = Effects(program)
    for step in (hoist_checks, sum_in_registers):
        program = _simplified(program, _each(program, partial(step, effects=effects)), effects)
    unsplit = program = _simplified(program, _each(program, merge_twin_sums), effects)
    if vectors != "never":
        program = _each(program, lambda function: _straightened(function, effects))
        program = _simplified(program, _each(program, split_at_bounds), effects)
        program = _simplified(program, _each(program, lambda function: interchange_windows(function, effects)), effects)
        program = _simplified(program, _each(program, split_on_broadcasts), effects)
        program = _simplified(program, _each(program, lambda function: signs_for_lanes(function, effects)), effects)
        program = _each(program, round_as_floats)
    decisions = Decisions(program)
    program = _simplified(program, _each(program, skip_idle_loops), effects)
    program = normalized(_each(program, lambda function: delay_scatters(function, effects, stencils=False)))
    elementary, sums = Elementary(decisions), Sums(program, decisions, unsplit)
    eager = vectors == "wherever possible"
    lanes = {s: Lanes(f, effects, elementary, sums, eager) for s, f in program.items() if vectors != "never"}
    for symbol, choice in lanes.items():
        if (parted := set_elementary_apart(choice)) is not program[symbol]:
            program[symbol] = normalize(parted)
            lanes[symbol] = Lanes(program[symbol], effects, elementary, sums, eager)
    for found in (found for choice in lanes.values() for found in choice.chosen.values()):
        elementary.will_be_vectors(filter(found.varies, walk(found.loop.body)))
    program = _each(program, elementary.inline)
    signed = {symbol: signs_for_scalars(program[symbol], choice.chosen) for symbol, choice in lanes.items()}
    widened = {symbol: choice.apply(signed[symbol], effects) for symbol, choice in lanes.items() if choice.chosen}
    program = _simplified(program, program | signed | widened, effects)
    program = normalized(_each(program, lambda function: delay_scatters(function, effects, stencils=True)))
    program = _simplified(program, _each(program, lambda function: skip_zero_adjoints(function, effects)), effects)
    program = _simplified(program, _each(program, lambda function: carry_recurrences(function, effects)), effects)
    program = normalized(_each(program, lambda function: hoist_loads(reuse_buffers(function, effects), effects)))
    program = _each(program, lambda function: help_vectoriser(prefetch_rows(function), sums))
    return tidy(_each(program, lambda function: fuse_products(function, decisions)))


def _saving_less(program: Program) -> Program:
    """These change what lies on a tape, so no code from elsewhere may read it."""
    program = _each(program, lambda function: save_in_rows(make_shadows_late(swap_back(function), program)))
    return save_in_slabs(replay_in_stretches(lend_arenas(program)))


def _has_threads(function: Function) -> bool:
    return any(isinstance(statement, For) and statement.parallel for statement in walk(function.body))


def _each(program: Program, change: Callable[[Function], Function]) -> dict[Symbol, Function]:
    return {symbol: change(function) for symbol, function in program.items()}


def _simplified(before: Program, after: Program, effects: Effects) -> dict[Symbol, Function]:
    return {symbol: f if f is before[symbol] else simplify_function(f, effects) for symbol, f in after.items()}


def _straightened(function: Function, effects: Effects) -> Function:
    """Takes boundaries and short loops out of the hot loops."""

    def settle(split: Function) -> Function:
        split = split if split is function else simplify_function(split, effects)
        unrolled = unroll_short_loops(split)
        return split if unrolled is split else simplify_function(unrolled, effects)

    if (direct := unroll_over_tables(widen_counters(function))) is not function:
        function = simplify_function(direct, effects)
    return split_interiors(function, effects, settle)


def _fused(function: Function, effects: Effects) -> Function:
    """Fuses loops and shrinks arrays for as long as one makes way for the other."""

    def settle(function: Function) -> Function:
        for _ in range(_MOST_ROUNDS):
            steps = contract_arrays, lambda f: fuse_loops(f, effects), unroll_for_scalars
            changed = next((found for step in steps if (found := step(function)) is not function), None)
            if changed is None:
                break
            function = simplify_function(changed, effects)
        return function

    function = settle(function)
    zeroing = spell_out_zeros(function, effects)
    return function if zeroing is function else settle(zeroing)
