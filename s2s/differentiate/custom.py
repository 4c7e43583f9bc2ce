"""The derivatives of a function that has a custom rule, in place of those that the transforms would make."""

from __future__ import annotations

from collections.abc import Collection

from s2s.analysis.effects import Effects
from s2s.differentiate.facts import Request
from s2s.differentiate.primitives import primitive_pair
from s2s.differentiate.statements import Pair
from s2s.errors import Error
from s2s.frontend.primitives import WrittenRules
from s2s.ir.nodes import Function, Symbol
from s2s.ir.walk import reachable
from s2s.optimize.simplify import simplify


def pair_by_rule(functions: dict[Symbol, Function], effects: Effects, request: Request) -> Pair:
    """Adds the two sweeps, and what they call, to `functions`."""
    function = functions[request.function]
    if isinstance(function.rule, WrittenRules):
        return primitive_pair(request, functions)
    if any(group & function.rule.declared() for group in request.overlaps):
        cause = f"`{function.rule.name}` has a rule, and overwrites an argument that may share memory with another"
        raise Error(cause, "Pass a copy of one of them.", function.at.span)
    writes = effects.behaviour[request.function].writes
    program, forward, reverse, saved = function.rule.sweeps(request.active, writes, request.contended)
    functions.update(simplify(reachable(program, [forward, reverse])))
    return Pair(forward, reverse, frozenset(), (), saved)


def tangent_by_rule(
    functions: dict[Symbol, Function], effects: Effects, primal: Symbol, active: Collection[int], directions: int
) -> Symbol:
    """Adds the tangent function, and what it calls, to `functions`."""
    program, symbol = functions[primal].rule.tangent(active, effects.behaviour[primal].writes, directions)
    functions.update({s: f for s, f in simplify(reachable(program, [symbol])).items() if s not in functions})
    return symbol
