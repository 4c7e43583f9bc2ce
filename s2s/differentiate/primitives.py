"""The two sweeps of a primitive: the primitive itself, and its adjoint rule.

    x = solve(a, b)     forward: x = solve(a, b); saved_a = a.copy()     reverse: solve_adjoint(d_a, d_x, saved_a, x)

An array is copied only if the rule reads it and something overwrites it before the reverse sweep.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from s2s.analysis.effects import Effects
from s2s.differentiate.facts import Request
from s2s.differentiate.statements import Pair
from s2s.errors import Error
from s2s.ir.builder import Builder
from s2s.ir.nodes import Call, Function, Site, Stmt, Store, Symbol, Var
from s2s.ir.types import is_array
from s2s.ir.walk import reachable, rewrite, used_variables
from s2s.optimize.simplify import simplify


def primitive_pair(request: Request, functions: dict[Symbol, Function]) -> Pair:
    """Adds the generated functions to `functions`."""
    primal = functions[request.function]
    program, reverse = primal.rule.adjoint(request.active)
    program = simplify(reachable(program, [reverse]))
    functions.update({symbol: callee for symbol, callee in program.items() if symbol not in functions})
    rule, effects = program[reverse], Effects(program)
    first = len(rule.params) - len(primal.params) - len(primal.results)
    derivatives, values = rule.params[:first], rule.params[first:]
    used = used_variables(rule)
    read = effects.behaviour[reverse].reads
    copied = [k for k in sorted(request.overwritten) if first + k in read]
    kept = [k for k, var in enumerate(values) if var in used and k not in copied]
    if any(k < len(primal.params) for k in request.contended):
        rule = _atomic(rule, effects, derivatives)
    params = (*derivatives, *(values[k] for k in (*kept, *copied)))
    overlaps = rule.overlaps and tuple(group & set(params) for group in rule.overlaps)
    functions[reverse] = replace(rule, params=params, overlaps=overlaps)
    if not copied:
        return Pair(request.function, reverse, frozenset(), tuple(kept), ())

    b, forward = Builder(Site(note="it is overwritten later")), Symbol(f"{request.function.name.strip('_')}_forward")
    atoms = tuple(Var(var.name, var.type) for var in values)
    given, results = atoms[: len(primal.params)], atoms[len(primal.params) :]
    b.add(Call(results, request.function, given, Site()))
    saved = tuple(_copy(b, atoms[k]) for k in copied)
    functions[forward] = Function(given, tuple(b.statements), (*results, *saved))
    return Pair(forward, reverse, frozenset(), tuple(kept), saved)


def _copy(b: Builder, array: Var) -> Var:
    return b.assign(Var(f"saved_{array.name}", array.type), b.cast(b.copy(array), array.type))


def _atomic(rule: Function, effects: Effects, derivatives: tuple[Var, ...]) -> Function:
    """The rule for shadows that other threads add to as well."""
    find = effects.apart(rule).find
    shared = {find(var) for var in derivatives if is_array(var.type)}

    def change(statement: Any) -> list[Stmt] | None:
        if shared.isdisjoint(map(find, effects.of(statement).writes)):
            return None
        if not (isinstance(statement, Store) and statement.add):
            raise Error("this rule cannot add to a shadow that threads share", "Use range, not prange.", rule.at.span)
        return [replace(statement, atomic=True)]

    return replace(rule, body=rewrite(rule.body, change))
