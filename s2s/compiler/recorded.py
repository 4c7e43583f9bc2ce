"""One call of a jitted function as an entry on the tape of host code. All that can be is worked out once per piece."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from s2s.frontend.values import Maybe, Tuple, Value
from s2s.ir.nodes import Var
from s2s.ir.types import is_array, is_number, numpy_class

if TYPE_CHECKING:
    from s2s.compiler.pieces import Piece


class Plan:
    """Where the values of a piece's sweeps come from. A leaf is of the arguments, a position is of the IR function."""

    def __init__(self, piece: Piece) -> None:
        function, pair, places = piece.primal.function, piece.sweeps.pair, piece.places
        count, atoms, live = len(function.params), (*function.params, *function.results), sorted(piece.sweeps.active)
        self.count, self.results = count, len(function.results)
        self.shadowed = [places[k] for k in live if k < count and is_array(atoms[k].type)]  # for the reverse sweep
        self.given = [places[k] for k in live if k < count and k in pair.flowing]  # for the forward sweep
        self.written = [places[k] for k in sorted(piece.sweeps.written) if k < count]
        self.kept = [places[k] for k in pair.kept if k < count]
        self.scalars = [places[k] for k in live if k < count and is_number(atoms[k].type)]
        self.classes = [numpy_class(atoms[k].type) for k in live if k < count and is_number(atoms[k].type)]
        self.kept_results = [k - count for k in pair.kept if k >= count]
        self.carried = [k for k in live if k >= count and k in pair.flowing]
        self.seeds = [(k, atoms[k].type) for k in live if k >= count and k not in pair.flowing]
        self.first_saved = self.results + len(self.carried)
        self.outputs = self.first_saved + len(pair.saved)
        self.gives_nothing = not self.results and getattr(piece.primal.result, "value", 0) is None


class Recorded:
    """Made from what the forward sweep gave. `flat` are the leaves that it was given, and `shadows` is by leaf."""

    __slots__ = ("active", "given", "kept", "lock", "made", "piece", "positions", "result", "shadows")

    def __init__(self, piece: Piece, flat: Sequence[Any], shadows: Sequence[Any], out: Sequence[Any]) -> None:
        plan = piece.plan
        self.piece, self.lock = piece, threading.Lock()  # a tape has one cursor
        self.given = [shadows[place] for place in plan.shadowed]
        self.kept = [flat[place] for place in plan.kept]
        self.result: Any = None
        self.active: Sequence[bool] = ()  # these two are for each leaf of the result
        self.shadows: Sequence[Any] = ()
        if not plan.gives_nothing:
            self._take_results(out)
        self.kept += out[plan.first_saved :]

    def _take_results(self, out: Sequence[Any]) -> None:
        piece, plan = self.piece, self.piece.plan
        self.made = made = dict(zip(plan.carried, out[plan.results :], strict=False))
        for k, kind in plan.seeds:
            if is_array(kind):
                value = out[k - plan.count]
                made[k] = np.zeros(value.shape, value.dtype, "F" if kind.layout == "F" else "C")
        self.kept += [out[k] for k in plan.kept_results]
        self.result, self.positions = result_of(piece.primal.result, iter(enumerate(out, plan.count)))
        self.active = [k in piece.sweeps.active for k in self.positions]
        self.shadows = list(map(made.get, self.positions))  # type: ignore[arg-type]

    def pull(self, adjoints: Sequence[Any], through: Callable[..., Any] | None = None) -> Sequence[Any]:
        """From the scalar adjoints of the result's leaves to those of the leaves `plan.scalars`."""
        piece, plan, seeds = self.piece, self.piece.plan, []
        for k, kind in plan.seeds:
            if k in self.made:
                seeds.append(self.made[k])
            else:
                seed = adjoints[self.positions.index(k)] if k in self.positions else None
                seed = 0 if seed is None else seed  # an outer derivative knows an active number by its identity
                seeds.append(seed if through else numpy_class(kind)(seed))
        with self.lock:
            if through:
                return through(piece.routine(1), *self.given, *seeds, *self.kept)
            found = piece.entry(1)(*self.given, *seeds, *self.kept)
        if len(plan.classes) < 2:
            return (plan.classes[0](found),) if plan.classes else ()
        return [number(value) for number, value in zip(plan.classes, found, strict=True)]


def result_of(pattern: Value, values: Any) -> tuple[Any, list[int | None]]:
    """The result as a plain call gives it, and for each of its leaves the position in the IR function.

    `values` is an iterator over the positions, each with its value.
    """
    if isinstance(pattern, Var):
        position, value = next(values)
        return value, [position]
    if isinstance(pattern, Tuple):
        parts = [result_of(item, values) for item in pattern.items]
        items = [item for item, _ in parts]
        return pattern.cls(*items) if pattern.fields else tuple(items), [k for _, own in parts for k in own]
    if isinstance(pattern, Maybe):
        present, inner = next(values)[1], result_of(pattern.value, values)
        return inner if present else (None, [None])
    return pattern.value, [None]
