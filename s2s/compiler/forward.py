"""Forward mode with the user's own signature, to be read, written to a file, or called from compiled code.

def loss(x, w):              def jvp_loss(x, w, d_x):
    return sin(x) * w   =>       return sin(x) * w, d_x * cos(x) * w
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from s2s.compiler.boundary import filling, rebuilt, with_signature
from s2s.compiler.gradients import active_positions
from s2s.compiler.pipeline import Mode, Primal, finish
from s2s.compiler.routines import Tangent, tangent_of
from s2s.compiler.second_order import mirrored
from s2s.differentiate.statements import has_derivative, new_shadow
from s2s.emit.module import Module, emit
from s2s.frontend.templates import slots
from s2s.frontend.values import Maybe, Tuple, Value, numba_type
from s2s.ir.builder import NOTHING, Builder, number
from s2s.ir.nodes import Atom, Site, Symbol, Var
from s2s.ir.types import is_array
from s2s.optimize.normalize import normalize

_IN_PLACE = "The tangent of an array that is overwritten is overwritten likewise."


@dataclass(frozen=True)
class Pushforward:
    """Its entry takes the arguments, then a tangent for each active one. It gives `(value, tangent)`."""

    module: Module
    primal: Primal  # of the entry itself
    written: frozenset[int]  # the parameters of the original IR function that a call may overwrite


def tangent_module(primal: Primal, arguments: Sequence[int], mode: Mode) -> Pushforward:
    """The module that defines `jvp_NAME`. `arguments` must be in range, and not negative."""
    made, tangent = tangent_primal(primal, arguments)
    return Pushforward(module_of(made, mode), made, tangent.written)


def module_of(primal: Primal, mode: Mode) -> Module:
    """A module whose one entry takes this primal's arguments and gives its result, tuples and all."""
    program = finish(primal.program, [primal.root], (), mode)

    def results(b: Builder, atoms: Sequence[Atom]) -> list[Atom]:
        whole, leaf = primal.result, filling(iter(atoms))
        spread = isinstance(whole, Tuple) and whole.cls is tuple and len(whole.items) > 1
        return [rebuilt(b, part, leaf) for part in (whole.items if spread else [whole])]

    program[primal.root] = with_signature(program[primal.root], primal, results)
    return emit(program, [primal.root], mode.tuned)


def tangent_primal(primal: Primal, arguments: Sequence[int]) -> tuple[Primal, Tangent]:
    """A primal that also takes a tangent for each of `arguments`, and whose result is `(value, tangent)`."""
    tangent = tangent_of(primal, active_positions(primal, arguments), finite=True)
    function, count = tangent.primal.function, len(primal.function.params)
    shadows = dict(zip(tangent.given, function.params[count:], strict=True))
    start, end = Builder(Site(None, derived=True)), Builder(Site(None, derived=True))

    def leaf(position: int, given: Var) -> Var:
        return shadows.get(position) or Var(f"d_{given.name}", given.type)  # a signature may have made it an integer

    patterns = [mirrored(primal, argument, leaf) for argument in arguments]
    params = (*function.params[:count], *slots(Tuple(tuple(patterns))))
    for k, shadow in shadows.items():
        if shadow not in params:  # a constant that receives active values
            new_shadow(start, function.params[k], shadow)
    own = function.results[: len(primal.function.results)]
    found = dict(zip(tangent.returned, function.results[len(own) :], strict=True))
    pattern = _result(end, primal.result, iter(enumerate(own)), found)
    root = Symbol(f"jvp_{primal.root.name}")
    entry = replace(
        function,
        params=params,
        body=(*start.statements, *function.body, *end.statements),
        results=(*own, *slots(pattern)),
        overlaps=(),
        doc=_IN_PLACE if any(shadows.get(k) in params for k in tangent.written) else "",
    )
    made = replace(
        primal,
        program={**tangent.primal.program, root: normalize(entry)},
        root=root,
        names=(*primal.names, *(f"d_{primal.names[k]}" for k in arguments)),
        kinds=(*primal.kinds, *map(numba_type, patterns)),
        params=Tuple((*primal.params.items, *patterns)),
        result=Tuple((primal.result, pattern)),
    )
    return made, tangent


def _result(b: Builder, pattern: Value, values: Iterator[tuple[int, Atom]], found: dict[int, Atom]) -> Value:
    """The tangent of a result, with zeros where it is constant."""
    if isinstance(pattern, Tuple):
        return Tuple(tuple(_result(b, item, values, found) for item in pattern.items), pattern.cls)
    if isinstance(pattern, Maybe):
        present, inner = next(values)[1], _result(b, pattern.value, values, found)
        return NOTHING if inner is NOTHING else Maybe(b.assign(Var("present", present.type), present), inner)
    if not isinstance(pattern, Var):
        return NOTHING
    position, value = next(values)
    if not has_derivative(value.type):
        return NOTHING
    name = f"d_{getattr(value, 'name', '') or 'result'}"
    if position in found:
        return b.assign(Var(name, found[position].type, True), found[position])
    if not is_array(value.type):
        return b.assign(Var(name, value.type, True), number(0, value.type))
    zeros = Var(name, value.type.copy(readonly=False), True)
    new_shadow(b, value, zeros)
    return zeros
