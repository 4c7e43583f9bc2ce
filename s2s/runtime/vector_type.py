"""Vectors: one value for each of the iterations of a loop that run together. Their Python twins are arrays.

A vector has `LANES` lanes, or a multiple that is given as a literal where it is made.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from s2s.numba_internals import Signature
from s2s.runtime.lowering import INT, STRICT_COMPARISON, WORD, call_symbol, is_integer, lowers
from s2s.runtime.vector_conversions import converts_natively, to_doubles, to_integers

LANES = 8  # two AVX registers of float64, so that a recurrence has something to do while it waits


class Vector(types.Type):
    def __init__(self, dtype: types.Type, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


class Ramp(Vector):
    """Integers at equal distances. As an index it may name adjacent elements, which one instruction can move."""

    def __init__(self, lanes: int = LANES) -> None:
        self.dtype, self.lanes = types.intp, lanes
        types.Type.__init__(self, f"Ramp({lanes})")


class Beside(Vector):
    """Integers and a constant to add to them. Indices that differ only in that share the work of finding elements."""

    def __init__(self, lanes: int = LANES) -> None:
        self.dtype, self.lanes = types.intp, lanes
        types.Type.__init__(self, f"Beside({lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes))


@register_model(Ramp)
class _RampModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Ramp) -> None:
        super().__init__(manager, kind, ir.LiteralStructType([WORD, WORD]))


@register_model(Beside)
class _BesideModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Beside) -> None:
        super().__init__(manager, kind, ir.LiteralStructType([ir.VectorType(WORD, kind.lanes), WORD]))


def beside(index: Any, distance: int) -> Any:
    return index + distance


def ramp(first: int, step: int, lanes: int = LANES) -> Any:
    """`first`, `first + step`, and so on."""
    return first + step * np.arange(lanes)


def spread(value: Any, lanes: int = LANES) -> Any:
    """A scalar in every lane. A ramp becomes an ordinary vector."""
    return value if np.ndim(value) else np.broadcast_to(value, lanes)


def first_lanes(count: int, lanes: int = LANES) -> Any:
    return np.arange(lanes) < count


def any_lane(mask: Any) -> bool:
    return bool(mask.any())


def lane_sum(values: Any) -> Any:
    return values.sum()


def lane_max(integers: Any) -> Any:
    return integers.max()


def shifted(before: Any, values: Any) -> Any:
    """Each lane takes the value of the one below it, and the first that of the last lane of `before`."""
    return np.concatenate([before[-1:], values[:-1]])


def last_lane(values: Any) -> Any:
    return values[-1]


def element_type(kind: types.Type) -> types.Type:
    return kind.dtype if isinstance(kind, Vector) else types.unliteral(kind)


def fits_a_lane(kind: types.Type) -> bool:
    return isinstance(kind, types.Float | types.Integer | types.Boolean)


def is_mask(kind: types.Type) -> bool:
    return type(kind) is Vector and kind.dtype == types.boolean


def lanes_of(kinds: Sequence[types.Type]) -> int:
    """The lanes of an operation on these operands."""
    return next((kind.lanes for kind in kinds if isinstance(kind, Vector)), LANES)


def splat(builder: ir.IRBuilder, value: ir.Value, lanes: int = LANES) -> ir.Value:
    empty = ir.VectorType(value.type, lanes)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, value, INT(0)), empty, ir.VectorType(INT, lanes)(None))


def unpack(builder: ir.IRBuilder, vector: ir.Value) -> list[ir.Value]:
    return [builder.extract_element(vector, INT(k)) for k in range(vector.type.count)]


def pack(builder: ir.IRBuilder, values: Sequence[ir.Value]) -> ir.Value:
    vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
    for k, value in enumerate(values):
        vector = builder.insert_element(vector, value, INT(k))
    return vector


def mask_bits(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
    return builder.bitcast(mask, ir.IntType(mask.type.count))


def _counting(kind: ir.Type, lanes: int, start: int = 0) -> ir.Value:
    return ir.VectorType(kind, lanes)([kind(start + k) for k in range(lanes)])


def as_vector(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type, wanted: Vector) -> ir.Value:
    """A scalar, a ramp or a vector as the `wanted` vector, converted as Numba converts a scalar."""
    dtype, lanes = wanted.dtype, wanted.lanes
    if not isinstance(kind, Vector):
        return splat(builder, context.cast(builder, value, kind, dtype), lanes)
    if isinstance(kind, Ramp):
        first, step = (splat(builder, part, lanes) for part in cgutils.unpack_tuple(builder, value, 2))
        value = builder.add(first, builder.mul(step, _counting(WORD, lanes)))
    if isinstance(kind, Beside):
        index, distance = cgutils.unpack_tuple(builder, value, 2)
        value = builder.add(index, splat(builder, distance, lanes))
    source, target = kind.dtype, context.get_value_type(wanted)
    if source == dtype:
        return value
    from_float, to_float = (isinstance(side, types.Float) for side in (source, dtype))
    signed = getattr(source, "signed", False)
    if dtype == types.boolean:
        if from_float:
            return builder.fcmp_unordered("!=", value, value.type(None), flags=STRICT_COMPARISON)
        return builder.icmp_unsigned("!=", value, value.type(None))
    if not converts_natively(context):
        if from_float and dtype == types.int64:
            return to_integers(builder, value)
        if source == types.int64 and dtype == types.float64:
            return to_doubles(builder, value)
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


def _stated(lanes: Sequence[types.Type]) -> int:
    """The optional last argument, or 0 while Numba has not yet offered it as a literal."""
    return getattr(lanes[0], "literal_value", 0) if lanes else LANES


def _type_ramp(typing: Any, first: types.Type, step: types.Type, *lanes: types.Type) -> Signature | None:
    if not (is_integer(first) and is_integer(step) and _stated(lanes)):
        return None
    return Ramp(_stated(lanes))(types.uintp if first == types.uintp else types.intp, types.intp, *lanes)


def _type_spread(typing: Any, x: types.Type, *lanes: types.Type) -> Signature | None:
    count = x.lanes if isinstance(x, Vector) else _stated(lanes)
    return (
        Vector(element_type(x), count)(types.unliteral(x), *lanes) if count and fits_a_lane(element_type(x)) else None
    )


def _type_first_lanes(typing: Any, count: types.Type, *lanes: types.Type) -> Signature | None:
    return Vector(types.boolean, _stated(lanes))(types.int32, *lanes) if is_integer(count) and _stated(lanes) else None


@lowers(ramp, _type_ramp)
def _ramp(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    if signature.args[0] == types.uintp:
        builder.assume(builder.icmp_signed(">=", args[0], WORD(0)))
    return cgutils.make_anonymous_struct(builder, args[:2])


@lowers(beside, lambda typing, x, k: Beside(x.lanes)(x, types.intp) if x == Vector(types.intp, lanes_of([x])) else None)
def _beside(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return cgutils.make_anonymous_struct(builder, args)


@lowers(spread, _type_spread)
def _spread(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return as_vector(context, builder, args[0], signature.args[0], signature.return_type)


@lowers(first_lanes, _type_first_lanes)
def _first_lanes(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    # Every vector loop starts here. Unless its function has an aligned frame of its own, spills straddle cache lines.
    builder.function.attributes.alignstack = 32
    builder.function.attributes.add("noinline")
    lanes = signature.return_type.lanes
    return builder.icmp_signed("<", _counting(INT, lanes), splat(builder, args[0], lanes))


@lowers(any_lane, lambda typing, mask: types.boolean(mask) if is_mask(mask) else None)
def _any_lane(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return cgutils.is_not_null(builder, mask_bits(builder, args[0]))


@lowers(lane_sum, lambda typing, x: x.dtype(x) if type(x) is Vector else None)
def _lane_sum(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    add, values = builder.fadd if isinstance(signature.return_type, types.Float) else builder.add, args[0]
    while (half := values.type.count // 2) > 0:
        values = add(*(builder.shuffle_vector(values, values, _counting(INT, half, start)) for start in (0, half)))
    return builder.extract_element(values, INT(0))


@lowers(lane_max, lambda typing, x: types.intp(x) if type(x) is Vector and x.dtype == types.intp else None)
def _lane_max(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return call_symbol(builder, f"llvm.vector.reduce.smax.v{args[0].type.count}i{WORD.width}", WORD, args[0])


@lowers(shifted, lambda typing, a, b: a(a, a) if type(a) is Vector and a == b else None)
def _shifted(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    lanes = signature.return_type.lanes
    return builder.shuffle_vector(*args, _counting(INT, lanes, lanes - 1))


@lowers(last_lane, lambda typing, x: x.dtype(x) if type(x) is Vector else None)
def _last_lane(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return builder.extract_element(args[0], INT(signature.args[0].lanes - 1))
