"""Loads and stores of vectors. Each index is a scalar, a ramp or a vector, and only the lanes of the mask touch memory.

gather(mask, a, k, ramp(i, 1))      a[k, i : i + LANES]: one instruction, where the elements are adjacent
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.numba_internals import Signature
from s2s.runtime.lowering import is_integer, lowers
from s2s.runtime.vector_places import Place, Pointers
from s2s.runtime.vector_type import Vector, element_type, fits_a_lane, is_mask, pack, spread


def gather(mask: Any, array: Any, *index: Any) -> Any:
    values = np.zeros(len(mask), array.dtype)
    values[mask] = array[_chosen(mask, index)]
    return values


def scatter(mask: Any, array: Any, value: Any, *index: Any) -> None:
    array[_chosen(mask, index)] = spread(value, len(mask))[mask]


def scatter_add(mask: Any, array: Any, value: Any, *index: Any) -> None:
    """Lanes may name the same element."""
    np.add.at(array, _chosen(mask, index), spread(value, len(mask))[mask])


def _chosen(mask: Any, index: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(spread(part, len(mask))[mask] for part in index)


def is_typed(mask: types.Type, array: types.Type, index: Sequence[types.Type]) -> bool:
    whole = isinstance(array, types.Array) and fits_a_lane(array.dtype) and len(index) == array.ndim
    return is_mask(mask) and whole and all(is_integer(element_type(part)) for part in index)


def _type_gather(typing: Any, mask: Any, array: Any, *index: types.Type) -> Signature | None:
    if not is_typed(mask, array, index):
        return None
    return Vector(array.dtype, mask.lanes)(mask, array, *map(types.unliteral, index))


def _type_scatter(typing: Any, mask: types.Type, array: Any, value: Any, *index: types.Type) -> Signature | None:
    return types.none(mask, array, *map(types.unliteral, (value, *index))) if is_typed(mask, array, index) else None


@lowers(gather, _type_gather)
def _gather(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    place = Place(context, builder, signature.args, args)
    result = cgutils.alloca_once(builder, place.vector)

    def apart(pointers: Pointers) -> None:
        filled = cgutils.alloca_once(builder, place.vector)  # not the result, which must be free to stay in registers
        with place.parts(filled) as (number, part):
            builder.store(pack(builder, [builder.load(pointer, align=1) for pointer in pointers(number)]), part)
        builder.store(builder.load(filled), result)

    place.visit(lambda pointer: place.load_adjacent(pointer, result), apart)
    values = builder.load(result)
    return builder.icmp_unsigned("!=", values, values.type(None)) if place.dtype == types.boolean else values


def _target(context: Any, builder: ir.IRBuilder, kinds: Sequence[Any], args: Sequence[Any]) -> tuple[Place, ir.Value]:
    place = Place(context, builder, (*kinds[:2], *kinds[3:]), (*args[:2], *args[3:]))
    return place, place.stored_form(kinds[2], args[2])


@lowers(scatter, _type_scatter)
def _scatter(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
    place, values = _target(context, builder, signature.args, args)
    apart = partial(place.store_apart, values, partial(builder.store, align=1))
    place.visit(partial(place.store_adjacent, values), apart, repeats=False)


@lowers(scatter_add, _type_scatter)
def _scatter_add(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
    place, values = _target(context, builder, signature.args, args)
    add = builder.fadd if isinstance(place.dtype, types.Float) else builder.add

    def adjacent(pointer: ir.Value) -> None:
        old = cgutils.alloca_once(builder, place.vector)
        place.load_adjacent(pointer, old)
        place.store_adjacent(add(builder.load(old), values), pointer)

    def one(value: ir.Value, pointer: ir.Value) -> None:
        builder.store(add(builder.load(pointer, align=1), value), pointer, align=1)

    nothing = values.type(-0.0 if isinstance(place.dtype, types.Float) else 0)
    place.visit(adjacent, partial(place.store_apart, builder.select(place.mask, values, nothing), one))
