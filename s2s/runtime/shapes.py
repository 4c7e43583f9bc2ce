"""Checks on the extents and the memory of arrays, and values made to fit a type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.numba_internals import Signature, borrowed, converts
from s2s.runtime.lowering import WORD, lowers, named_type, on_integers, raise_if

_NO_BROADCAST = "unable to broadcast argument 1 to output array"
NO_FIT = "cannot assign slice from input of different size"


def common_extent(n: int, m: int) -> int:
    """The extent that `n` and `m` broadcast to."""
    if n != m and n != 1 and m != 1:
        raise ValueError(_NO_BROADCAST)
    return m if n == 1 else n


def check_extent(n: int, target: int) -> None:
    """Raise unless a value of extent `n` can be assigned to a slice of extent `target`."""
    if n != target and n != 1:
        raise ValueError(NO_FIT)


def overlap(a: Any, b: Any) -> bool:
    """Whether the memory bounds of two arrays intersect."""
    return np.may_share_memory(a, b)


def repeats_elements(array: np.ndarray) -> bool:
    """Whether two indices may name one element, as in a broadcast or a sliding window."""
    if array.flags.forc:
        return False
    reach = array.itemsize
    for stride, length in sorted((abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1):
        if stride < reach:
            return True
        reach += stride * (length - 1)
    return False


def same_view(a: Any, b: Any) -> bool:
    """Whether each index names the same memory in both arrays."""
    return (a.dtype, a.ctypes.data, a.shape, a.strides) == (b.dtype, b.ctypes.data, b.shape, b.strides)


def convert(value: Any, kind: Any) -> Any:
    """`value` under Numba's implicit cast to the type `kind`."""
    return value


def placeholder(kind: Any) -> Any:
    """A value of type `kind` for a variable that is never read. All of its bits are zero."""
    is_numeric = type(kind) is types.Array and isinstance(kind.dtype, types.Number)
    return np.zeros((0,) * kind.ndim, str(kind.dtype)) if is_numeric else None


@lowers(common_extent, on_integers(types.intp))
def _common_extent(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    n, m = args
    extent = builder.select(builder.icmp_signed("==", n, WORD(1)), m, n)
    raise_if(context, builder, _misfits(builder, m, extent), ValueError, _NO_BROADCAST)
    return extent


@lowers(check_extent, on_integers(types.none))
def _check_extent(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
    raise_if(context, builder, _misfits(builder, *args), ValueError, NO_FIT)


def _misfits(builder: ir.IRBuilder, n: ir.Value, target: ir.Value) -> ir.Value:
    return builder.and_(builder.icmp_signed("!=", n, target), builder.icmp_signed("!=", n, WORD(1)))


def _type_array_test(typing: Any, a: types.Type, b: types.Type) -> Signature | None:
    return types.boolean(a, b) if isinstance(a, types.Array) and isinstance(b, types.Array) else None


def _geometry(
    context: Any, builder: ir.IRBuilder, kind: types.Array, value: ir.Value
) -> tuple[ir.Value, list[ir.Value], list[ir.Value]]:
    """An array's address, shape and strides."""
    array = context.make_array(kind)(context, builder, value)
    shape, strides = (cgutils.unpack_tuple(builder, part, kind.ndim) for part in (array.shape, array.strides))
    return builder.ptrtoint(array.data, WORD), shape, strides


def _bounds(context: Any, builder: ir.IRBuilder, kind: types.Array, value: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The first address of an array and the one after its last. Both are zero if it is empty."""
    low, shape, strides = _geometry(context, builder, kind, value)
    high = builder.add(low, WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype))))
    empty = cgutils.false_bit
    for extent, stride in zip(shape, strides, strict=True):
        reach = builder.mul(builder.sub(extent, WORD(1)), stride)
        backwards = cgutils.is_neg_int(builder, reach)
        low = builder.add(low, builder.select(backwards, reach, WORD(0)))
        high = builder.add(high, builder.select(backwards, WORD(0), reach))
        empty = builder.or_(empty, builder.icmp_signed("==", extent, WORD(0)))
    return builder.select(empty, WORD(0), low), builder.select(empty, WORD(0), high)


@lowers(overlap, _type_array_test)
def _overlap(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    a_low, a_high = _bounds(context, builder, signature.args[0], args[0])
    b_low, b_high = _bounds(context, builder, signature.args[1], args[1])
    return builder.and_(builder.icmp_unsigned("<", a_low, b_high), builder.icmp_unsigned("<", b_low, a_high))


@lowers(repeats_elements, lambda typing, a: types.boolean(a) if isinstance(a, types.Array) else None)
def _repeats_elements(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    _, shape, strides = _geometry(context, builder, signature.args[0], args[0])
    steps = [builder.select(cgutils.is_neg_int(builder, stride), builder.neg(stride), stride) for stride in strides]
    found = cgutils.false_bit
    for axis, step in enumerate(steps):
        reach = WORD(context.get_abi_sizeof(context.get_data_type(signature.args[0].dtype)))
        for other in (k for k in range(len(steps)) if k != axis):
            span = builder.mul(steps[other], builder.sub(shape[other], WORD(1)))
            reach = builder.add(reach, builder.select(builder.icmp_signed("<=", steps[other], step), span, WORD(0)))
        moves = builder.icmp_signed(">", shape[axis], WORD(1))
        found = builder.or_(found, builder.and_(moves, builder.icmp_signed("<", step, reach)))
    return found


@lowers(same_view, _type_array_test)
def _same_view(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    a, b = signature.args
    if a.ndim != b.ndim or a.dtype != b.dtype:
        return cgutils.false_bit
    a_data, a_shape, a_strides = _geometry(context, builder, a, args[0])
    b_data, b_shape, b_strides = _geometry(context, builder, b, args[1])
    same = builder.icmp_unsigned("==", a_data, b_data)
    for left, right in zip([*a_shape, *a_strides], [*b_shape, *b_strides], strict=True):
        same = builder.and_(same, builder.icmp_signed("==", left, right))
    return same


def _type_convert(typing: Any, value: types.Type, kind: types.Type) -> Signature | None:
    target = named_type(kind)
    if getattr(target, "layout", "") == "F" and target.ndim == 1 and value == types.Array(target.dtype, 1, "C"):
        return Signature(target, (value, kind), None)  # Numba tells these apart, though they are laid out alike
    return Signature(target, (target, kind), None) if converts(value, target, typing) else None


@lowers(convert, _type_convert)
def _convert(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return borrowed(context, builder, signature.return_type, args[0])


@lowers(placeholder, lambda typing, kind: Signature(named_type(kind), (kind,), None))
def _placeholder(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return context.get_constant_null(signature.return_type)
