"""A call of a jitted function from Python that carries tangents, in one direction or several."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from s2s import numba_internals
from s2s.backends.loader import jit_disabled
from s2s.compiler import arguments
from s2s.compiler.pieces import result_of
from s2s.compiler.pipeline import Mode, Primal, compiling, lower
from s2s.compiler.routines import Routine, derived, is_repeatable, tangent_of
from s2s.compiler.second_order import gradient_primal
from s2s.differentiate.statements import has_derivative
from s2s.errors import Error, Span
from s2s.frontend.values import slots
from s2s.ir.builder import NOTHING
from s2s.ir.types import Type, is_array, is_reference, numpy_class

Seeds = Mapping[int, Any]
"""One direction: a tangent for each active leaf of the arguments, by its place among the leaves."""


class Lowered:
    """A jitted function for one list of argument types."""

    def __init__(self, dispatcher: Any, primal: Primal, of_gradient: bool = False) -> None:
        self.dispatcher, self.primal, self.of_gradient = weakref.ref(dispatcher), primal, of_gradient
        self.name = dispatcher.__name__
        self.routine, self.places = Routine(primal), arguments.dynamic_leaves(primal.kinds)
        self._pushes: dict[Hashable, Push] = {}
        self._gradients: dict[tuple[int, ...], Lowered] = {}

    @cached_property
    def repeatable(self) -> bool:
        return is_repeatable(self.primal.program)

    def gradient(self, argnums: tuple[int, ...]) -> Lowered:
        """The function that gives this one's value and gradient."""
        if argnums not in self._gradients:
            with compiling():
                made = Lowered(self.dispatcher(), gradient_primal(self.primal, argnums, False), True)
            self._gradients[argnums] = made
        return self._gradients[argnums]

    def push(self, active: tuple[int, ...], directions: int) -> Push:
        if (active, directions) not in self._pushes:
            with compiling():
                self._pushes[active, directions] = Push(self, active, directions)
        return self._pushes[active, directions]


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


class Push:
    """Of a gradient, only the tangents are computed: the value's own leaves come back as None."""

    def __init__(self, source: Lowered, active: tuple[int, ...], directions: int) -> None:
        self.source, primal, params = source, source.primal, source.primal.function.params
        inputs = [k for k, place in enumerate(source.places) if place in active]
        self.tangent = tangent = tangent_of(primal, inputs, directions=directions, finite=True)
        made, self.count = tangent.primal, len(primal.function.results)
        if source.of_gradient:
            kept, results = len(list(slots(primal.result.items[0]))), made.function.results
            results = (*results[:kept], *[NOTHING] * (self.count - kept), *results[self.count :])
            made = derived(made, {**made.program, made.root: replace(made.function, results=results)}, made.root)
        self.routine = Routine(made)
        memory = [k for k, param in enumerate(params) if is_reference(param.type)]
        self.clashes = [(a, b) for a in sorted(tangent.written) for b in memory if b != a]
        self.verified = not (primal.assumptions.unverified and source.repeatable)

    def __call__(self, args: tuple[Any, ...], seeds: Sequence[Seeds]) -> tuple[Any, list[list[Any]]]:
        """The result, and for each direction the tangent of each of its leaves, or None where that is constant."""
        source, tangent, flat = self.source, self.tangent, arguments.leaves(args)
        values, params = [flat[place] for place in source.places], source.primal.function.params
        for a, b in self.clashes:
            if arguments.share_memory(values[a], values[b]):
                raise arguments.overlap_refusal(source.primal.function, source.name, a, b)
        before = None if self.verified else self.protected(args)
        shadows = [
            self._seed(k, values, own.get(source.places[k]), params[k].type) for own in seeds for k in tangent.given
        ]
        out = self.routine(*values, *shadows)
        result, positions = result_of(source.primal.result, iter(enumerate(out[: self.count])))
        if before is not None:
            self._compare_with_plain_call(result[0] if source.of_gradient else result, before)
        size = len(tangent.returned)
        parts = (dict(zip(tangent.returned, out[self.count + k * size :], strict=False)) for k in range(len(seeds)))
        return result, [[part.get(position) for position in positions] for part in parts]  # type: ignore[arg-type]

    def protected(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments, with a copy of whatever a call may overwrite."""
        return arguments.with_copies(args, {self.source.places[k] for k in self.tangent.written})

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
