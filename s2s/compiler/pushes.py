"""A call of a jitted function from Python that carries tangents, in one direction or several."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from s2s import numba_internals
from s2s.analysis.effects import Effects
from s2s.compiler import arguments
from s2s.compiler.gradients import Argnums
from s2s.compiler.pieces import result_of
from s2s.compiler.pipeline import Mode, Primal, compiling, lower
from s2s.compiler.routines import Routine, derived, is_repeatable, tangent_of
from s2s.compiler.second_order import gradient_primal
from s2s.differentiate.statements import has_derivative
from s2s.errors import Error, Span
from s2s.frontend.values import is_scalar, slots
from s2s.ir.builder import NOTHING
from s2s.ir.nodes import Var
from s2s.ir.types import Type, holds_floats, is_array, is_reference, numpy_class
from s2s.optimize.directions import with_known_tangents
from s2s.optimize.simplify import size
from s2s.settings import jit_disabled

_DIRECTIONS, _MOST_DIRECTIONS = 12, 32
_MOST_STATEMENTS = 6000  # of a primal, times the directions

Seeds = Mapping[int, Any]
"""One direction: a tangent for each active leaf of the arguments, by its place among the leaves."""


class Pushed(NamedTuple):
    value: Any
    tangents: list[list[Any]]  # for each direction and each leaf of the value, a tangent, or None where it is constant
    rows: np.ndarray | None  # if one array has tangents, these may be the rows of one array


class Lowered:
    """A jitted function for one list of argument types, or its gradient."""

    def __init__(self, dispatcher: Any, primal: Primal, of_gradient: bool = False) -> None:
        """The result of a gradient's `primal` is the pair of the function's value and the gradient."""
        self.dispatcher, self.primal, self.of_gradient = weakref.ref(dispatcher), primal, of_gradient
        self.name = dispatcher.__name__
        self.routine, self.places = Routine(primal), arguments.dynamic_leaves(primal.kinds)
        self.gives_one_number = is_scalar(primal.result)
        kinds = [atom.type for atom in (*primal.function.params, *primal.function.results)]
        self.has_containers = any(holds_floats(kind) and not has_derivative(kind) for kind in kinds)
        self.rehearsed: tuple[Hashable, int] = None, 0  # the shapes of the latest rehearsal, and its result's size
        self._pushes: dict[Hashable, Push] = {}
        self._gradients: dict[Argnums, Lowered] = {}

    @cached_property
    def repeatable(self) -> bool:
        return is_repeatable(self.primal.program)

    @cached_property
    def written(self) -> frozenset[int]:
        return Effects(self.primal.program).behaviour[self.primal.root].writes

    @cached_property
    def widest(self) -> int:
        """The most directions that one sweep can carry, since the code grows with each."""
        return max(2, min(_MOST_DIRECTIONS, _MOST_STATEMENTS // sum(map(size, self.primal.program.values()), 1)))

    @property
    def width(self) -> int:
        """The most directions that pay."""
        return max(2, min(_DIRECTIONS, self.widest // 2))

    def has_rules(self, forward: bool) -> bool:
        """Whether every custom rule on the way has this direction."""
        rules = (getattr(function.rule, "rule", None) for function in self.primal.program.values())
        return all(rule.tangent if forward else rule.forward for rule in rules if rule)

    def protected(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments, with a copy of whatever a call may overwrite."""
        return arguments.with_copies(args, {self.places[k] for k in self.written}) if self.written else args

    def rehearse(self, args: tuple[Any, ...]) -> Any:
        """The result of a call that leaves the arguments as they are."""
        flat = arguments.leaves(self.protected(args))
        return result_of(self.primal.result, iter(enumerate(self.routine(*(flat[k] for k in self.places)))))[0]

    def gradient(self, argnums: Argnums) -> Lowered:
        if argnums not in self._gradients:
            with compiling():
                made = Lowered(self.dispatcher(), gradient_primal(self.primal, argnums, False), True)
            self._gradients[argnums] = made
        return self._gradients[argnums]

    def push(self, active: tuple[int, ...], directions: int, only_tangents: bool = False, units: Any = None) -> Push:
        """`units`, the shapes of the active leaves, promises that the directions are the unit vectors, in order."""
        key = active, directions, only_tangents, units
        if key not in self._pushes:
            with compiling():
                self._pushes[key] = Push(self, *key)
        return self._pushes[key]


_LOWERED: weakref.WeakKeyDictionary[Any, dict[Hashable, Lowered]] = weakref.WeakKeyDictionary()


def lowered(dispatcher: Any, args: tuple[Any, ...]) -> Lowered:
    """`args` has one value for each parameter."""
    try:
        key = numba_internals.fingerprint(args), jit_disabled()
    except (ValueError, TypeError):
        key = arguments.types_of(dispatcher, args), jit_disabled()
    table = _LOWERED.setdefault(dispatcher, {})
    if key not in table or not table[key].primal.assumptions.hold():
        with compiling():
            table[key] = Lowered(dispatcher, lower(dispatcher, arguments.types_of(dispatcher, args), Mode()))
    return table[key]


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
        self.verified = not (primal.assumptions.unverified and source.repeatable)
        plain = primal.result.items[0] if source.of_gradient else primal.result
        compared = 0 if self.verified else len(list(slots(plain)))  # the results that a plain call will check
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
        before = None if self.verified else source.protected(args)
        out = self.routine(*values, *self._shadows(values, seeds))
        own = ((k, out[self.dropped.get(k, k)]) for k in range(self.count))
        result, positions = result_of(source.primal.result, own)
        if before is not None:
            self._compare_with_plain_call(result[0] if source.of_gradient else result, before)
        each = len(tangent.returned)
        parts = (dict(zip(tangent.returned, out[self.count + k * each :], strict=False)) for k in range(len(seeds)))
        if source.of_gradient:
            result, positions = result[1], positions[1:]
        tangents = [[part.get(position) for position in positions] for part in parts]  # type: ignore[arg-type]
        return Pushed(result, tangents, out[-1] if len(out) > self.count + each * len(seeds) else None)

    def with_seeds(self, args: tuple[Any, ...], seeds: Sequence[Seeds]) -> Callable[[list[Any]], np.ndarray] | None:
        """After a call that gave `rows`: from the leaves of like arguments to theirs, if a call has no effects."""
        if self.tangent.written or not self.source.repeatable:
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

    def _compare_with_plain_call(self, ours: Any, args: tuple[Any, ...]) -> None:
        """Numba has frozen constants that it does not show, so see whether they are still what the source says."""
        primal = self.source.primal
        plain: Any = self.source.dispatcher()
        if not numba_internals.compiled_for(plain, primal.kinds):
            plain = numba_internals.private_copy(plain, checked=True)
        theirs = plain(*args[:-1], *args[-1]) if arguments.is_variadic(plain) else plain(*args)
        single = any(getattr(leaf, "dtype", None) in (np.float32, np.complex64) for leaf in arguments.leaves(args))
        for a, b in zip(arguments.leaves((ours,)), arguments.leaves((theirs,)), strict=True):
            if np.asarray(a).dtype.kind in "fc":
                slack = (1e-3 if single else 1e-8) * (np.max(np.abs(b), initial=0, where=np.isfinite(b)) + 1e-4)
                if np.shape(a) != np.shape(b) or not np.allclose(a, b, 0, slack, equal_nan=True):
                    changed = primal.assumptions.unverified
                    raise Error(
                        f"{', '.join(f'`{name}`' for name in changed)} has changed since Numba froze it",
                        "Pass the value as an argument, or call .recompile() on the functions that read it.",
                        Span.of(next(iter(changed.values()))),
                    )
        self.verified = True
