"""Functions of the IR that Python can call, and differentiate again: a primal, a sweep, the tangent of any of these."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from s2s.analysis.bisection import refuse_bisection
from s2s.backends.loader import load
from s2s.compiler.boundary import refuse_containers
from s2s.compiler.pipeline import Mode, Primal, compiling, finish
from s2s.compiler.specialised import compiled
from s2s.differentiate.statements import has_tangent
from s2s.differentiate.tangent import TangentRequest, Tangents
from s2s.emit.module import emit
from s2s.errors import Error, unmasked
from s2s.frontend.values import Tuple
from s2s.ir.nodes import Program, Symbol, Var
from s2s.ir.types import is_float, is_number, numpy_class
from s2s.ir.walk import reachable
from s2s.optimize.directions import stacked
from s2s.optimize.simplify import simplify

Overlaps = frozenset[frozenset[int]]


def derived(origin: Primal, program: Program, root: Symbol, differentiated: Collection[Symbol] = ()) -> Primal:
    """Generated code as a primal of its own, with one argument for each parameter and a tuple of results."""
    needed = reachable(program, [root])
    needed = simplify({s: replace(f, native=None) if s in differentiated else f for s, f in needed.items()})
    params, results = needed[root].params, needed[root].results
    return replace(
        origin,
        program=reachable(needed, [root]),
        root=root,
        names=tuple(param.name for param in params),
        kinds=tuple(param.type for param in params),
        params=Tuple(params),
        result=Tuple(tuple(Var("result", result.type) for result in results)),
    )


@dataclass(frozen=True)
class Tangent:
    """Takes the parameters, then for each direction the tangents of those `given`. Its results are laid out alike."""

    primal: Primal
    given: tuple[int, ...]
    returned: tuple[int, ...]  # positions among the results
    written: frozenset[int]
    exposed: frozenset[int]  # the parameters whose memory a result may share

    @cached_property
    def routine(self) -> Routine:
        return Routine(self.primal)


def tangent_of(
    primal: Primal, inputs: Collection[int], overlaps: Overlaps = frozenset(), directions: int = 1, finite: bool = False
) -> Tangent:
    """Differentiate in these positions. Every array and result that comes to depend on them has a tangent too."""
    function, root, count = primal.function, primal.root, len(primal.function.params)
    for param in (function.params[k] for k in inputs if k < count):
        if not (has_tangent(param.type) or is_number(param.type)):
            cause = f"`{param.name}` is a {param.type}, which compiled code cannot be differentiated in"
            raise Error(cause, "Pass its numbers as an array or a tuple.", function.at.span)
    tangents = Tangents(primal.program, directions)
    groups = (*overlaps, *(frozenset(map(function.params.index, group)) for group in function.overlaps or ()))
    refuse_bisection(tangents.effects, tangents.flows, root, [k for k in inputs if k < count])
    active = tangents.reached(root, inputs, groups)
    refuse_containers(primal, tangents.varied(root, inputs, groups))
    symbol = tangents.tangent(TangentRequest(root, active, finite))
    shared = (group for group in tangents.effects.sharing[root].groups if max(group) >= count)
    return Tangent(
        derived(primal, tangents.functions, symbol, tangents.differentiated),
        tuple(k for k in sorted(active) if k < count),
        tuple(k - count for k in sorted(active) if k >= count),
        tangents.effects.behaviour[root].writes,
        frozenset(k for group in shared for k in group if k < count),
    )


class Routine:
    """Takes one value for each parameter of a primal's IR function, and gives a tuple of its results."""

    def __init__(self, primal: Primal, rows: Sequence[int] = ()) -> None:
        """The results at `rows` may be made the rows of one array, which is then one more result."""
        self.primal, self.__name__, self._rows = primal, primal.root.name, rows
        self._tangents: dict[Hashable, Tangent] = {}

    def __call__(self, *values: Any) -> tuple[Any, ...]:
        try:
            return self._run(values)
        except SystemError as error:
            raise unmasked(error) from None

    def tangent(self, inputs: frozenset[int], overlaps: Overlaps) -> Tangent:
        if (inputs, overlaps) not in self._tangents:
            with compiling():
                self._tangents[inputs, overlaps] = tangent_of(self.primal, inputs, overlaps)
        return self._tangents[inputs, overlaps]

    @cached_property
    def entry(self) -> Callable[..., Any]:
        """The machine code, which checks no type."""
        primal, function = self.primal, self.primal.function
        with compiling():
            program = finish(primal.program, [primal.root], (), Mode())
            if arrays := [program[primal.root].results[k] for k in self._rows]:
                program[primal.root] = stacked(program[primal.root], arrays) or program[primal.root]
            loaded = load(emit(program, [primal.root], tuned=True))[0]
            return compiled(loaded, tuple(param.type for param in function.params), loaded)

    @cached_property
    def _run(self) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
        function, entry = self.primal.function, self.entry
        casts = [(k, numpy_class(param.type)) for k, param in enumerate(function.params) if is_float(param.type)]
        # Host code knows an active number by its identity, so each must be an object of its own.
        numbers = [k for k, result in enumerate(function.results) if is_float(result.type)]
        single = len(function.results) == 1

        def run(values: Sequence[Any]) -> tuple[Any, ...]:
            values = list(values)
            for k, cast in casts:
                values[k] = cast(values[k])
            results = entry(*values)
            results = [results] if single else list(results or ())
            for k in numbers:
                results[k] = numpy_class(function.results[k].type)(results[k]).item()
            return tuple(results)

        return run
