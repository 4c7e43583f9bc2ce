"""A call of a jitted function from Python that carries tangents, in one direction or several."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from s2s.compiler import arguments
from s2s.compiler.lowered import Lowered
from s2s.compiler.pipeline import compiling
from s2s.compiler.recorded import result_of
from s2s.compiler.routines import Routine, derived, tangent_of
from s2s.differentiate.statements import has_derivative
from s2s.frontend.templates import slots
from s2s.ir.builder import NOTHING
from s2s.ir.nodes import Var
from s2s.ir.types import Type, is_array, is_reference, numpy_class
from s2s.optimize.directions import with_known_tangents

Seeds = Mapping[int, Any]
"""One direction: a tangent for each active leaf of the arguments, by its place among the leaves."""


class Pushed(NamedTuple):
    value: Any
    tangents: list[list[Any]]  # for each direction and each leaf of the value, a tangent, or None where it is constant
    rows: np.ndarray | None  # if one array has tangents, these may be the rows of one array


def push_of(source: Lowered, active: tuple[int, ...], directions: int, only_tangents: bool, units: Any = None) -> Push:
    """`units`, the shapes of the active leaves, promises that the directions are the unit vectors, in order."""
    key = active, directions, only_tangents, units
    if key not in source.pushes:
        with compiling():
            source.pushes[key] = Push(source, *key)
    return source.pushes[key]


def _unit_seeds(places: Sequence[int], shapes: Sequence[tuple[int, ...]]) -> list[Seeds]:
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    units = (zip(places, np.split(unit, ends[:-1]), shapes, strict=True) for unit in np.eye(ends[-1]))
    return [{place: part.reshape(shape) for place, part, shape in parts} for parts in units]


class Push:
    """With `only_tangents`, a result that has a tangent need not be computed, and that tangent stands in for it."""

    def __init__(
        self, source: Lowered, active: tuple[int, ...], directions: int, only_tangents: bool, units: Any
    ) -> None:
        self.source, primal, params = source, source.primal, source.primal.function.params
        inputs = [k for k, place in enumerate(source.places) if place in active]
        self.tangent = tangent = tangent_of(primal, inputs, directions=directions, finite=True)
        made, self.count = tangent.primal, len(primal.function.results)
        function = made.function
        plain = primal.result.items[0] if source.of_gradient else primal.result
        compared = len(list(slots(plain))) if source.frozen.pending else 0  # the results that a plain call will check
        self.dropped = {k: self.count + j for j, k in enumerate(tangent.returned) if only_tangents and k >= compared}
        if self.dropped:
            results = (NOTHING if k in self.dropped else result for k, result in enumerate(function.results))
            function = replace(function, results=tuple(results))
        self.units = [] if units is None else _unit_seeds(active, units)
        if self.units:
            function = with_known_tangents(function, self._known(self.units))
        if function is not made.function:
            made = derived(made, {**made.program, made.root: function}, made.root)
        arrays = [k for k, position in enumerate(tangent.returned) if is_array(primal.function.results[position].type)]
        rows = [self.count + k * len(tangent.returned) + arrays[0] for k in range(directions) if len(arrays) == 1]
        self.routine = Routine(made, rows if directions > 1 else ())
        memory = [k for k, param in enumerate(params) if is_reference(param.type)]
        self.clashes = [(a, b) for a in sorted(tangent.written) for b in memory if b != a]

    def __call__(self, args: tuple[Any, ...], seeds: Sequence[Seeds]) -> Pushed:
        source, tangent, flat = self.source, self.tangent, arguments.leaves(args)
        values = [flat[place] for place in source.places]
        for a, b in self.clashes:
            if arguments.share_memory(values[a], values[b]):
                raise arguments.overlap_refusal(source.primal.function, source.name, a, b)
        check = source.frozen.expect(source.dispatcher(), args)
        out = self.routine(*values, *self._shadows(values, seeds))
        own = ((k, out[self.dropped.get(k, k)]) for k in range(self.count))
        result, positions = result_of(source.primal.result, own)
        if check:
            check(result[0] if source.of_gradient else result, args)
        each = len(tangent.returned)
        parts = (dict(zip(tangent.returned, out[self.count + k * each :], strict=False)) for k in range(len(seeds)))
        if source.of_gradient:
            result, positions = result[1], positions[1:]
        tangents = [[part.get(position) for position in positions] for part in parts]  # type: ignore[arg-type]
        return Pushed(result, tangents, out[-1] if len(out) > self.count + each * len(seeds) else None)

    def with_seeds(self, args: tuple[Any, ...], seeds: Sequence[Seeds]) -> Callable[[list[Any]], np.ndarray] | None:
        """After a call that gave `rows`: from the leaves of like arguments to theirs, if a call has no effects."""
        if self.tangent.written or self.source.frozen.pending or not self.source.repeatable:
            return None
        routine, places, flat = self.routine, self.source.places, arguments.leaves(args)
        shadows = self._shadows([flat[place] for place in places], seeds)
        return lambda flat: routine(*[flat[place] for place in places], *shadows)[-1]

    def _shadows(self, values: list[Any], seeds: Sequence[Seeds]) -> list[Any]:
        places, params = self.source.places, self.source.primal.function.params
        return [self._seed(k, values, own.get(places[k]), params[k].type) for own in seeds for k in self.tangent.given]

    def _known(self, seeds: Sequence[Seeds]) -> dict[Var, Any]:
        """The value of each tangent parameter that is only read."""
        tangent, places = self.tangent, self.source.places
        shadows = tangent.primal.function.params[len(places) :]
        return {
            shadow: own[places[k]]
            for (own, k), shadow in zip(itertools.product(seeds, tangent.given), shadows, strict=True)
            if places[k] in own and k not in tangent.written
        }

    def _seed(self, k: int, values: list[Any], given: Any, kind: Type) -> Any:
        """The tangent as the routine needs it. It must leave the caller's own as it is."""
        if not is_array(kind):
            return 0.0 if given is None or not has_derivative(kind) else given
        order: Any = "F" if kind.layout == "F" else "C"
        if given is None:
            return np.zeros(values[k].shape, numpy_class(kind.dtype), order)
        given, written = np.asarray(given, values[k].dtype), self.tangent.written
        fits = given.flags.writeable and given.flags.aligned and (kind.layout == "A" or given.flags[order])
        touched = k in written or k in self.tangent.exposed
        if fits and not touched and not any(arguments.share_memory(given, values[j]) for j in written):
            return given
        return given.copy(order)
