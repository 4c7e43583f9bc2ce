"""Arrays for saved values and hidden shadows. The memory of large ones is reused from call to call."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.numba_internals import Signature
from s2s.runtime import allocator, native
from s2s.runtime import tape_storage as storage
from s2s.runtime.lowering import BYTES, WORD, is_integer, lowers, named_type, raise_if
from s2s.runtime.tape_type import TAPE

_TOO_BIG = "array is too big; `arr.size * arr.dtype.itemsize` is larger than the maximum possible size."
_LARGEST_CARVED = allocator.SMALLEST_BLOCK - 1  # bytes: the pool serves larger arrays


def scratch(shape: Any, dtype: Any) -> Any:
    """`np.empty(shape, dtype)`. The dtype may be Numba's or NumPy's."""
    return np.empty(shape, _numpy_dtype(dtype))


def scratch_zeros(shape: Any, dtype: Any) -> Any:
    """`np.zeros(shape, dtype)`."""
    return np.zeros(shape, _numpy_dtype(dtype))


def carve(arena: Any, dtype: Any, *shape: int) -> Any:
    """`np.empty(shape, dtype)`, valid until the tape `arena` is reset or freed. A small one lies on that tape."""
    return scratch(shape, dtype)


def clear(array: Any) -> None:
    """Set a contiguous array to zero."""
    array.fill(0)


def copy_into(new: Any, old: Any) -> None:
    """For two contiguous arrays of the same type and shape, which do not overlap."""
    new[...] = old


def _numpy_dtype(dtype: Any) -> Any:
    if not isinstance(dtype, types.Type):
        return dtype
    return dtype.dtype if isinstance(dtype, types.Record) else str(dtype)


def _type_scratch(typing: Any, shape: types.Type, dtype: types.Type) -> Signature | None:
    extents = list(shape) if isinstance(shape, types.BaseTuple) else [shape]
    element = named_type(dtype)
    if not all(map(is_integer, extents)) or not isinstance(element, types.Number | types.Boolean | types.Record):
        return None
    return Signature(types.Array(element, len(extents), "C"), (shape, dtype), None)


def _extents(context: Any, builder: ir.IRBuilder, kind: types.Type, shape: ir.Value) -> list[ir.Value]:
    if not isinstance(kind, types.BaseTuple):
        return [context.cast(builder, shape, kind, types.intp)]
    parts = zip(cgutils.unpack_tuple(builder, shape, len(kind)), kind, strict=True)
    return [context.cast(builder, extent, part, types.intp) for extent, part in parts]


def _allocate(context: Any, builder: ir.IRBuilder, array: Any, size: ir.Value, zeroed: bool = False) -> None:
    data = cgutils.alloca_once(builder, BYTES)
    meminfo = native.call_published(context, builder, allocator.ALLOCATE, BYTES, size, WORD(int(zeroed)), data)
    raise_if(
        context, builder, cgutils.is_null(builder, meminfo), MemoryError, "Allocation failed (probably too large)."
    )
    array.meminfo, array.data = meminfo, builder.bitcast(builder.load(data), array.data.type)


def _described(context: Any, builder: ir.IRBuilder, kind: Any, extents: Sequence[ir.Value]) -> tuple[Any, ir.Value]:
    """An array that has no memory yet, and the bytes that it needs."""
    itemsize = WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    size, count, strides = itemsize, WORD(1), []
    negative = overflow = cgutils.false_bit
    for extent in reversed(extents):
        strides.append(size)
        size, wrapped = cgutils.unpack_tuple(builder, builder.smul_with_overflow(size, extent), 2)
        count = builder.mul(count, extent)
        negative, overflow = builder.or_(negative, cgutils.is_neg_int(builder, extent)), builder.or_(overflow, wrapped)
    raise_if(context, builder, negative, ValueError, "negative dimensions not allowed")
    raise_if(context, builder, overflow, ValueError, _TOO_BIG)
    array = context.make_array(kind)(context, builder)
    array.nitems, array.itemsize = count, itemsize
    array.shape = cgutils.pack_array(builder, extents, WORD)
    array.strides = cgutils.pack_array(builder, strides[::-1], WORD)
    return array, size


def _scratch(
    zeroed: bool, context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    extents = _extents(context, builder, signature.args[0], args[0])
    array, size = _described(context, builder, signature.return_type, extents)
    _allocate(context, builder, array, size, zeroed)
    return array._getvalue()


lowers(scratch, _type_scratch)(partial(_scratch, False))
lowers(scratch_zeros, _type_scratch)(partial(_scratch, True))


def _type_carve(typing: Any, arena: types.Type, dtype: types.Type, *shape: types.Type) -> Signature | None:
    given = (arena, dtype, *[types.intp] * len(shape))
    return Signature(types.Array(named_type(dtype), len(shape), "C"), given, None) if arena == TAPE else None


@lowers(carve, _type_carve)
def _carve(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    array, size = _described(context, builder, signature.return_type, args[2:])
    with builder.if_else(builder.icmp_unsigned("<=", size, WORD(_LARGEST_CARVED)), likely=True) as (small, large):
        with small:
            header = storage.header_of(context, builder, args[0])
            slack = builder.select(
                builder.icmp_unsigned("<", size, WORD(storage.LINE)), WORD(15), WORD(storage.LINE - 1)
            )
            room = storage.extend(context, builder, header, builder.add(size, slack))
            start = storage.offset(builder, room, builder.and_(builder.neg(builder.ptrtoint(room, WORD)), slack))
            header["top"], array.data = storage.offset(builder, start, size), builder.bitcast(start, array.data.type)
        with large:
            _allocate(context, builder, array, size)
    return array._getvalue()


@lowers(clear, lambda typing, array: types.none(array) if getattr(array, "layout", "A") in "CF" else None)
def _clear(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    cgutils.memset(builder, array.data, builder.mul(array.nitems, array.itemsize), 0)


@lowers(copy_into, lambda typing, new, old: types.none(new, old) if getattr(new, "layout", "A") in "CF" else None)
def _copy_into(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
    new, old = (context.make_array(kind)(context, builder, arg) for kind, arg in zip(signature.args, args, strict=True))
    cgutils.raw_memcpy(builder, new.data, old.data, new.nitems, new.itemsize)
