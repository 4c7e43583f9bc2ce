"""Both sweeps of a jitted function, worked out once so that a call of a small function costs little."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2s.compiler import arguments, pieces
from s2s.compiler.pipeline import Mode, compiling, lower
from s2s.compiler.specialised import Gradients
from s2s.host import kernels
from s2s.host.arithmetic import scale
from s2s.ir.nodes import Var
from s2s.ir.types import is_array, is_number, numpy_class

Pullback = Callable[[Sequence[Any]], Sequence[Any]]  # from an adjoint or None for each result, to one for each input
Sweeps = Callable[[tuple[Any, ...]], tuple[Any, Pullback]]


class Plan:
    """For one list of argument types. The `borrowed` arguments do not change between the sweeps, unless `written`."""

    def __init__(self, function: Any, args: tuple[Any, ...], borrowed: Sequence[int], active: Sequence[int]) -> None:
        with compiling():
            primal = lower(function, arguments.types_of(function, args), Mode())
        self.hold, self.result, self.active = primal.assumptions.hold, primal.result, tuple(active)
        starts = np.cumsum([0, *(len(arguments.leaves((arg,))) for arg in args)]).tolist()
        written = kernels.written_by(function, args)
        self.writes, self.written = any(written), [k for k in borrowed if written[starts[k]]]
        self.fused = bool(active) and kernels.only_measures(function, args)
        self.gives_one_new_value = self.fused
        self.pair: Sweeps | None = None
        if active and not self.fused:
            mask = [place in {starts[k] for k in active} for place in range(starts[-1])]
            piece = pieces.piece_for(function, args, mask, steady=tuple(starts[k] for k in borrowed))
            nested = any(isinstance(arg, tuple) for arg in args)
            self.pair = _two_sweeps(piece, [piece.places.index(starts[k]) for k in active], nested)
            self.gives_one_new_value = isinstance(self.result, Var) and len(piece.places) in piece.sweeps.active

    def sweeps(self, function: Any) -> Sweeps | None:
        """None if only the recorder can do it."""
        return _one_sweep(Gradients(function, self.active, False)) if self.fused else self.pair


def _one_sweep(gradients: Gradients) -> Sweeps:
    """A function that only gives a number gets its gradient at once, which saves the least."""

    def forward(args: tuple[Any, ...]) -> tuple[Any, Pullback]:
        value, parts = gradients(args)

        def pull(seeds: Sequence[Any]) -> list[Any]:
            seed = float(seeds[0] or 0)
            return [part * seed if seed and math.isfinite(seed) else scale(part, seed) for part in parts]

        return value, pull

    return forward


def _shadow_maker(kind: Any) -> Callable[[Any, Any], Any]:
    """From a shape and what it starts as, a shadow of the type that the reverse sweep is compiled for."""
    if is_number(kind):
        number = numpy_class(kind)
        return lambda _, start: number(start or 0)
    dtype = np.dtype(numpy_class(kind.dtype))
    order: Any = "F" if kind.layout == "F" else "C"
    return lambda shape, start: np.zeros(shape, dtype, order) if start is None else np.array(start, dtype, order=order)


def _two_sweeps(piece: pieces.Piece, wanted: list[int], nested: bool) -> Sweeps | None:
    """What `Variants.record` does, where only numbers and plain arrays are active and no shadow travels forward."""
    ir, pair, live, pattern = piece.primal.function, piece.sweeps.pair, sorted(piece.sweeps.active), piece.primal.result
    count, results, kinds = len(ir.params), len(ir.results), [atom.type for atom in (*ir.params, *ir.results)]
    if pair.flowing or not all(is_array(kinds[k]) or is_number(kinds[k]) for k in (*live, *wanted)):
        return None
    makers = {k: _shadow_maker(kinds[k]) for k in (*live, *wanted)}
    shadowed = [k for k in live if k >= count or is_array(kinds[k])]
    scalars = [k for k in live if k not in shadowed]
    single, lone = isinstance(pattern, Var), results + len(pair.saved) == 1
    first, second = piece.entry(0), piece.entry(1)

    def forward(args: tuple[Any, ...]) -> tuple[Any, Pullback]:
        out, flat = first(*args), arguments.leaves(args) if nested else args
        values = [flat[place] for place in piece.places]
        values += (out,) if lone else out or ()
        if single:
            result, places = values[count], [count]
        else:
            result, positions = pieces.result_of(pattern, enumerate(values[count:], count))
            leaves = zip(positions, arguments.leaves((result,)), strict=True)
            places = [
                -1 if k is None else k
                for k, leaf in leaves
                if isinstance(leaf, (np.ndarray, np.generic, int, float, complex))
            ]
        kept, sweeping = [values[k] for k in pair.kept] + values[count + results :], threading.Lock()
        shapes = [getattr(values[k], "shape", ()) for k in range(count + results)]

        def pull(seeds: Sequence[Any]) -> list[Any]:
            found = dict(zip(places, seeds))  # noqa: B905
            found = {k: makers[k](shapes[k], found.get(k)) for k in shadowed}
            with sweeping:  # a tape has one cursor
                adjoints = second(*found.values(), *kept)
            if scalars:
                found.update(zip(scalars, adjoints if len(scalars) > 1 else [adjoints], strict=True))
            return [found[k] if k in found else makers[k](shapes[k], None) for k in wanted]

        return result, pull

    return forward
