"""The two sweeps of a jitted function that host code calls, in each variant that has been asked for."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from s2s import numba_internals
from s2s.backends.loader import load
from s2s.checkpoint.allowance import OVERFLOW, fallback_budget
from s2s.checkpoint.budget import Budget, under
from s2s.checkpoint.effects import tapped
from s2s.compiler import arguments
from s2s.compiler.arguments import leaves
from s2s.compiler.checkpointed import Checkpointed, checkpointed
from s2s.compiler.copyable import Copyable, needed_later
from s2s.compiler.frozen import Frozen
from s2s.compiler.leftovers import needs_tidying, tidied
from s2s.compiler.overflow import Watch
from s2s.compiler.pairs import Sweeps, pair_module
from s2s.compiler.pipeline import Mode, Primal, compiling, lower
from s2s.compiler.recorded import Plan, Recorded, result_of
from s2s.compiler.routines import Routine, derived
from s2s.compiler.specialised import compiled
from s2s.differentiate.statements import has_tangent
from s2s.errors import Error, unmasked
from s2s.ir.types import is_number
from s2s.runtime import TAPE
from s2s.settings import jit_disabled

__all__ = ["leaves", "piece_for", "result_of", "variants_for"]


@dataclass
class Piece:
    primal: Primal
    sweeps: Sweeps
    places: list[int]  # for each parameter of the IR function, its leaf of the arguments
    functions: list[Any]
    entries: dict[int, Any] = field(default_factory=dict)
    routines: dict[int, Routine] = field(default_factory=dict)
    watch: Watch | None = None
    remake: Any = None  # gives the sweeps again, from other adjoints
    bounded: Piece | None = None
    copied: Sequence[int] = ()  # the steady leaves that the reverse sweep needs

    @functools.cached_property
    def plan(self) -> Plan:
        return Plan(self)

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
                adjoints = checkpointed(self.sweeps.adjoints, self.primal.root, Mode(), False)
                sweeps = self.remake(mode=Mode(), adjoints=adjoints)
                self.bounded = Piece(self.primal, sweeps, self.places, load(sweeps.module))
        return self.bounded

    def forward(self, args: Sequence[Any], budget: Budget | None) -> tuple[Any, Any]:
        """The results of the forward sweep, or `OVERFLOW` and the lines that it has printed."""
        entry, count = self.entries.get(0) or self.entry(0), self.plan.outputs
        if self.watch is not None:
            out, printed = self.watch.run(entry, args)
            return out if out is OVERFLOW else (out,) if count == 1 else out or (), printed
        if isinstance(self.sweeps.adjoints, Checkpointed):
            with under(budget):
                return self.sweeps.adjoints.runner(self.run)(0, args, count), None
        out = entry(*args)
        return (out,) if count == 1 else out or (), None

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
                entries = {k: compiled(self.functions[k], self.sweeps.kinds[k], self.functions[k]) for k in (0, 1)}
                unguarded = self.watch is None and not isinstance(self.sweeps.adjoints, Checkpointed)
                if unguarded and needs_tidying(self.primal, self.sweeps.module):
                    entries[0] = tidied(entries[0])
                self.entries = entries
        return self.entries[which]

    def run(self, which: int, args: Sequence[Any], count: int) -> list[Any]:
        """Call a sweep, and give its `count` results."""
        try:
            results = self.entry(which)(*args)
        except SystemError as error:
            raise unmasked(error) from None
        return [results] if count == 1 else list(results or ())


class Variants:
    """The pieces of a function for one list of argument types, with the same leaves active and overlapping."""

    def __init__(self, function: Any, args: tuple[Any, ...], active: Sequence[bool], overlaps: Any) -> None:
        self.is_routine = isinstance(function, Routine)
        kinds = function.primal.kinds if self.is_routine else arguments.types_of(function, args)
        self.nested = any(isinstance(arg, tuple) for arg in args)
        self.places = places = arguments.dynamic_leaves(kinds)
        with compiling():
            self.primal: Primal = function.primal if self.is_routine else lower(function, kinds, Mode())
        ir, self.frozen = self.primal.function, Frozen(self.primal)
        self.inputs = [k for k, place in enumerate(places) if active[place]]
        for param in (ir.params[k] for k in self.inputs):
            if not (has_tangent(param.type) or is_number(param.type)):
                cause = f"`{param.name}` is a {param.type}, which compiled code cannot be differentiated in"
                raise Error(cause, "Pass its numbers as an array or a tuple.", ir.at.span)
        # What reads a tape later may be active.
        self.inputs += [k for k, atom in enumerate(ir.results, len(places)) if atom.type == TAPE]
        self.groups = frozenset(frozenset(map(places.index, group)) for group in overlaps)
        self.hold, self.pieces = self.primal.assumptions.hold, dict[Hashable, Piece]()

    @functools.cached_property
    def copyable(self) -> Copyable:
        with compiling():
            return Copyable(self.primal, self.places, frozenset().union(*self.groups))

    def piece(self, steady: tuple[int, ...] = (), closed: bool = False) -> Piece:
        """The leaves at the places `steady` are sure not to change between the sweeps. `closed` is as in `Mode`."""
        piece = self.pieces.get((steady, closed))
        if piece is None:
            primal, unchanging = self.primal, [self.places.index(place) for place in steady]
            remake = functools.partial(
                pair_module, primal, self.inputs, overlaps=self.groups, steady=unchanging, apart=True
            )
            with compiling():
                sweeps = remake(mode=Mode(closed=closed))
                watch = None if self.is_routine else Watch.of(primal, sweeps.adjoints)
                piece = Piece(primal, sweeps, self.places, load(sweeps.module), watch=watch, remake=remake)
                piece.copied = [self.places[k] for k in unchanging if needed_later(sweeps, k)]
            self.pieces[steady, closed] = piece
        return piece

    def record(
        self,
        args: tuple[Any, ...],
        flat: list[Any],
        shadows: list[Any],
        shadow_of: Callable[[Any], Any],
        piece: Piece,
        copies: Mapping[int, Any] | None = None,
        budget: Budget | None = None,
    ) -> Recorded:
        """Run the forward sweep of one of the pieces, with `copies` in the place of some leaves.

        `shadows` has, by leaf, those that are at hand. It is given the others that the sweeps take.
        """
        if budget is not None and piece.watch is not None:
            piece = piece.checkpointed()
        given, own, seen = _shadows_given(piece.plan, flat, shadows, shadow_of), args, flat
        if copies:
            seen = list(flat)
            for place, copy in copies.items():
                seen[place] = copy
            own = _replaced(args, iter(seen)) if self.nested else tuple(seen)
        try:
            out, printed = piece.forward((*own, *given) if given else own, budget)
        except SystemError as error:
            raise unmasked(error) from None
        if out is OVERFLOW:
            with fallback_budget() as fallback, tapped(printed):
                return self.record(args, flat, shadows, shadow_of, self.piece(), None, fallback)
        return Recorded(piece, seen, shadows, out)

    def record_through(
        self, flat: list[Any], shadows: list[Any], shadow_of: Callable[[Any], Any], through: Callable[..., Any]
    ) -> Recorded:
        """The same in sight of an outer derivative: `through` is handed a `Routine` to call."""
        piece = self.piece()
        given = _shadows_given(piece.plan, flat, shadows, shadow_of)
        out = through(piece.routine(0), *(flat[place] for place in self.places), *given)
        return Recorded(piece, flat, shadows, out)


def _shadows_given(plan: Plan, flat: list[Any], shadows: list[Any], shadow_of: Callable[[Any], Any]) -> list[Any]:
    for place in plan.shadowed:
        if shadows[place] is None:
            shadows[place] = shadow_of(flat[place])
    if not plan.given:
        return plan.given
    return [shadows[place] if place in plan.shadowed else shadow_of(flat[place]) for place in plan.given]


_VARIANTS: weakref.WeakKeyDictionary[Any, dict[Hashable, Variants]] = weakref.WeakKeyDictionary()


def variants_for(function: Any, args: tuple[Any, ...], active: Sequence[bool]) -> Variants:
    """`args` has one value for each parameter, and `active` a flag for each leaf."""
    overlaps = arguments.overlapping_arrays(leaves(args))
    key = isinstance(function, Routine) or numba_internals.fingerprint(args), tuple(active), overlaps, jit_disabled()
    table = _VARIANTS.setdefault(function, {})
    if key not in table or not table[key].hold():
        table[key] = Variants(function, args, active, overlaps)
    return table[key]


def piece_for(function: Any, args: tuple[Any, ...], active: Sequence[bool], steady: tuple[int, ...] = ()) -> Piece:
    return variants_for(function, args, active).piece(steady)


def _replaced(node: tuple[Any, ...], flat: Iterator[Any]) -> Any:
    items = [_replaced(item, flat) if isinstance(item, tuple) else next(flat) for item in node]
    return tuple.__new__(type(node), items)
