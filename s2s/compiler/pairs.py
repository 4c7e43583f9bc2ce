"""A jitted function's forward and reverse sweeps as two functions, for a caller that owns the shadows."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from s2s.analysis.bisection import refuse_bisection
from s2s.compiler.boundary import refuse_containers, with_signature
from s2s.compiler.pipeline import Mode, Primal, finish, for_adjoint
from s2s.differentiate.adjoint import Adjoints
from s2s.differentiate.facts import Request
from s2s.differentiate.statements import Pair, has_tangent
from s2s.emit.module import Module, emit
from s2s.ir.nodes import Var
from s2s.ir.types import Type, is_array, is_reference


@dataclass(frozen=True)
class Sweeps:
    module: Module  # its entries are the forward and the reverse function, which follow the protocol of `Pair`
    pair: Pair
    active: frozenset[int]
    written: frozenset[int]
    kinds: tuple[tuple[Type, ...], ...]  # of the parameters of each entry
    adjoints: Adjoints  # holds the two sweeps before scheduling, for a derivative of them


def pair_module(
    primal: Primal,
    inputs: Collection[int],
    mode: Mode,
    overlaps: frozenset[frozenset[int]] = frozenset(),
    apart: bool = False,
    steady: Collection[int] = (),
    adjoints: Adjoints | None = None,
) -> Sweeps:
    """Differentiate in the parameters `inputs`. Every array and result that comes to depend on them is active too.

    With `apart`, other code may run between the sweeps and overwrite anything, and the reverse may run many times.
    It leaves the parameters `steady` as they are, though.
    """
    function = primal.function
    atoms = (*function.params, *function.results)
    memory = frozenset(k for k, atom in enumerate(atoms) if isinstance(atom, Var) and is_reference(atom.type))
    overwritten = memory - {*steady} if apart else frozenset()
    adjoints = adjoints or Adjoints(for_adjoint(primal, mode, overlaps, overwritten), mode.save_all, rerun=apart)
    refuse_bisection(adjoints.effects, adjoints.flows, primal.root, inputs)
    reached = adjoints.reached(primal.root, inputs, overlaps)
    refuse_containers(primal, reached)
    active = frozenset(k for k in reached if has_tangent(atoms[k].type))
    pair = adjoints.pair(Request(primal.root, active, overlaps, overwritten))
    roots = [pair.forward, pair.reverse]
    reverse = adjoints.functions[pair.reverse]
    given = sum(
        k < len(function.params) and is_array(atoms[k].type) or k >= len(function.params) and k not in pair.flowing
        for k in active
    )
    program = finish(
        adjoints.functions, roots, adjoints.differentiated, mode, () if mode.tuned else reverse.params[:given]
    )
    program[pair.forward] = with_signature(program[pair.forward], primal, lambda _, results: results)
    if pair.kept and not apart:
        program[pair.reverse] = replace(
            program[pair.reverse], doc="Arguments and results must be as the forward sweep left them."
        )
    kinds = tuple(tuple(param.type for param in program[root].params) for root in roots)
    return Sweeps(
        emit(program, roots, mode.tuned), pair, active, adjoints.effects.behaviour[primal.root].writes, kinds, adjoints
    )
