"""The adjoint of whole functions: a forward and a reverse function, or one that gives a value and its gradient."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from s2s.analysis import activity
from s2s.analysis.aliases import references
from s2s.analysis.bisection import refuse_bisection
from s2s.analysis.effects import Effects
from s2s.differentiate.again import as_source
from s2s.differentiate.custom import pair_by_rule
from s2s.differentiate.facts import Facts, Request
from s2s.differentiate.statements import Pair, Weaver, has_elements, has_tangent, new_shadow
from s2s.differentiate.storage import place
from s2s.differentiate.sweeps import Sweeps
from s2s.ir import ops
from s2s.ir.builder import Builder, number, type_constant
from s2s.ir.nodes import Apply, Assign, Function, Program, Site, Stmt, Symbol, Var
from s2s.ir.types import NONE, is_array, is_float
from s2s.ir.walk import free_variables, recursive
from s2s.runtime import TAPE


class Adjoints:
    """Differentiates the functions of a program in normal form. `functions` grows by what it generates."""

    def __init__(self, program: Program, save_all: bool = False, rerun: bool = False) -> None:
        """`save_all` recomputes nothing. `rerun` lets one forward sweep serve many reverse ones."""
        self.functions = dict(program := as_source(program))
        self.save_all, self.rerun = save_all, rerun
        self.effects = Effects(program)
        self.flows = activity.flows(self.effects)
        self.differentiated: set[Symbol] = set()
        self.sweeps: list[Sweeps] = []
        self.unreplayed: Collection[Stmt] = ()  # loops that must do all their saving in the forward sweep
        self._recursive = recursive(program)
        self._pairs: dict[Request, Pair] = {}

    def facts(self, request: Request) -> Facts:
        return Facts(request, self.effects, self.flows)

    def reached(self, symbol: Symbol, inputs: Collection[int], overlaps: Collection[frozenset[int]]) -> set[int]:
        """The positions of a function that may come to depend on the `inputs`, or share memory with one that does."""
        return activity.reached(self.flows[symbol], inputs, (*overlaps, *self.effects.sharing[symbol].groups))

    def gradient(self, request: Request, wanted: Collection[int], attempt: bool = False) -> Function:
        """A function of the same parameters that gives the results, then the gradient in each `wanted` parameter.

        The request's one active result is the real scalar to differentiate. An `attempt` may give a flag as well,
        which is true if the gradient must be computed again without one.
        """
        refuse_bisection(self.effects, self.flows, request.function, wanted, request.active - {*wanted})
        sweeps = self._sweeps(request)
        facts, function = sweeps.facts, sweeps.facts.function
        start, seeds = Builder(), Builder(Site(None, derived=True))
        for k, param in enumerate(function.params):
            if k in wanted or facts.active(param):
                if is_array(param.type):
                    new_shadow(start, param, facts.d(param))
                else:
                    start.assign(facts.d(param), number(0, param.type))
        for result in facts.at(k for k in request.active if k >= len(function.params)):
            sweeps.weaver.add_to(seeds, result, number(1, result.type))
        sweeps.may_rescale = attempt
        body = place(sweeps.joint(function.body, seeds.statements))[0]
        gradients = (facts.d(function.params[k]) for k in sorted(wanted))
        results = (*function.results, *gradients, *filter(None, [sweeps.rejected]))
        return replace(function, body=(*start.statements, *body), results=results, overlaps=())

    def pair(self, request: Request) -> Pair:
        if request.function in self._recursive:  # so that the calls within it ask for one version, not several
            request = replace(
                request, overwritten=request.overwritten | self.effects.behaviour[request.function].writes
            )
        if request not in self._pairs and self.functions[request.function].rule is not None:
            self._pairs[request] = pair_by_rule(self.functions, self.effects, request)
        if request not in self._pairs:
            name = request.function.name
            flowing = self.effects.sharing[request.function].flowing
            pair = Pair(Symbol(f"{name}_forward"), Symbol(f"{name}_reverse"), flowing, (), (Var("tape", TAPE),))
            self._pairs[request] = pair  # a recursive call sees this form, in which one tape holds everything
            self._pairs[request] = self._build(request, pair)
        return self._pairs[request]

    def _sweeps(self, request: Request) -> Sweeps:
        self.differentiated.add(request.function)
        weaver = Weaver(self.facts(request), self.pair, self.rerun)
        sweeps = Sweeps(weaver, self.save_all, self.unreplayed, may_copy=True)
        self.sweeps.append(sweeps)
        return sweeps

    def _build(self, request: Request, pair: Pair) -> Pair:
        sweeps = self._sweeps(request)
        facts, function = sweeps.facts, sweeps.facts.function
        atoms, count = facts.signature, len(function.params)
        given, returned = (
            [k for k in sorted(request.active) if (k < count) is side and has_tangent(atoms[k].type)]
            for side in (True, False)
        )
        b = Builder(Site(None, derived=True))
        adjoints = [b.assign(facts.d(atoms[k]), number(0, atoms[k].type)) for k in given if is_float(atoms[k].type)]
        seeds, supplied = [], set()
        for result in (atoms[k] for k in returned if k not in pair.flowing):
            if is_array(result.type):
                seeds.append(facts.d(result))
                supplied.add(seeds[-1])
            else:
                seeds.append(Var(f"d_{getattr(result, 'name', '') or 'result'}", result.type))
                sweeps.weaver.add_to(b, result, seeds[-1])
        woven = sweeps.woven(function.body, b.statements)
        woven = replace(woven, forward=tuple(s for s in woven.forward if getattr(s, "target", None) not in supplied))
        woven = sweeps.recovered(woven)
        first, second = place(woven.forward, woven.reverse)

        shadows = [facts.d(atoms[k]) for k in given if has_elements(atoms[k].type)]
        carried_in, carried_out = ([facts.d(atoms[k]) for k in side if k in pair.flowing] for side in (given, returned))
        crossing = [var for var in free_variables(second) if var not in {*shadows, *seeds}]
        if request.function in self._recursive:
            first, second = _through_tape(first, second, crossing, pair.saved[0])
        else:
            copies = {s.target: s.value for s in first if isinstance(s, Assign) and isinstance(s.value, Var)}
            position = {atom: k for k, atom in reversed(list(enumerate(atoms)))}
            known = {
                var: position[v] for var in crossing if (v := var if var in position else copies.get(var)) in position
            }
            crossing.sort(key=lambda var: known.get(var, len(atoms)))
            pair = replace(pair, kept=tuple(sorted(known.values())), saved=tuple(crossing[len(known) :]))
        inputs = pair.saved if request.function in self._recursive else crossing
        params = (*function.params, *carried_in)
        forward = Function(params, first, (*function.results, *carried_out, *pair.saved), function.at)
        reverse = Function((*shadows, *seeds, *inputs), second, tuple(adjoints), function.at)
        self.functions[pair.forward] = replace(
            forward, overlaps=_overlaps(facts, params), boundscheck=function.boundscheck
        )
        self.functions[pair.reverse] = replace(reverse, overlaps=_overlaps(facts, reverse.params))
        return pair


def _through_tape(first: Any, second: Any, values: list[Var], tape: Var) -> tuple[Any, Any]:
    pack, unpack = Builder(Site(note="each level of the recursion needs its own")), Builder()
    pack.assign(tape, Apply(ops.NEW_TAPE, ()))
    unpack.apply(ops.REWIND, (tape,), NONE)
    for value, last in zip(values, reversed(values), strict=True):
        pack.apply(ops.PUSH, (tape, type_constant(value.type), value), NONE)
        unpack.assign(last, Apply(ops.POP, (tape, type_constant(last.type))))
    return (*first, *pack.statements), (*unpack.statements, *second)


def _overlaps(facts: Facts, params: tuple[Var, ...]) -> tuple[frozenset[Var], ...]:
    """The parameters of a generated function that may share memory. A shadow never shares it with a primal."""
    groups: dict[Any, set[Var]] = {}
    for var in references(params):
        primal = facts.primal_of.get(var)
        known = var in facts.counts or var in facts.function.params
        key = (primal is None, facts.aliases.find(primal or var)) if primal or known else None
        groups.setdefault(key, set()).add(var)
    unknown = groups.pop(None, set())  # a saved array or a tape may hold a shadow that travels forward
    for key in list(groups):
        if unknown and not key[0] and any(map(facts.travels_forward, facts.aliases.members[key[1]])):
            unknown |= groups.pop(key)
    return tuple(frozenset(group) for group in (*groups.values(), unknown) if len(group) > 1)
