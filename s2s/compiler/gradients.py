"""The module that gives a jitted function's value and gradient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from numba import types

from s2s.compiler.boundary import filling, rebuilt, with_signature
from s2s.compiler.pipeline import Mode, Primal, finish, for_adjoint
from s2s.differentiate.adjoint import Adjoints
from s2s.differentiate.facts import Request
from s2s.differentiate.statements import has_derivative
from s2s.emit.module import Module, emit
from s2s.errors import Error, Span
from s2s.frontend.templates import from_type, slots
from s2s.frontend.values import Maybe, Tuple, Value, describe
from s2s.ir.builder import NOTHING, Builder, constant
from s2s.ir.nodes import Atom, Function, If, Raise, Site, Symbol, Var
from s2s.ir.types import holds_floats, is_number, is_numeric_array
from s2s.ir.walk import reachable
from s2s.optimize.unguarded import may_run_twice

Argnums = int | tuple[int, ...]


@dataclass(frozen=True)
class Gradient:
    module: Module
    written: frozenset[int]  # the parameters of the IR function that a call may overwrite
    adjoints: Adjoints
    program: dict[Symbol, Function]  # what the module was made from, with its entry last
    unguarded: bool  # the entry gives more items, and if one is true the guarded form must run in its place


def is_real_scalar(result: Value) -> bool:
    result = result.value if isinstance(result, Maybe) else result
    return isinstance(result, Var) and isinstance(result.type, types.Float)


def active_positions(primal: Primal, arguments: Sequence[int]) -> list[int]:
    """The parameters of the IR function to differentiate. Refuses an argument that cannot be."""
    span, params, found = primal.function.at.span, primal.function.params, set()
    for argument in arguments:
        name, kind = primal.names[argument], primal.kinds[argument]
        given = list(slots(from_type(kind, name)))
        if not any(holds_floats(leaf.type) for leaf in given):
            raise Error(
                f"argument {argument}, `{name}`, is {kind} and holds no floats, so it has no gradient",
                "Pass floats, as in 1.0 or x.astype(float), or choose another argument with `argnums`.",
                span,
            )
        for leaf in given:
            if holds_floats(leaf.type) and not has_derivative(leaf.type):
                raise Error(
                    f"argument {argument}, `{name}`, holds a {leaf.type}, which can have no gradient",
                    "Pass its numbers as an array or a tuple.",
                    span,
                )
        found |= {k for k in primal.positions(argument) if has_derivative(params[k].type)}
    return sorted(found)


def gradient_module(
    primal: Primal, argnums: Argnums, has_aux: bool, mode: Mode, adjoints: Adjoints | None = None, attempt: bool = False
) -> Gradient:
    """Its entry gives `(result, gradient)`. `argnums` must be in range, and not negative.

    An `attempt` may come out unguarded.
    """
    function = primal.function
    arguments = argnums if isinstance(argnums, tuple) else (argnums,)
    wanted = active_positions(primal, arguments)
    value = differentiated_result(primal, has_aux)
    optional = isinstance(value, Maybe)
    adjoints = adjoints or Adjoints(for_adjoint(primal, mode), mode.save_all)
    request = Request(primal.root, frozenset([*wanted, len(function.params) + optional]))
    entry = Symbol(f"value_and_grad_{primal.root.name}")
    attempt = attempt and may_run_twice(primal.program, primal.root, adjoints.effects)
    adjoints.functions[entry] = adjoints.gradient(request, wanted, attempt)
    added = len(adjoints.functions[entry].results) - len(function.results)
    program = finish(adjoints.functions, [entry], adjoints.differentiated, mode, gradients=added * attempt)
    count = len(function.results) + len(wanted)

    def results(b: Builder, atoms: Sequence[Atom]) -> list[Atom]:
        own, gradients = iter(atoms), dict(zip(wanted, atoms[len(function.results) : count], strict=True))
        pattern = primal.result
        if optional:
            b.add(
                If(
                    next(own),
                    (),
                    (Raise(constant(TypeError), (constant("the function returned None"),), Site()),),
                    Site(),
                )
            )
            pattern = Tuple((value.value, pattern.items[1])) if has_aux else value.value
        parts = [_mirror(b, primal, argument, gradients) for argument in arguments]
        whole = rebuilt(b, Tuple(tuple(parts)), lambda atom: atom) if isinstance(argnums, tuple) else parts[0]
        return [rebuilt(b, pattern, filling(own)), whole, *atoms[count:]]

    unguarded = len(program[entry].results) > count
    program[entry] = with_signature(program[entry], primal, results)
    module = emit(program, [entry], mode.tuned)
    return Gradient(module, adjoints.effects.overwritten(primal.root), adjoints, reachable(program, [entry]), unguarded)


def with_scalar_result(primal: Primal, has_aux: bool) -> Primal:
    """An array without axes, which `np.where` makes of scalars, stands for its number."""
    whole = primal.result
    value = whole.items[0] if has_aux and isinstance(whole, Tuple) and whole.items else whole
    if not (isinstance(value, Var) and is_numeric_array(value.type) and value.type.ndim == 0):
        return primal
    old, b, number = primal.function, Builder(primal.function.at), Var(value.name, value.type.dtype)
    results = (b.load(old.results[0], ()), *old.results[1:])
    function = replace(old, body=(*old.body, *b.statements), results=results)
    result = number if value is whole else Tuple((number, *whole.items[1:]))
    return replace(primal, program={**primal.program, primal.root: function}, result=result)


def differentiated_result(primal: Primal, has_aux: bool) -> Value:
    result, span = primal.result, _last_return(primal)
    if has_aux and not (isinstance(result, Tuple) and len(result.items) == 2):
        raise Error(
            f"with has_aux=True the result must be a pair, not {describe(result)}", "Return (value, aux).", span
        )
    value = result.items[0] if has_aux else result
    if not is_real_scalar(value):
        pair = isinstance(value, Tuple) and len(value.items) == 2 and is_real_scalar(value.items[0])
        remedy = (
            "Pass has_aux=True."
            if pair
            else "Reduce the result to one float, with np.sum for instance, or use s2s.vjp."
        )
        raise Error(
            f"a gradient needs a real scalar result, but `{primal.root.name}` returns {describe(value)}", remedy, span
        )
    return value


def _last_return(primal: Primal) -> Span | None:
    return primal.returns_at or primal.function.at.span


def _mirror(b: Builder, primal: Primal, argument: int, gradients: dict[int, Atom]) -> Atom:
    """The gradient in one argument, with its structure and types."""
    positions = iter(primal.positions(argument))

    def leaf(given: Any) -> Atom:
        position = next(positions) if isinstance(given, Var) else None
        if position is None or not has_derivative(given.type):
            return NOTHING
        if position not in gradients:  # a signature has made it an integer
            return b.undefined(given.type)
        return b.cast(gradients[position], given.type) if is_number(given.type) else gradients[position]

    return rebuilt(b, from_type(primal.kinds[argument], ""), leaf)
