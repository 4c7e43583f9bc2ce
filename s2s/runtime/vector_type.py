"""Vectors: one value for each of `LANES` iterations of a loop that run together. Their Python twins are arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from s2s.numba_internals import Signature
from s2s.runtime.lowering import INT, STRICT_COMPARISON, WORD, is_integer, lowers

LANES = 8  # two AVX registers of float64, so that a recurrence has something to do while it waits


class Vector(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


class Ramp(Vector):
    """Integers at equal distances. As an index it may name adjacent elements, which one instruction can move."""

    def __init__(self) -> None:
        self.dtype = types.intp
        types.Type.__init__(self, "Ramp")


RAMP, MASK = Ramp(), Vector(types.boolean)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


@register_model(Ramp)
class _RampModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Ramp) -> None:
        super().__init__(manager, kind, ir.LiteralStructType([WORD, WORD]))


def ramp(first: int, step: int) -> Any:
    """`first`, `first + step`, and so on."""
    return first + step * np.arange(LANES)


def spread(value: Any) -> Any:
    """A scalar in every lane. A ramp becomes an ordinary vector."""
    return np.broadcast_to(value, LANES)


def first_lanes(count: int) -> Any:
    return np.arange(LANES) < count


def any_lane(mask: Any) -> bool:
    return bool(mask.any())


def lane_sum(values: Any) -> Any:
    return values.sum()


def shifted(before: Any, values: Any) -> Any:
    """Each lane takes the value of the one below it, and the first that of the last lane of `before`."""
    return np.concatenate([before[-1:], values[:-1]])


def last_lane(values: Any) -> Any:
    return values[-1]


def element_type(kind: types.Type) -> types.Type:
    return kind.dtype if isinstance(kind, Vector) else types.unliteral(kind)


def fits_a_lane(kind: types.Type) -> bool:
    return isinstance(kind, types.Float | types.Integer | types.Boolean)


def splat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    empty = ir.VectorType(value.type, LANES)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, value, INT(0)), empty, ir.VectorType(INT, LANES)(None))


def unpack(builder: ir.IRBuilder, vector: ir.Value) -> list[ir.Value]:
    return [builder.extract_element(vector, INT(k)) for k in range(LANES)]


def pack(builder: ir.IRBuilder, values: Sequence[ir.Value]) -> ir.Value:
    vector = ir.VectorType(values[0].type, LANES)(ir.Undefined)
    for k, value in enumerate(values):
        vector = builder.insert_element(vector, value, INT(k))
    return vector


def mask_bits(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
    return builder.bitcast(mask, ir.IntType(LANES))


def _counting(kind: ir.Type) -> ir.Value:
    return ir.VectorType(kind, LANES)([kind(k) for k in range(LANES)])


def as_vector(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type, dtype: types.Type) -> ir.Value:
    """A scalar, a ramp or a vector as a vector of `dtype`, converted as Numba converts a scalar."""
    if not isinstance(kind, Vector):
        return splat(builder, context.cast(builder, value, kind, dtype))
    if isinstance(kind, Ramp):
        first, step = (splat(builder, part) for part in cgutils.unpack_tuple(builder, value, 2))
        value = builder.add(first, builder.mul(step, _counting(WORD)))
    source, target = kind.dtype, context.get_value_type(Vector(dtype))
    if source == dtype:
        return value
    from_float, to_float = (isinstance(side, types.Float) for side in (source, dtype))
    signed = getattr(source, "signed", False)
    if dtype == types.boolean:
        if from_float:
            return builder.fcmp_unordered("!=", value, value.type(None), flags=STRICT_COMPARISON)
        return builder.icmp_unsigned("!=", value, value.type(None))
    convert: Callable[[ir.Value, ir.Type], ir.Value]
    if from_float and to_float:
        convert = builder.fpext if dtype.bitwidth > source.bitwidth else builder.fptrunc
    elif from_float:
        convert = builder.fptosi if dtype.signed else builder.fptoui
    elif to_float:
        convert = builder.sitofp if signed else builder.uitofp
    elif getattr(source, "bitwidth", 1) > dtype.bitwidth:
        convert = builder.trunc
    else:
        convert = builder.sext if signed else builder.zext
    return convert(value, target)


def _type_ramp(typing: Any, first: types.Type, step: types.Type) -> Signature | None:
    return (
        RAMP(types.uintp if first == types.uintp else types.intp, types.intp)
        if is_integer(first) and is_integer(step)
        else None
    )


@lowers(ramp, _type_ramp)
def _ramp(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    if signature.args[0] == types.uintp:
        builder.assume(builder.icmp_signed(">=", args[0], WORD(0)))
    return cgutils.make_anonymous_struct(builder, args)


@lowers(spread, lambda typing, x: Vector(element_type(x))(x) if fits_a_lane(element_type(x)) else None)
def _spread(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return as_vector(context, builder, args[0], signature.args[0], signature.return_type.dtype)


@lowers(first_lanes, lambda typing, count: MASK(types.int32) if is_integer(count) else None)
def _first_lanes(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    # Every vector loop starts here. Unless its function has an aligned frame of its own, spills straddle cache lines.
    builder.function.attributes.alignstack = 32
    builder.function.attributes.add("noinline")
    return builder.icmp_signed("<", _counting(INT), splat(builder, args[0]))


@lowers(any_lane, lambda typing, mask: types.boolean(mask) if mask == MASK else None)
def _any_lane(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return cgutils.is_not_null(builder, mask_bits(builder, args[0]))


@lowers(lane_sum, lambda typing, x: x.dtype(x) if type(x) is Vector else None)
def _lane_sum(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    add, values = builder.fadd if isinstance(signature.return_type, types.Float) else builder.add, args[0]
    while (half := values.type.count // 2) > 0:
        picks = (ir.VectorType(INT, half)([INT(k + start) for k in range(half)]) for start in (0, half))
        values = add(*(builder.shuffle_vector(values, values, pick) for pick in picks))
    return builder.extract_element(values, INT(0))


@lowers(shifted, lambda typing, a, b: a(a, a) if type(a) is Vector and a == b else None)
def _shifted(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return builder.shuffle_vector(*args, ir.VectorType(INT, LANES)([INT(k + LANES - 1) for k in range(LANES)]))


@lowers(last_lane, lambda typing, x: x.dtype(x) if type(x) is Vector else None)
def _last_lane(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return builder.extract_element(args[0], INT(LANES - 1))
