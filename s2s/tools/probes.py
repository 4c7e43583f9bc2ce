"""Runs a derivative with measuring statements added. They write to one array, the log, that every function takes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from s2s.analysis.aliases import references
from s2s.api.derivation import Derivation
from s2s.backends.loader import load
from s2s.compiler.boundary import with_signature
from s2s.compiler.pipeline import compiling
from s2s.compiler.specialised import compiled
from s2s.differentiate.statements import new_shadow
from s2s.emit.module import emit
from s2s.errors import Span
from s2s.ir import ops
from s2s.ir.builder import Builder, number
from s2s.ir.nodes import Call, For, Function, Program, Site, Stmt, Symbol, Var
from s2s.ir.types import INT, NONE, array_type, is_array, shadow_type
from s2s.ir.walk import reachable, rewrite, walk
from s2s.optimize.simplify import tidy
from s2s.tools.effects import rehearsal

LOG = Var("log", array_type(INT, 1))


@dataclass
class Stages:
    """A `Mode.watch` that keeps the last program of each stage."""

    seen: dict[str, tuple[dict[Symbol, Function], list[Symbol]]] = field(default_factory=dict)

    def __call__(self, stage: str, program: Program, roots: Sequence[Symbol]) -> None:
        self.seen[stage] = dict(program), list(roots)


def whole(derivation: Derivation, stages: Stages) -> tuple[dict[Symbol, Function], Symbol]:
    """One function of the primal's parameters that runs both sweeps, and gives the results and every adjoint.

    Where the caller would bring shadows, they hold ones.
    """
    program, roots = stages.seen["finished"]
    if derivation.sweeps is None:
        return program, roots[0]
    pair, function = derivation.sweeps.pair, derivation.primal.function
    params, b = tuple(param.fresh() for param in function.params), Builder(Site(None, derived=True))
    outputs = [Var("result", result.type, True) for result in program[pair.forward].results]
    atoms, active = (*params, *outputs), sorted(derivation.sweeps.active)

    def ones(k: int) -> Any:
        if not is_array(atoms[k].type):
            return number(1, atoms[k].type)
        shadow = Var(f"d_{atoms[k].name}", shadow_type(atoms[k].type))
        new_shadow(b, atoms[k], shadow)
        b.apply(ops.FILL, (shadow, number(1, shadow.type.dtype)), NONE)
        return shadow

    shadows = {k: ones(k) for k in active if k < len(params) and is_array(atoms[k].type)}
    b.add(Call(tuple(outputs), pair.forward, (*params, *(s for k, s in shadows.items() if k in pair.flowing)), Site()))
    seeds = [ones(k) for k in active if k >= len(params) and k not in pair.flowing]
    for carried in outputs[len(function.results) : len(outputs) - len(pair.saved)]:
        b.apply(ops.FILL, (carried, number(1, carried.type.dtype)), NONE)
    adjoints = tuple(Var("adjoint", result.type, True) for result in program[pair.reverse].results)
    saved = outputs[len(outputs) - len(pair.saved) :]
    b.add(Call(adjoints, pair.reverse, (*shadows.values(), *seeds, *(atoms[k] for k in pair.kept), *saved), b.at))
    root, results = Symbol("both_sweeps"), (*outputs[: len(function.results)], *shadows.values(), *adjoints)
    return {**program, root: Function(params, tuple(b.statements), results, overlaps=())}, root


def callers(program: Program, root: Symbol) -> dict[Symbol, Span | None]:
    """For each function, a line of the user's that leads to it. Our array functions have no lines of their own."""
    found: dict[Symbol, Span | None] = {root: program[root].at.span}
    for symbol, function in reversed(reachable(program, [root]).items()):
        for call in (s for s in walk(function.body) if isinstance(s, Call)):
            found.setdefault(call.function, call.at.span or found.get(symbol))
    return found


def with_log(program: Program, change: Callable[[Any], Iterable[Stmt] | None]) -> dict[Symbol, Function]:
    """`change` sees each original statement, and gives what is to follow it. Parallel loops become serial."""

    def one(statement: Any) -> list[Stmt]:
        after = change(statement) or ()
        if isinstance(statement, Call):
            statement = replace(statement, args=(*statement.args, LOG))
        return [replace(statement, parallel=False) if isinstance(statement, For) else statement, *after]

    return {symbol: taking_log(replace(f, body=rewrite(f.body, one))) for symbol, f in program.items()}


def taking_log(function: Function) -> Function:
    overlaps = (frozenset(references(function.params)),) if function.overlaps is None else function.overlaps
    return replace(function, params=(*function.params, LOG), overlaps=overlaps, native=None)


def run(program: Program, root: Symbol, derivation: Derivation, args: Sequence[Any], size: int) -> list[int]:
    """The log after a run on copies of the arguments."""
    primal, log = derivation.primal, np.zeros(size, np.int64)
    with compiling():
        program = tidy(reachable({**program, root: replace(program[root], results=())}, [root]))
        program[root] = with_signature(program[root], primal, lambda _, results: ())
        function = load(emit(program, [root], tuned=True))[0]
        entry = compiled(function, (*primal.kinds, LOG.type), function)
    with rehearsal(tuple(args)) as copies:
        entry(*copies, log)
    return log.tolist()
