"""Moves pieces of rows, one for each lane, to and from a tile whose last axis is the lanes.

    rows_to_lanes(mask, tile, count, a, ramp(i, 1), j)          tile[k, lane] = a[i + lane, j + k] for k below count

A gather takes one element from each row, and rows whose length is a power of two then evict each other from the cache.
These go along a few rows at a time, and turn small squares in registers. The last index must not be negative. What lies
outside the array is left out, since the loop might have ended before it came there.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.numba_internals import Signature
from s2s.runtime.lowering import INT, STRICT, VOID, WORD, is_integer, lowers, private_function
from s2s.runtime.prefetching import emit_prefetch
from s2s.runtime.vector_type import Vector, as_vector, element_type, is_mask, splat, spread

_SIDE = 4  # of a square


def rows_to_lanes(mask: Any, tile: Any, count: int, array: Any, *index: Any) -> None:
    for lane, piece in _pieces(mask, count, array, index):
        tile[: piece.size, lane] = piece


def lanes_to_rows(mask: Any, tile: Any, count: int, array: Any, *index: Any) -> None:
    for lane, piece in _pieces(mask, count, array, index):
        piece[:] = tile[: piece.size, lane]


def add_lanes_to_rows(mask: Any, tile: Any, count: int, array: Any, *index: Any) -> None:
    """Lanes may name the same row."""
    for lane, piece in _pieces(mask, count, array, index):
        piece += tile[: piece.size, lane]


def _pieces(mask: Any, count: int, array: Any, index: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    for lane in np.flatnonzero(mask).tolist():
        row = tuple(int(spread(part, len(mask))[lane]) for part in index[:-1])
        if all(-extent <= k < extent for k, extent in zip(row, array.shape, strict=False)):
            yield lane, array[row][int(index[-1]) :][: max(count, 0)]


def has_rows(kind: types.Type) -> bool:
    in_order = isinstance(kind, types.Array) and kind.layout == "C"
    return in_order and kind.ndim > 1 and isinstance(kind.dtype, types.Float)


def _type(typing: Any, mask: Any, tile: Any, count: Any, array: Any, *index: types.Type) -> Signature | None:
    if not (is_mask(mask) and has_rows(array) and has_rows(tile) and (tile.ndim, tile.dtype) == (2, array.dtype)):
        return None
    if len(index) != array.ndim or not all(map(is_integer, (count, *map(element_type, index[:-1]), index[-1]))):
        return None
    return types.none(mask, tile, types.intp, array, *map(types.unliteral, index[:-1]), types.intp)


def _emit(twin: Any, context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
    (mask, _, count, _, *index), kinds = args, signature.args
    tile, array = (context.make_array(kinds[k])(context, builder, args[k]) for k in (1, 3))
    extents, strides = (cgutils.unpack_tuple(builder, part, len(index)) for part in (array.shape, array.strides))
    lanes, pointer = kinds[0].lanes, array.data.type
    wide = partial(splat, builder, lanes=lanes)
    starts = wide(builder.ptrtoint(builder.gep(array.data, [index[-1]]), WORD))
    for kind, value, extent, stride in zip(kinds[4:-1], index, map(wide, extents), strides, strict=False):
        row = as_vector(context, builder, value, kind, Vector(types.intp, lanes))
        row = builder.select(builder.icmp_signed("<", row, row.type(None)), builder.add(row, extent), row)
        mask = builder.and_(mask, builder.icmp_unsigned("<", row, extent))
        starts = builder.add(starts, builder.mul(row, wide(stride)))
    rows = cgutils.alloca_once_value(builder, builder.select(mask, starts, starts.type(None)))
    room = builder.sub(extents[-1], index[-1])
    count = builder.select(builder.icmp_signed("<", room, count), room, count)
    kind = ir.FunctionType(VOID, [pointer.as_pointer(), WORD, pointer, WORD, WORD])
    move = private_function(builder.module, f"s2s_{twin.__name__}_{kinds[3].dtype}", kind, partial(_move, twin))
    width = builder.extract_value(tile.shape, 1)
    with builder.if_then(builder.icmp_signed(">", count, WORD(0))):
        builder.call(move, [builder.bitcast(rows, pointer.as_pointer()), WORD(lanes), tile.data, width, count])


def _move(twin: Any, builder: ir.IRBuilder, *args: ir.Value) -> None:
    """A lane that has no row has a null pointer."""
    rows, lanes, tile, width, count = args
    side = ir.VectorType(tile.type.pointee, _SIDE).as_pointer()

    def in_tile(k: ir.Value, lane: ir.Value) -> ir.Value:
        return builder.gep(tile, [builder.add(builder.mul(k, width), lane)])

    def copy(in_rows: list[ir.Value], in_lanes: list[ir.Value]) -> None:
        sources, targets = (in_rows, in_lanes) if twin is rows_to_lanes else (in_lanes, in_rows)
        values = [builder.load(source, align=1) for source in sources]
        for value, target in zip(_turned(builder, values) if len(values) > 1 else values, targets, strict=True):
            if twin is add_lanes_to_rows:
                value = builder.fadd(builder.load(target, align=1), value, flags=STRICT)
            builder.store(value, target, align=1)

    with cgutils.for_range_slice(builder, WORD(0), lanes, WORD(_SIDE)) as (first, _):
        group = [builder.load(builder.gep(rows, [builder.add(first, WORD(j))])) for j in range(_SIDE)]
        squared = builder.and_(count, WORD(-_SIDE))
        for row in group:
            squared = builder.select(cgutils.is_null(builder, row), WORD(0), squared)
        with cgutils.for_range_slice(builder, WORD(0), squared, WORD(_SIDE)) as (k, _):
            for row in group:  # for the piece that follows
                emit_prefetch(builder, builder.gep(row, [builder.add(k, count)]))
            copy(
                [builder.bitcast(builder.gep(row, [k]), side) for row in group],
                [builder.bitcast(in_tile(builder.add(k, WORD(j)), first), side) for j in range(_SIDE)],
            )
        with builder.if_then(builder.icmp_signed("<", squared, count)):
            with cgutils.for_range(builder, builder.add(first, WORD(_SIDE)), start=first) as lane:
                row = builder.load(builder.gep(rows, [lane.index]))
                with builder.if_then(cgutils.is_not_null(builder, row)):
                    with cgutils.for_range(builder, count, start=squared) as rest:
                        copy([builder.gep(row, [rest.index])], [in_tile(rest.index, lane.index)])
    builder.ret_void()


def _turned(builder: ir.IRBuilder, square: list[ir.Value]) -> list[ir.Value]:
    """The transpose: first of the corners, and then within each."""

    def mixed(pairs: Sequence[tuple[int, int]], values: list[ir.Value], *orders: list[int]) -> list[ir.Value]:
        picks = [ir.VectorType(INT, _SIDE)(order) for order in orders]
        return [builder.shuffle_vector(values[a], values[b], pick) for a, b in pairs for pick in picks]

    corners = mixed([(0, 2), (1, 3)], square, [0, 1, 4, 5], [2, 3, 6, 7])
    return mixed([(0, 2), (1, 3)], corners, [0, 4, 2, 6], [1, 5, 3, 7])


for _twin in (rows_to_lanes, lanes_to_rows, add_lanes_to_rows):
    lowers(_twin, _type)(partial(_emit, _twin))
