"""Loads and stores of a few neighbouring elements for each lane, with one instruction for each lane.

x, y = gather_run(mask, points, 2, i, 0)        points[i, 0] and points[i, 1]

The array is in C's order, and the index is that of the first element.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.numba_internals import Signature
from s2s.runtime.lowering import INT, STRICT, WORD, lowers
from s2s.runtime.vector_memory import gather, is_typed, scatter, scatter_add
from s2s.runtime.vector_places import Place, Pointers
from s2s.runtime.vector_type import LANES, Vector, as_vector, pack, splat, unpack

RUN_BYTES = 16  # what one instruction moves to or from half of a vector register


def gather_run(mask: Any, array: Any, count: int, *index: Any) -> tuple[Any, ...]:
    return tuple(gather(mask, array, *index[:-1], index[-1] + k) for k in range(count))


def scatter_run(mask: Any, array: Any, values: Sequence[Any], *index: Any) -> None:
    for k, value in enumerate(values):
        scatter(mask, array, value, *index[:-1], index[-1] + k)


def scatter_add_run(mask: Any, array: Any, values: Sequence[Any], *index: Any) -> None:
    for k, value in enumerate(values):
        scatter_add(mask, array, value, *index[:-1], index[-1] + k)


def _fits(mask: Any, array: Any, index: Sequence[types.Type]) -> bool:
    return is_typed(mask, array, index) and (mask.lanes, array.layout) == (LANES, "C")


def _type_gather(typing: Any, mask: Any, array: Any, count: Any, *index: types.Type) -> Signature | None:
    if not (_fits(mask, array, index) and isinstance(count, types.IntegerLiteral)):
        return None
    return types.UniTuple(Vector(array.dtype), count.literal_value)(mask, array, count, *map(types.unliteral, index))


def _type_scatter(typing: Any, mask: Any, array: Any, values: Any, *index: types.Type) -> Signature | None:
    if not (_fits(mask, array, index) and getattr(values, "dtype", None) == Vector(array.dtype)):
        return None
    return types.none(mask, array, values, *map(types.unliteral, index))


class _Runs:
    """The fields are kept in memory, since the way for any index is a loop over them."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[Any], n: int) -> None:
        self.context, self.builder, self.count = context, builder, n
        self.kinds, self.args = (*signature.args[:2], *signature.args[3:]), (*args[:2], *args[3:])
        self.place = Place(context, builder, self.kinds, self.args)
        self.run = ir.VectorType(self.place.element, n).as_pointer()

    def visit(
        self, runs: Callable[[list[ir.Value]], None], one: Callable[[ir.Value, Any], None], repeats: bool
    ) -> None:
        """Emit `runs(a pointer for each lane)`, or else `one(number of a field, a pointer for each lane)`."""
        builder, last = self.builder, Vector(types.intp)

        def apart(pointers: Pointers) -> None:
            runs([builder.bitcast(pointer, self.run) for pointer in pointers(WORD(0))])

        def wrapping() -> None:
            first = as_vector(self.context, builder, self.args[-1], self.kinds[-1], last)
            with cgutils.for_range(builder, WORD(self.count)) as loop:
                args = (*self.args[:-1], builder.add(first, splat(builder, loop.index)))
                one(loop.index, Place(self.context, builder, (*self.kinds[:-1], last), args).anywhere()(WORD(0)))

        self.place.visit(None, apart, wrapping, repeats)


def _picked(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, order: Sequence[int]) -> ir.Value:
    return builder.shuffle_vector(first, second, ir.VectorType(INT, len(order))(list(order)))


def _joined(builder: ir.IRBuilder, parts: list[ir.Value]) -> ir.Value:
    while len(parts) > 1:
        parts = [_picked(builder, a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _swapped(builder: ir.IRBuilder, vectors: list[ir.Value]) -> list[ir.Value]:
    """Transposes each square that 2 or 4 vectors hold in the same `RUN_BYTES`. No element leaves those."""
    n, width = len(vectors), vectors[0].type.count
    for _ in range(n.bit_length() - 1):
        halves = [[k // n * n + k % n // 2 + half + k % 2 * width for k in range(width)] for half in (0, n // 2)]
        pairs = zip(vectors[: n // 2], vectors[n // 2 :], strict=True)
        vectors = [_picked(builder, a, b, order) for a, b in pairs for order in halves]
    return vectors


@lowers(gather_run, _type_gather)
def _gather_run(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    n = len(signature.return_type)
    found = _Runs(context, builder, signature, args, n)
    result, slowly = (cgutils.alloca_once(builder, ir.ArrayType(found.place.vector, n)) for _ in range(2))

    def runs(pointers: list[ir.Value]) -> None:
        loaded = [builder.load(pointer, align=1) for pointer in pointers]
        fields = _swapped(builder, [_joined(builder, loaded[k::n]) for k in range(n)])
        builder.store(cgutils.pack_array(builder, fields), result)

    def one(field: ir.Value, pointers: list[ir.Value]) -> None:
        values = pack(builder, [builder.load(pointer, align=1) for pointer in pointers])
        builder.store(values, builder.gep(slowly, [WORD(0), field]))
        builder.store(builder.load(slowly), result)  # which must be free to stay in registers

    found.visit(runs, one, repeats=True)
    return builder.load(result)


def _scatter_run(adds: bool, context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[Any]) -> None:
    n = len(signature.args[2])
    found, fields = _Runs(context, builder, signature, args, n), cgutils.unpack_tuple(builder, args[2], n)
    if adds:
        fields = [builder.select(args[0], field, field.type(-0.0)) for field in fields]

    def put(value: ir.Value, pointer: ir.Value) -> None:
        total = builder.fadd(builder.load(pointer, align=1), value, flags=STRICT) if adds else value
        builder.store(total, pointer, align=1)

    def runs(pointers: list[ir.Value]) -> None:
        turned = _swapped(builder, fields)
        for lane, pointer in enumerate(pointers):
            vector, start = turned[lane % n], lane // n * n
            put(_picked(builder, vector, vector, range(start, start + n)), pointer)

    def one(field: ir.Value, pointers: list[ir.Value]) -> None:
        values = fields[0]
        for k, other in enumerate(fields[1:], 1):
            values = builder.select(builder.icmp_signed("==", field, WORD(k)), other, values)
        for value, pointer in zip(unpack(builder, values), pointers, strict=True):
            put(value, pointer)

    found.visit(runs, one, repeats=adds)


lowers(scatter_run, _type_scatter)(partial(_scatter_run, False))
lowers(scatter_add_run, _type_scatter)(partial(_scatter_run, True))
