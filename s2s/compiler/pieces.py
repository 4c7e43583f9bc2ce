"""One call of a jitted function as an entry on the tape of host code."""

from __future__ import annotations

import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from s2s import numba_internals
from s2s.backends.loader import jit_disabled, load
from s2s.checkpoint.allowance import OVERFLOW, fallback_budget
from s2s.checkpoint.budget import Budget, under
from s2s.checkpoint.effects import tapped
from s2s.compiler import arguments
from s2s.compiler.arguments import leaves
from s2s.compiler.checkpointed import Checkpointed, checkpointed
from s2s.compiler.overflow import Watch
from s2s.compiler.pairs import Sweeps, pair_module
from s2s.compiler.pipeline import Mode, Primal, compiling, lower
from s2s.compiler.routines import Routine, derived
from s2s.compiler.specialised import compiled
from s2s.differentiate.statements import has_tangent
from s2s.errors import Error
from s2s.frontend.values import Maybe, Tuple, Value
from s2s.ir.nodes import Var
from s2s.ir.types import is_array, is_number, numpy_class
from s2s.runtime import TAPE

__all__ = ["Recorded", "leaves", "record"]


@dataclass(frozen=True)
class Recorded:
    result: Any
    active: tuple[bool, ...]  # for each leaf of the result
    shadows: tuple[Any, ...]  # for each leaf of the result: the shadow of an active array
    written: tuple[bool, ...]  # for each leaf of the arguments
    pull: Callable[..., tuple[Any, ...]]  # from the result's scalar adjoints to the arguments', by leaf
    again: Callable[..., Any] | None = None  # for a call with no result: the same with other numbers, as a new `pull`


@dataclass
class Piece:
    primal: Primal
    sweeps: Sweeps
    places: list[int]  # for each parameter of the IR function, its leaf of the arguments
    functions: list[Any]
    entries: dict[Hashable, Any] = field(default_factory=dict)
    routines: dict[int, Routine] = field(default_factory=dict)
    watch: Watch | None = None
    remake: Any = None  # gives the sweeps again, from other adjoints
    bounded: Piece | None = None

    def replaceable(self, flat: Sequence[Any], steady: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        """By leaf, the copies that can stand for arguments: the function neither writes those nor passes them on."""
        changing = [
            flat[self.places[k]] for k in (*self.sweeps.written, *self.sweeps.pair.flowing) if k < len(self.places)
        ]
        return {
            place: steady[id(leaf)]
            for place in self.places
            if id(leaf := flat[place]) in steady and not any(np.may_share_memory(leaf, other) for other in changing)
        }

    def checkpointed(self) -> Piece:
        if self.bounded is None:
            with compiling():
                sweeps = self.remake(checkpointed(self.sweeps.adjoints, self.primal.root, Mode(), False))
                self.bounded = Piece(self.primal, sweeps, self.places, load(sweeps.module))
        return self.bounded

    def forward(self, args: Sequence[Any], count: int, budget: Budget | None) -> tuple[Any, Any]:
        """The results of the forward sweep, or `OVERFLOW` and the lines that it has printed."""
        if isinstance(self.sweeps.adjoints, Checkpointed):
            self.entry(0)
            with under(budget):
                return self.sweeps.adjoints.runner(self.run)(0, args, count), None
        if self.watch is None:
            return self.run(0, args, count), None
        self.entry(0)
        return self.watch.run(lambda *given: self.run(0, given, count), args)

    def routine(self, which: int) -> Routine:
        """A sweep in a form that can be differentiated."""
        if which not in self.routines:
            pair, made = self.sweeps.pair, self.sweeps.adjoints
            with compiling():
                root = pair.reverse if which else pair.forward
                self.routines[which] = Routine(derived(self.primal, made.functions, root, made.differentiated))
        return self.routines[which]

    def entry(self, which: int) -> Any:
        """Both sweeps are compiled before either runs, so that a failure has no effects."""
        if not self.entries:
            with compiling():
                self.entries = {k: compiled(self.functions[k], self.sweeps.kinds[k], self.functions[k]) for k in (0, 1)}
        return self.entries[which]

    def run(self, which: int, args: Sequence[Any], count: int) -> list[Any]:
        """Call a sweep, and give its `count` results."""
        results = self.entry(which)(*args)
        return [results] if count == 1 else list(results or ())


_PIECES: weakref.WeakKeyDictionary[Any, dict[Hashable, Piece]] = weakref.WeakKeyDictionary()


def piece_for(
    function: Any, args: tuple[Any, ...], active: Sequence[bool], apart: bool = True, steady: tuple[int, ...] = ()
) -> Piece:
    """The leaves at the places `steady` are sure not to change between the sweeps."""
    flat = leaves(args)
    overlaps = arguments.overlapping({k: leaf for k, leaf in enumerate(flat) if isinstance(leaf, np.ndarray)})
    is_routine = isinstance(function, Routine)
    key = (is_routine or numba_internals.fingerprint(args), tuple(active), overlaps, apart, steady, jit_disabled())
    table = _PIECES.setdefault(function, {})
    if key not in table or not table[key].primal.assumptions.hold():
        kinds = function.primal.kinds if is_routine else arguments.types_of(function, args)
        places = arguments.dynamic_leaves(kinds)
        with compiling():
            primal = function.primal if is_routine else lower(function, kinds, Mode(apart=apart))
            inputs = [k for k, place in enumerate(places) if active[place]]
            for param in (primal.function.params[k] for k in inputs):
                if not (has_tangent(param.type) or is_number(param.type)):
                    cause = f"`{param.name}` is a {param.type}, which compiled code cannot be differentiated in"
                    raise Error(cause, "Pass its numbers as an array or a tuple.", primal.function.at.span)
            groups = frozenset(frozenset(map(places.index, group)) for group in overlaps)
            results = enumerate(primal.function.results, len(places))
            inputs += [k for k, atom in results if atom.type == TAPE]  # what reads it later may be active
            unchanging = [places.index(k) for k in steady]
            remake = functools.partial(pair_module, primal, inputs, Mode(), groups, apart, unchanging)
            sweeps = remake()
            watch = None if is_routine else Watch.of(primal, sweeps.adjoints)
            table[key] = Piece(primal, sweeps, places, load(sweeps.module), watch=watch, remake=remake)
    return table[key]


def record(
    function: Any,
    args: tuple[Any, ...],
    active: Sequence[bool],
    shadow_of: Callable[[Any], Any],
    apart: bool = True,
    through: Callable[..., Any] | None = None,
    budget: Budget | None = None,
    steady: Mapping[int, np.ndarray] | None = None,
) -> Recorded:
    """Run the forward sweep. Without `apart`, nothing may overwrite the arguments or the result before the one pull.

    An outer derivative sees a sweep if it gives `through`, here or to the pull: that is handed a `Routine` to call.
    `steady` gives, by the identity of an array, a copy that will never change. What is read from that is not saved.
    """
    if not isinstance(function, Routine) and arguments.is_variadic(function):
        args = arguments.bound(function, args, {})
    piece, flat = piece_for(function, args, active, apart), leaves(args)
    direct = through is None and not isinstance(function, Routine)
    if direct and steady and (copies := piece.replaceable(flat, steady)):
        piece, args = (
            piece_for(function, args, active, apart, tuple(copies)),
            _replaced(args, copies, itertools.count()),
        )
    if direct and budget is not None and piece.watch is not None:
        piece = piece.checkpointed()
    ir, pair, live = piece.primal.function, piece.sweeps.pair, sorted(piece.sweeps.active)
    count, atoms = len(ir.params), (*ir.params, *ir.results)
    values = [flat[place] for place in piece.places]
    shadows = {k: shadow_of(values[k]) for k in live if k < count and is_array(atoms[k].type)}
    carried = [k for k in live if k >= count and k in pair.flowing]
    given = [shadows[k] if k in shadows else shadow_of(values[k]) for k in live if k < count and k in pair.flowing]
    if direct:
        out, printed = piece.forward((*args, *given), len(ir.results) + len(carried) + len(pair.saved), budget)
        if out is OVERFLOW:
            with fallback_budget() as own, tapped(printed):
                return record(function, args, active, shadow_of, apart, None, own)
    else:
        out = list(through(piece.routine(0), *values, *given) if through else piece.routine(0)(*values, *given))
    values += out[: len(ir.results)]
    made = dict(zip(carried, out[len(ir.results) :], strict=False))
    seeds = [k for k in live if k >= count and k not in pair.flowing]
    made.update(
        {
            k: np.zeros(values[k].shape, values[k].dtype, "F" if atoms[k].type.layout == "F" else "C")
            for k in seeds
            if is_array(atoms[k].type)
        }
    )
    values[:count] = map(leaves(args).__getitem__, piece.places) if steady else values[:count]
    kept = [*(values[k] for k in pair.kept), *out[len(ir.results) + len(carried) :]]
    result, positions = result_of(piece.primal.result, iter(enumerate(values[count:], count)))
    scalars = [k for k in live if k < count and is_number(atoms[k].type)]
    lock, size = threading.Lock(), len(flat)  # a tape has one cursor

    def pull(adjoints: Sequence[Any], through: Callable[..., Any] | None = None, kept: Any = kept) -> tuple[Any, ...]:
        known = {k: adjoint for k, adjoint in zip(positions, adjoints, strict=True) if adjoint is not None}

        def typed(k: int, value: Any) -> Any:  # an outer derivative knows an active number by its identity
            return value if through else numpy_class(atoms[k].type)(value)

        given = (*shadows.values(), *(made[k] if k in made else typed(k, known.get(k, 0)) for k in seeds), *kept)
        with lock:
            found = through(piece.routine(1), *given) if through else piece.run(1, given, len(scalars))
        by_leaf = {piece.places[k]: typed(k, value) for k, value in zip(scalars, found, strict=True)}
        return tuple(by_leaf.get(k) for k in range(size))

    def again(others: Sequence[Any]) -> tuple[Any, list[Any]]:
        """Gives the pull, and what is saved. The arguments are numbers and the same arrays."""
        now = [old if type(old) is np.ndarray else new for old, new in zip(args, others, strict=True)]
        saved = piece.run(0, (*now, *given), len(pair.saved))
        return functools.partial(pull, kept=[*(now[piece.places[k]] for k in pair.kept), *saved]), saved

    repeats = budget is not None and direct and not (ir.results or piece.watch or piece.bounded or piece.remake is None)
    written = {piece.places[k] for k in piece.sweeps.written}
    flags = tuple(k in piece.sweeps.active for k in positions)
    outputs, changes = tuple(map(made.get, positions)), tuple(k in written for k in range(size))  # type: ignore[arg-type]
    return Recorded(result, flags, outputs, changes, pull, again if repeats else None)


def _replaced(node: Any, copies: Mapping[int, Any], places: Iterator[int]) -> Any:
    if isinstance(node, tuple):
        return tuple.__new__(type(node), [_replaced(item, copies, places) for item in node])
    return copies.get(next(places), node)


def result_of(pattern: Value, values: Iterator[tuple[int, Any]]) -> tuple[Any, list[int | None]]:
    """The result as a plain call gives it, and for each of its leaves the position in the IR function."""
    if isinstance(pattern, Tuple):
        parts = [result_of(item, values) for item in pattern.items]
        items = [item for item, _ in parts]
        return pattern.cls(*items) if pattern.fields else tuple(items), [k for _, own in parts for k in own]
    if isinstance(pattern, Maybe):
        present, inner = next(values)[1], result_of(pattern.value, values)
        return inner if present else (None, [None])
    if isinstance(pattern, Var):
        position, value = next(values)
        return value, [position]
    return pattern.value, [None]
