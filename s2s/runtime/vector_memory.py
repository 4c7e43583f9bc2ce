"""Loads and stores of vectors. Each index is a scalar, a ramp or a vector, and only the lanes of the mask touch memory.

gather(mask, a, k, ramp(i, 1))      a[k, i : i + LANES]: one instruction, where the elements are adjacent
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.numba_internals import Signature
from s2s.runtime.lowering import BYTES, INT, VOID, WORD, call_symbol, is_integer, lowers
from s2s.runtime.vector_type import (
    LANES,
    Beside,
    Ramp,
    Vector,
    as_vector,
    element_type,
    fits_a_lane,
    is_mask,
    mask_bits,
    pack,
    splat,
    spread,
    unpack,
)

Pointers = Callable[[ir.Value], list[ir.Value]]
"""The addresses of the elements in one part of a vector, from the number of that part."""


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


def _typed(mask: types.Type, array: types.Type, index: Sequence[types.Type]) -> bool:
    whole = isinstance(array, types.Array) and fits_a_lane(array.dtype) and len(index) == array.ndim
    return is_mask(mask) and whole and all(is_integer(element_type(part)) for part in index)


def _type_gather(typing: Any, mask: Any, array: Any, *index: types.Type) -> Signature | None:
    if not _typed(mask, array, index):
        return None
    return Vector(array.dtype, mask.lanes)(mask, array, *map(types.unliteral, index))


def _type_scatter(typing: Any, mask: types.Type, array: Any, value: Any, *index: types.Type) -> Signature | None:
    return types.none(mask, array, *map(types.unliteral, (value, *index))) if _typed(mask, array, index) else None


class _Place:
    """The elements that the lanes name."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kinds: Sequence[Any], args: Sequence[ir.Value]) -> None:
        """The arguments are the mask, the array and the index."""
        self.context, self.builder, self.mask, self.dtype = context, builder, args[0], kinds[1].dtype
        self.element, self.lanes = context.get_data_type(self.dtype), kinds[0].lanes
        self.vector, self.size = ir.VectorType(self.element, self.lanes), context.get_abi_sizeof(self.element)
        array, rank = context.make_array(kinds[1])(context, builder, args[1]), kinds[1].ndim
        extents, strides = (cgutils.unpack_tuple(builder, part, rank) for part in (array.shape, array.strides))
        self.contiguous, self.count = kinds[1].layout != "A", array.nitems
        self.inner = strides  # those that may be the size of an element
        if kinds[1].layout != "A":
            self.inner = [WORD(self.size)]
            strides[-1 if kinds[1].layout == "C" else 0] = self.inner[0]
        self.base, self.varying = builder.bitcast(array.data, BYTES), []
        for kind, value, extent, stride in zip(kinds[2:], args[2:], extents, strides, strict=True):
            if isinstance(kind, Vector):
                self.varying.append((kind, value, extent, stride))
            else:
                position = self._wrapped(kind, context.cast(builder, value, kind, types.intp), extent)
                self.base = builder.gep(self.base, [builder.mul(position, stride)])

    def _wrapped(self, kind: types.Type, position: ir.Value, extent: ir.Value) -> ir.Value:
        if not getattr(element_type(kind), "signed", False):
            return position
        negative = self.builder.icmp_signed("<", position, position.type(None))
        return self.builder.select(negative, self.builder.add(position, extent), position)

    def visit(
        self, adjacent: Callable[[ir.Value], None], apart: Callable[[Pointers], None], repeats: bool = True
    ) -> None:
        """Emit `adjacent(pointer to all lanes)`, or `apart(pointers)`, or a choice between them.

        With `repeats`, a lane that is not in the mask may point at the element of one that is.
        """
        builder = self.builder
        if len(self.varying) != 1 or not isinstance(self.varying[0][0], Ramp):
            return self._scattered(apart, repeats) if self.contiguous else apart(self._anywhere())
        _, value, _, stride = self.varying[0]
        first, step = cgutils.unpack_tuple(builder, value, 2)
        start, distance = builder.gep(self.base, [builder.mul(first, stride)]), builder.mul(step, stride)
        forwards = builder.and_(*(builder.icmp_signed(">=", part, WORD(0)) for part in (first, step)))
        regular = builder.icmp_signed("==", distance, WORD(self.size)) if stride in self.inner else self._is_whole()

        def spaced(part: ir.Value) -> list[ir.Value]:
            lanes = (builder.add(builder.mul(part, WORD(LANES)), WORD(k)) for k in range(LANES))
            pointers = (builder.gep(start, [builder.mul(lane, distance)]) for lane in lanes)
            return [builder.bitcast(pointer, self.element.as_pointer()) for pointer in pointers]

        with builder.if_else(builder.and_(regular, forwards), likely=True) as (then, otherwise):
            with then:
                adjacent(builder.bitcast(start, self.vector.as_pointer())) if stride in self.inner else apart(spaced)
            with otherwise:
                apart(self._anywhere())

    def _scattered(self, apart: Callable[[Pointers], None], repeats: bool) -> None:
        """Where no index wraps round and none is large, each offset is one short product for each axis."""
        builder, wide, short = self.builder, ir.VectorType(WORD, self.lanes), ir.VectorType(INT, self.lanes)
        base, offsets, signs = self.base, wide(None), wide(None)
        for kind, value, _, stride in self.varying:
            if isinstance(kind, Beside):
                index, distance = cgutils.unpack_tuple(builder, value, 2)
            else:
                index, distance = as_vector(self.context, builder, value, kind, Vector(types.intp, self.lanes)), WORD(0)
            below = builder.select(builder.icmp_signed("<", distance, WORD(0)), distance, WORD(0))
            signs = builder.or_(signs, builder.add(index, splat(builder, below, self.lanes)))
            factors = (builder.zext(builder.trunc(x, short), wide) for x in (index, splat(builder, stride, self.lanes)))
            offsets = builder.add(offsets, builder.mul(*factors))
            base = builder.gep(base, [builder.mul(distance, stride)])
        bits = mask_bits(builder, self.mask)
        wraps = builder.and_(bits, mask_bits(builder, builder.icmp_signed("<", signs, wide(None))))
        plain = builder.and_(cgutils.is_null(builder, wraps), cgutils.is_not_null(builder, bits) if repeats else self._is_whole())
        plain = builder.and_(plain, builder.icmp_unsigned("<", self.count, WORD(2**31 // self.size)))
        first = builder.and_(builder.cttz(bits, cgutils.false_bit), bits.type(self.lanes - 1))
        offsets = builder.select(self.mask, offsets, splat(builder, builder.extract_element(offsets, first), self.lanes))
        kept = cgutils.alloca_once_value(builder, offsets)
        known = unpack(builder, offsets) if self.lanes == LANES else None

        def near(part: ir.Value) -> list[ir.Value]:
            own = known or unpack(builder, builder.load(self._part(kept, part)))
            return [builder.bitcast(builder.gep(base, [offset]), self.element.as_pointer()) for offset in own]

        with builder.if_else(plain, likely=True) as (then, otherwise):
            with then:
                apart(near)
            with otherwise:
                apart(self._anywhere())

    @contextmanager
    def parts(self, vector: ir.Value) -> Iterator[tuple[ir.Value, ir.Value]]:
        """For a vector in memory, the number and the address of each `LANES` lanes. A wider one makes no more code."""
        builder = self.builder
        if self.lanes == LANES:
            yield WORD(0), vector
        else:
            with cgutils.for_range(builder, WORD(self.lanes // LANES)) as loop:
                yield loop.index, self._part(vector, loop.index)

    def _part(self, vector: ir.Value, number: ir.Value) -> ir.Value:
        kind = ir.VectorType(vector.type.pointee.element, LANES).as_pointer()
        return self.builder.gep(self.builder.bitcast(vector, kind), [number])

    def _anywhere(self) -> Pointers:
        builder, addresses = self.builder, cgutils.alloca_once_value(self.builder, self._addresses())
        return lambda part: [
            builder.inttoptr(address, self.element.as_pointer())
            for address in unpack(builder, builder.load(self._part(addresses, part)))
        ]

    def store_apart(self, values: ir.Value, store: Callable[[ir.Value, ir.Value], None], pointers: Pointers) -> None:
        with self.parts(cgutils.alloca_once_value(self.builder, values)) as (number, part):
            for value, pointer in zip(unpack(self.builder, self.builder.load(part)), pointers(number), strict=True):
                store(value, pointer)

    def _addresses(self) -> ir.Value:
        """A lane that is not in the mask points at a spare element."""
        builder, spread = self.builder, partial(splat, self.builder, lanes=self.lanes)
        addresses = spread(builder.ptrtoint(self.base, WORD))
        for kind, value, extent, stride in self.varying:
            positions = as_vector(self.context, builder, value, kind, Vector(types.intp, self.lanes))
            positions = self._wrapped(kind, positions, spread(extent))
            addresses = builder.add(addresses, builder.mul(positions, spread(stride)))
        spare = builder.ptrtoint(cgutils.alloca_once(builder, self.element), WORD)
        return builder.select(self.mask, addresses, spread(spare))

    def _is_whole(self) -> ir.Value:
        bits = mask_bits(self.builder, self.mask)
        return self.builder.icmp_signed("==", bits, bits.type(-1))

    def _masked(self, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
        letter = "f" if isinstance(self.dtype, types.Float) else "i"
        return call_symbol(self.builder, f"llvm.masked.{name}.v{self.lanes}{letter}{8 * self.size}.p0", result, *args)

    def _whole_or_masked(self, whole: Callable[[], Any], masked: Callable[[], Any]) -> None:
        with self.builder.if_else(self._is_whole(), likely=True) as (then, otherwise):
            with then:
                whole()
            with otherwise:
                masked()

    def load_adjacent(self, pointer: ir.Value, into: ir.Value) -> None:
        builder, zeros = self.builder, self.vector(None)
        self._whole_or_masked(
            lambda: builder.store(builder.load(pointer, align=1), into),
            lambda: builder.store(self._masked("load", self.vector, pointer, INT(1), self.mask, zeros), into),
        )

    def store_adjacent(self, values: ir.Value, pointer: ir.Value) -> None:
        self._whole_or_masked(
            lambda: self.builder.store(values, pointer, align=1),
            lambda: self._masked("store", VOID, values, pointer, INT(1), self.mask),
        )

    def stored_form(self, kind: types.Type, value: ir.Value) -> ir.Value:
        values = as_vector(self.context, self.builder, value, kind, Vector(self.dtype, self.lanes))
        return self.builder.zext(values, self.vector) if self.dtype == types.boolean else values


@lowers(gather, _type_gather)
def _gather(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    place = _Place(context, builder, signature.args, args)
    result = cgutils.alloca_once(builder, place.vector)

    def apart(pointers: Pointers) -> None:
        filled = cgutils.alloca_once(builder, place.vector)  # not the result, which must be free to stay in registers
        with place.parts(filled) as (number, part):
            builder.store(pack(builder, [builder.load(pointer, align=1) for pointer in pointers(number)]), part)
        builder.store(builder.load(filled), result)

    place.visit(lambda pointer: place.load_adjacent(pointer, result), apart)
    values = builder.load(result)
    return builder.icmp_unsigned("!=", values, values.type(None)) if place.dtype == types.boolean else values


def _target(context: Any, builder: ir.IRBuilder, kinds: Sequence[Any], args: Sequence[Any]) -> tuple[_Place, ir.Value]:
    place = _Place(context, builder, (*kinds[:2], *kinds[3:]), (*args[:2], *args[3:]))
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
