"""A gradient as a primal of its own, which can be called from other IR and differentiated again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from s2s.compiler.gradients import Argnums, active_positions, differentiated_result, with_scalar_result
from s2s.compiler.pipeline import Mode, Primal, for_adjoint
from s2s.compiler.routines import derived
from s2s.differentiate.adjoint import Adjoints
from s2s.differentiate.facts import Request
from s2s.differentiate.statements import has_derivative
from s2s.frontend.templates import from_type, slots
from s2s.frontend.values import Maybe, Tuple, Value
from s2s.ir.builder import NOTHING, Builder, constant
from s2s.ir.nodes import If, Raise, Site, Symbol, Var
from s2s.ir.types import is_number
from s2s.optimize.zeros import lower_scales


def gradient_primal(primal: Primal, argnums: Argnums, has_aux: bool) -> Primal:
    """A primal with the same arguments, whose result is the pair of this one's result and its gradient."""
    primal = with_scalar_result(primal, has_aux)
    function = primal.function
    arguments = argnums if isinstance(argnums, tuple) else (argnums,)
    wanted = active_positions(primal, arguments)
    value = differentiated_result(primal, has_aux)
    optional = isinstance(value, Maybe)
    adjoints = Adjoints(for_adjoint(primal, Mode()))
    gradient = adjoints.gradient(Request(primal.root, frozenset([*wanted, len(function.params) + optional])), wanted)

    b, pattern, count = Builder(), primal.result, len(function.results)
    if optional:
        failure = Raise(constant(TypeError), (constant("the function returned None"),), Site())
        b.add(If(gradient.results[0], (), (failure,), Site()))
        pattern = Tuple((value.value, pattern.items[1])) if has_aux else value.value
    found = dict(zip(wanted, gradient.results[count:], strict=True))

    def leaf(position: int, given: Var) -> Value:
        atom = found.get(position) or b.undefined(given.type)  # a signature may have made it an integer
        atom = b.cast(atom, given.type) if is_number(given.type) else atom
        return b.assign(Var(f"d_{given.name}", atom.type), atom)

    parts = tuple(mirrored(primal, argument, leaf) for argument in arguments)
    whole = Tuple(parts) if isinstance(argnums, tuple) else parts[0]
    root = Symbol(f"grad_{primal.root.name}")
    results = (*gradient.results[optional:count], *slots(whole))
    adjoints.functions[root] = replace(gradient, body=(*gradient.body, *b.statements), results=results, native=None)
    made = derived(primal, adjoints.functions, root, adjoints.differentiated)
    program = {symbol: lower_scales(each) for symbol, each in made.program.items()}
    return replace(primal, program=program, root=root, result=Tuple((pattern, whole)))


def mirrored(primal: Primal, argument: int, leaf: Callable[[int, Var], Value]) -> Value:
    """A tree like one argument as it is given. `leaf` takes each float with its position; all else becomes None."""
    positions = iter(primal.positions(argument))

    def mirror(given: Any) -> Value:
        if isinstance(given, Tuple):
            return Tuple(tuple(map(mirror, given.items)), given.cls)
        position = next(positions) if isinstance(given, Var) else None
        return NOTHING if position is None or not has_derivative(given.type) else leaf(position, given)

    return mirror(from_type(primal.kinds[argument], primal.names[argument]))
