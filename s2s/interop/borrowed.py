"""Runs a call on arrays that belong to another library. They are never changed, and copied only if they might be.

The compiler knows which arguments a compiled function writes. Nothing tells that of plain Python, so it gets copies.
The caller sees to it that the arrays do not change before a pullback runs.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from s2s import numba_internals
from s2s.api.products import vjp
from s2s.backends.loader import jit_disabled
from s2s.compiler import arguments, pieces
from s2s.compiler.pipeline import Mode, compiling, lower
from s2s.compiler.specialised import Gradients
from s2s.errors import Error
from s2s.host import kernels
from s2s.host.arithmetic import scale
from s2s.host.forwarding import innermost_call
from s2s.interop.calls import Adjoint, Call, Flat, Hole, fill, like, own
from s2s.ir.nodes import Var
from s2s.ir.types import is_array, is_number, numpy_class
from s2s.rules.custom import RULES

Pullback = Callable[[Sequence[Any]], Sequence[Any]]  # from an adjoint or None for each result, to one for each input


class _Compiled:
    """A jitted function, for one list of argument types and one choice of borrowed and active arguments."""

    def __init__(self, function: Any, args: tuple[Any, ...], borrowed: Sequence[int], active: Sequence[int]) -> None:
        with compiling():
            primal = lower(function, arguments.types_of(function, args), Mode())
        self.assumptions, self.result = primal.assumptions, primal.result
        written, flat = kernels.written_by(function, args), arguments.leaves(args)
        starts = np.cumsum([0, *(len(arguments.leaves((arg,))) for arg in args)]).tolist()
        self.copied = [k for k in borrowed if written[starts[k]]]
        self.active, self.fused = active, False
        self.piece: pieces.Piece | None = None
        if not active:
            return
        self.fused = kernels.only_measures(function, args)
        if not self.fused:
            mask = [place in {starts[k] for k in active} for place in range(len(flat))]
            steady = tuple(starts[k] for k in borrowed)
            self._plan(pieces.piece_for(function, args, mask, steady=steady), starts)

    def _plan(self, piece: pieces.Piece, starts: list[int]) -> None:
        """Work out once what `pieces.record` does on each call, if only numbers and plain arrays are active."""
        ir, live = piece.primal.function, sorted(piece.sweeps.active)
        self.count, self.kinds = len(ir.params), [atom.type for atom in (*ir.params, *ir.results)]
        if piece.sweeps.pair.flowing or not all(is_array(self.kinds[k]) or is_number(self.kinds[k]) for k in live):
            return
        self.piece = piece
        self.arrays = [k for k in live if k < self.count and is_array(self.kinds[k])]
        self.scalars = [k for k in live if k < self.count and is_number(self.kinds[k])]
        self.seeds = [k for k in live if k >= self.count]
        self.wanted = [piece.places.index(starts[k]) for k in self.active]

    def pulled(self, function: Any, args: tuple[Any, ...]) -> tuple[Any, Pullback]:
        if self.fused:
            value, gradients = Gradients(function, tuple(self.active), False)(args)
            return value, lambda seeds: [scale(gradient, seeds[0] or 0) for gradient in gradients]
        piece, kinds = self.piece, self.kinds
        assert piece is not None
        flat, pair, results = arguments.leaves(args), piece.sweeps.pair, len(kinds) - self.count
        out = piece.run(0, args, results + len(pair.saved))
        values = [flat[place] for place in piece.places] + out[:results]
        result, positions = pieces.result_of(piece.primal.result, enumerate(out[:results], self.count))
        kept, lock = [values[k] for k in pair.kept] + out[results:], threading.Lock()
        shapes = [getattr(value, "shape", ()) for value in values]
        places = [k for k, leaf in zip(positions, arguments.leaves((result,)), strict=True) if leaf is not None]

        def shadow(k: int, start: Any) -> Any:
            if is_number(kinds[k]):
                return numpy_class(kinds[k])(start or 0)
            dtype = numpy_class(kinds[k].dtype)
            order: Any = "F" if kinds[k].layout == "F" else "C"
            return np.zeros(shapes[k], dtype, order) if start is None else np.array(start, dtype, order=order)

        def pull(seeds: Sequence[Any]) -> list[Any]:
            given = dict(zip(places, seeds, strict=True))
            found = {k: shadow(k, None) for k in self.arrays}
            with lock:
                starts = [shadow(k, given.get(k)) for k in self.seeds]
                scalars = piece.run(1, (*found.values(), *starts, *kept), len(self.scalars))
            found.update(zip(self.scalars, scalars, strict=True))
            return [found[k] if k in found else shadow(k, None) for k in self.wanted]

        return result, pull


_KNOWN: weakref.WeakKeyDictionary[Any, dict[Hashable, _Compiled]] = weakref.WeakKeyDictionary()


def _compiled(call: Flat, values: Sequence[Any], active: Sequence[int]) -> tuple[_Compiled, Any, Any] | None:
    """The jitted function that a call comes down to, and its arguments, if each value is one of those."""
    if not isinstance(call, Call):
        return None
    function, args, kwargs = call.function, call.args, call.kwargs
    if not numba_internals.is_jitted(function):
        function, args, kwargs = innermost_call(function, args, kwargs)
    if not numba_internals.is_jitted(function) or id(function) in RULES or arguments.is_variadic(function):
        return None
    if kwargs or len(args) != function.py_func.__code__.co_argcount:
        args = arguments.bound(function, args, kwargs)
    places = {arg.index: k for k, arg in enumerate(args) if type(arg) is Hole}
    others = arguments.leaves(tuple([arg for arg in args if type(arg) is not Hole]))
    if not len(values) == len(places) == [type(arg) for arg in (*args, *others)].count(Hole):
        return None
    args = fill(args, values)
    if len(args) > 1 and arguments.overlapping(dict(enumerate(arguments.leaves(args)))):
        return None
    key = numba_internals.fingerprint(args), tuple(places.items()), tuple(active), jit_disabled()
    table = _KNOWN.setdefault(function, {})
    known = table.get(key)
    if known is None or not known.assumptions.hold():
        try:
            known = table[key] = _Compiled(function, args, list(places.values()), [places[k] for k in active])
        except Error:
            if active:
                raise
            return None  # a plain call needs no derivative
    if known.copied:
        args = tuple([own(arg) if k in known.copied else arg for k, arg in enumerate(args)])
    return known, function, args


def _released(outputs: list[Any], values: Sequence[Any]) -> list[Any]:
    """Results of compiled code that the library can take as its own."""
    for k, output in enumerate(outputs):
        if isinstance(output, np.ndarray):
            shared = any([np.may_share_memory(output, value) for value in values if isinstance(value, np.ndarray)])
            if shared or not (output.flags.forc and output.flags.writeable):
                outputs[k] = output.copy("K")
    return outputs


def evaluated(call: Flat, values: Sequence[Any]) -> list[Any]:
    if isinstance(call, Adjoint):
        args, before, directions = call.parts(values)
        now, pull = pulled(call.inner, args, call.inputs)
        call.check(now, before)
        return list(pull(call.seeds(now, directions)))
    found = _compiled(call, values, ())
    if found is None or not isinstance(call, Call):
        return [own(output) for output in call(*map(own, values))]
    return _released(call.flattened(found[1](*found[2])), arguments.leaves(found[2]))


def numbers_from(call: Flat, values: Sequence[Any]) -> list[Any] | None:
    """A stand-in for the result, without a run, if the compiler can tell that it is one number."""
    found = _compiled(call, values, ())
    if found is None or not isinstance(call, Call) or not isinstance(found[0].result, Var):
        return None
    kind = found[0].result.type
    return call.flattened(numpy_class(kind)(0).item()) if is_number(kind) else None


def pulled(call: Flat, values: Sequence[Any], active: Sequence[int]) -> tuple[list[Any], Pullback]:
    """The results, and a pullback to the values at the `active` positions. It can be called again."""
    found = _compiled(call, values, active)
    if found is not None and isinstance(call, Call) and (found[0].fused or found[0].piece is not None):
        known, function, args = found
        result, pull = known.pulled(function, args)
        return _released(call.flattened(result), arguments.leaves(args)), pull
    outputs, pullback = vjp(call, *map(own, values), argnums=tuple(active))
    outputs = [own(output) for output in outputs]
    kinds = [output[:0] if np.ndim(output) else output for output in outputs]

    def general(seeds: Sequence[Any]) -> Sequence[Any]:
        return pullback([None if seed is None else like(seed, kind) for seed, kind in zip(seeds, kinds, strict=True)])

    return outputs, general


def in_precision_of(values: Sequence[Any], output: Any) -> np.ndarray:
    """A result as an array. Numba hands over a float32 as a Python float, so that takes the arguments' precision."""
    if type(output) in (float, complex):
        kinds = {value.dtype.char for value in values if value.dtype.kind in "fc"}
        if kinds and kinds <= {"f", "F"}:
            return np.array(output, np.float32 if type(output) is float else np.complex64)
    return np.asarray(output)
