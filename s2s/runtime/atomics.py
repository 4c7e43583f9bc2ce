"""Updates of an array element that several threads share. A complex element is updated one component at a time."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.numba_internals import Signature, checks_bounds, converts
from s2s.runtime.lowering import is_integer, lowers

_lock = threading.Lock()


def atomic_add(array: Any, index: Any, value: Any) -> None:
    """`array[index] += value`, with `value` cast to the array's dtype. `index` is an int or a tuple of ints."""
    with _lock:
        array[index] += array.dtype.type(value)


def atomic_take(array: Any, index: Any) -> Any:
    """Return `array[index]` and leave zero there."""
    with _lock:
        value = array[index]
        array[index] = 0
    return value


def atomic_replace(array: Any, index: Any, old: Any, new: Any) -> bool:
    """Store `new` if `array[index]` has the bits of `old`, and tell whether it had."""
    with _lock:
        same = array[index].tobytes() == array.dtype.type(old).tobytes()
        if same:
            array[index] = new
    return bool(same)


def _names_an_element(array: types.Type, index: types.Type) -> bool:
    indices = list(index) if isinstance(index, types.BaseTuple) else [index]
    return (
        isinstance(array, types.Array)
        and array.mutable
        and isinstance(array.dtype, types.Number)
        and len(indices) == array.ndim
        and all(map(is_integer, indices))
    )


def _components(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> list[ir.Value]:
    """The address of each component of the element."""
    array_type, index_type = signature.args[:2]
    if isinstance(index_type, types.BaseTuple):
        given = list(zip(cgutils.unpack_tuple(builder, args[1], len(index_type)), index_type, strict=True))
    else:
        given = [(args[1], index_type)]
    array = context.make_array(array_type)(context, builder, args[0])
    indices = []
    for (index, kind), extent in zip(given, cgutils.unpack_tuple(builder, array.shape, len(given)), strict=True):
        index = context.cast(builder, index, kind, types.intp)
        if getattr(kind, "signed", False):
            index = builder.select(cgutils.is_neg_int(builder, index), builder.add(index, extent), index)
        indices.append(index)
    element = cgutils.get_item_pointer(context, builder, array_type, array, indices, boundscheck=checks_bounds(context))
    if isinstance(array_type.dtype, types.Complex):
        return [cgutils.gep_inbounds(builder, element, 0, part) for part in (0, 1)]
    return [element]


def _type_add(typing: Any, array: types.Type, index: types.Type, value: types.Type) -> Signature | None:
    fits = _names_an_element(array, index) and converts(value, array.dtype, typing)
    return types.none(array, index, array.dtype) if fits else None


@lowers(atomic_add, _type_add)
def _atomic_add(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
    dtype = signature.args[2]
    parts = cgutils.unpack_tuple(builder, args[2], 2) if isinstance(dtype, types.Complex) else [args[2]]
    for address, part in zip(_components(context, builder, signature, args), parts, strict=True):
        builder.atomic_rmw("add" if isinstance(dtype, types.Integer) else "fadd", address, part, "monotonic")


@lowers(
    atomic_take, lambda typing, array, index: array.dtype(array, index) if _names_an_element(array, index) else None
)
def _atomic_take(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    parts = [
        builder.atomic_rmw("xchg", address, address.type.pointee(0), "monotonic")
        for address in _components(context, builder, signature, args)
    ]
    return cgutils.make_anonymous_struct(builder, parts) if len(parts) == 2 else parts[0]


def _type_replace(typing: Any, array: types.Type, index: types.Type, *values: types.Type) -> Signature | None:
    fits = _names_an_element(array, index) and not isinstance(array.dtype, types.Complex)
    return types.boolean(array, index, array.dtype, array.dtype) if fits else None


@lowers(atomic_replace, _type_replace)
def _atomic_replace(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    bits = ir.IntType(signature.args[2].bitwidth)
    address = builder.bitcast(_components(context, builder, signature, args)[0], bits.as_pointer())
    old, new = (builder.bitcast(value, bits) for value in args[2:])
    return builder.extract_value(builder.cmpxchg(address, old, new, "seq_cst", "seq_cst"), 1)
