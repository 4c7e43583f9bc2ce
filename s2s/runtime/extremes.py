"""`np.argmax` and `np.argmin` of a contiguous array of floats, a vector at a time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.numba_internals import Signature
from s2s.runtime.lowering import STRICT_COMPARISON, WORD, lowers, raise_if
from s2s.runtime.vector_type import LANES, mask_bits, splat

_PARTS = 4  # searched side by side, since memory delivers several streams faster than one


def first_largest(array: Any) -> int:
    return int(np.argmax(array))


def first_smallest(array: Any) -> int:
    return int(np.argmin(array))


def is_searchable(kind: types.Type) -> bool:
    return isinstance(kind, types.Array) and kind.layout == "C" and isinstance(kind.dtype, types.Float)


class _Leader:
    """The best element so far in one part of an array. The first NaN beats any number."""

    def __init__(self, builder: ir.IRBuilder, data: ir.Value, beats: str, start: ir.Value) -> None:
        self.builder, self.data, self.beats, self.start = builder, data, beats, start
        self.place = cgutils.alloca_once_value(builder, start)
        self.best = cgutils.alloca_once_value(builder, builder.load(builder.gep(data, [start])))

    def challenged(self, offset: ir.Value) -> ir.Value:
        """For each lane of the vector at this offset, whether it may beat the leader."""
        builder, kind = self.builder, ir.VectorType(self.data.type.pointee, LANES).as_pointer()
        first = builder.gep(self.data, [builder.add(self.start, offset)])
        return self._beats(builder.load(builder.bitcast(first, kind), align=1), splat(builder, builder.load(self.best)))

    def scan(self, offset: ir.Value, count: ir.Value) -> None:
        builder = self.builder
        start = builder.add(self.start, offset)
        with cgutils.for_range(builder, builder.add(start, count), start=start) as loop:
            self.offer(loop.index)

    def offer(self, place: ir.Value) -> None:
        builder = self.builder
        value, best = builder.load(builder.gep(self.data, [place])), builder.load(self.best)
        is_number = builder.fcmp_ordered("ord", best, best, flags=STRICT_COMPARISON)
        with builder.if_then(builder.and_(self._beats(value, best), is_number)):
            builder.store(value, self.best)
            builder.store(place, self.place)

    def _beats(self, value: ir.Value, best: ir.Value) -> ir.Value:
        return self.builder.fcmp_unordered(self.beats, value, best, flags=STRICT_COMPARISON)


def _search(
    beats: str, context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    message = f"attempt to get arg{'max' if beats == '>' else 'min'} of an empty sequence"
    raise_if(context, builder, cgutils.is_null(builder, array.nitems), ValueError, message)
    vectors = builder.udiv(array.nitems, WORD(_PARTS * LANES))
    length = builder.mul(vectors, WORD(LANES))
    leaders = [_Leader(builder, array.data, beats, builder.mul(length, WORD(k))) for k in range(_PARTS)]
    with cgutils.for_range(builder, vectors) as loop:
        offset = builder.mul(loop.index, WORD(LANES))
        masks = [leader.challenged(offset) for leader in leaders]
        with builder.if_then(cgutils.is_not_null(builder, mask_bits(builder, reduce(builder.or_, masks))), False):
            for leader, mask in zip(leaders, masks, strict=True):
                with builder.if_then(cgutils.is_not_null(builder, mask_bits(builder, mask))):
                    leader.scan(offset, WORD(LANES))
    leaders[-1].scan(length, builder.urem(array.nitems, WORD(_PARTS * LANES)))
    for leader in leaders[1:]:
        leaders[0].offer(builder.load(leader.place))
    return builder.load(leaders[0].place)


for _twin, _beats in ((first_largest, ">"), (first_smallest, "<")):
    lowers(_twin, lambda typing, array: types.intp(array) if is_searchable(array) else None)(partial(_search, _beats))
