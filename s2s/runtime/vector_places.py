"""Finds the elements that the lanes of an index name, by the quickest way that their pattern allows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.runtime.lowering import BYTES, INT, VOID, WORD, call_symbol
from s2s.runtime.vector_type import LANES, Beside, Ramp, Vector, as_vector, element_type, mask_bits, splat, unpack

Pointers = Callable[[ir.Value], list[ir.Value]]
"""The addresses of the elements in one part of a vector, from the number of that part."""


class Place:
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
        self,
        adjacent: Callable[[ir.Value], None] | None,
        apart: Callable[[Pointers], None],
        wrapping: Callable[[], None] | None = None,
        repeats: bool = True,
    ) -> None:
        """Emit a choice among `adjacent(pointer to all lanes)`, `apart(pointers)` and, for any index, `wrapping()`.

        With `repeats`, a lane that is not in the mask may point at the element of one that is.
        """
        general = wrapping or (lambda: apart(self.anywhere()))
        if len(self.varying) == 1 and isinstance(self.varying[0][0], Ramp):
            self._along_a_ramp(adjacent, apart, general)
        elif self.contiguous:
            plain, pointers = self._scattered(repeats)
            self._either(plain, lambda: apart(pointers), general)
        else:
            general()

    def _either(self, usual: ir.Value, then: Callable[[], Any], otherwise: Callable[[], Any]) -> None:
        with self.builder.if_else(usual, likely=True) as arms:
            for arm, emit in zip(arms, (then, otherwise), strict=True):
                with arm:
                    emit()

    def _along_a_ramp(self, adjacent: Any, apart: Callable[[Pointers], None], general: Callable[[], None]) -> None:
        builder, (_, value, _, stride) = self.builder, self.varying[0]
        first, step = cgutils.unpack_tuple(builder, value, 2)
        start, distance = builder.gep(self.base, [builder.mul(first, stride)]), builder.mul(step, stride)
        forwards = builder.and_(*(builder.icmp_signed(">=", part, WORD(0)) for part in (first, step)))

        def spaced(part: ir.Value) -> list[ir.Value]:
            lanes = (builder.add(builder.mul(part, WORD(LANES)), WORD(k)) for k in range(LANES))
            pointers = (builder.gep(start, [builder.mul(lane, distance)]) for lane in lanes)
            return [builder.bitcast(pointer, self.element.as_pointer()) for pointer in pointers]

        if adjacent and stride in self.inner:
            touching = builder.and_(builder.icmp_signed("==", distance, WORD(self.size)), forwards)
            self._either(touching, lambda: adjacent(builder.bitcast(start, self.vector.as_pointer())), general)
        else:
            self._either(builder.and_(self._is_whole(), forwards), lambda: apart(spaced), general)

    def _scattered(self, repeats: bool) -> tuple[ir.Value, Pointers]:
        """Whether no index wraps round and none is large. If so, an offset is one short product for each axis."""
        builder, wide, short = self.builder, ir.VectorType(WORD, self.lanes), ir.VectorType(INT, self.lanes)
        base, offsets, signs, spread = self.base, wide(None), wide(None), partial(splat, builder, lanes=self.lanes)
        for kind, value, _, stride in self.varying:
            if isinstance(kind, Beside):
                index, distance = cgutils.unpack_tuple(builder, value, 2)
            else:
                index, distance = as_vector(self.context, builder, value, kind, Vector(types.intp, self.lanes)), WORD(0)
            below = builder.select(builder.icmp_signed("<", distance, WORD(0)), distance, WORD(0))
            signs = builder.or_(signs, builder.add(index, spread(below)))
            factors = (builder.zext(builder.trunc(factor, short), wide) for factor in (index, spread(stride)))
            offsets = builder.add(offsets, builder.mul(*factors))
            base = builder.gep(base, [builder.mul(distance, stride)])
        bits = mask_bits(builder, self.mask)
        wraps = builder.and_(bits, mask_bits(builder, builder.icmp_signed("<", signs, wide(None))))
        small = builder.icmp_unsigned("<", self.count, WORD(2**31 // self.size))
        enough = cgutils.is_not_null(builder, bits) if repeats else self._is_whole()
        first = builder.and_(builder.cttz(bits, cgutils.false_bit), bits.type(self.lanes - 1))
        offsets = builder.select(self.mask, offsets, spread(builder.extract_element(offsets, first)))
        known = unpack(builder, offsets) if self.lanes == LANES else None  # before any branch, so that it is shared
        kept = None if known else cgutils.alloca_once_value(builder, offsets)

        def pointers(part: ir.Value) -> list[ir.Value]:
            own = known or unpack(builder, builder.load(self._part(kept, part)))
            return [builder.bitcast(builder.gep(base, [offset]), self.element.as_pointer()) for offset in own]

        return builder.and_(builder.and_(small, enough), cgutils.is_null(builder, wraps)), pointers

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

    def anywhere(self) -> Pointers:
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

    def load_adjacent(self, pointer: ir.Value, into: ir.Value) -> None:
        builder, zeros = self.builder, self.vector(None)
        self._either(
            self._is_whole(),
            lambda: builder.store(builder.load(pointer, align=1), into),
            lambda: builder.store(self._masked("load", self.vector, pointer, INT(1), self.mask, zeros), into),
        )

    def store_adjacent(self, values: ir.Value, pointer: ir.Value) -> None:
        self._either(
            self._is_whole(),
            lambda: self.builder.store(values, pointer, align=1),
            lambda: self._masked("store", VOID, values, pointer, INT(1), self.mask),
        )

    def stored_form(self, kind: types.Type, value: ir.Value) -> ir.Value:
        values = as_vector(self.context, self.builder, value, kind, Vector(self.dtype, self.lanes))
        return self.builder.zext(values, self.vector) if self.dtype == types.boolean else values
