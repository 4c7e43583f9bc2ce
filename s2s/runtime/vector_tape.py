"""One tape for all the lanes of a vector, each of which pushes and pops at its own pace.

    top = push_lanes(mask, tape, top, x)
    x = read_lanes(mask, tape, top, float64)
    top = before_lanes(mask, tape, top)

A record holds a value for each lane, and the place of that lane's record before it. `top` is a vector of places.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.numba_internals import Signature
from s2s.runtime import tape_storage as storage
from s2s.runtime.lowering import BYTES, INT, WORD, lowers, named_type
from s2s.runtime.tape import Tape
from s2s.runtime.tape_type import TAPE
from s2s.runtime.vector_type import Vector, is_mask, mask_bits, pack, splat, unpack


def push_lanes(mask: Any, tape: Tape, top: Any, values: Any) -> Any:
    tape.values.append((top, values))
    return np.where(mask, len(tape.values) - 1, top)


def read_lanes(mask: Any, tape: Tape, top: Any, kind: Any) -> Any:
    """The mask must have a lane in it, as for `before_lanes`."""
    values = [tape.values[place][1][lane] if mask[lane] else 0 for lane, place in enumerate(top)]
    return np.array(values, str(kind) if isinstance(kind, types.Type) else kind)


def before_lanes(mask: Any, tape: Tape, top: Any) -> Any:
    return np.array([tape.values[place][0][lane] if mask[lane] else place for lane, place in enumerate(top)])


def _fits(mask: Any, tape: types.Type, top: types.Type) -> bool:
    return is_mask(mask) and tape == TAPE and top == Vector(types.intp, mask.lanes)


def _type_push(typing: Any, mask: Any, tape: types.Type, top: Any, values: types.Type) -> Signature | None:
    return top(mask, tape, top, values) if _fits(mask, tape, top) and type(values) is Vector else None


def _type_read(typing: Any, mask: Any, tape: types.Type, top: types.Type, kind: types.Type) -> Signature | None:
    return Vector(named_type(kind), mask.lanes)(mask, tape, top, kind) if _fits(mask, tape, top) else None


@lowers(push_lanes, _type_push)
def _push(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    mask, tape, top, values = args
    if signature.args[3].dtype == types.boolean:
        values = builder.zext(values, ir.VectorType(BYTES.pointee, values.type.count))
    links, header = context.get_abi_sizeof(top.type), storage.header_of(context, builder, tape)
    record = storage.extend(context, builder, header, links + context.get_abi_sizeof(values.type))
    builder.store(top, storage.offset(builder, record, 0, top.type), align=1)
    builder.store(values, storage.offset(builder, record, links, values.type), align=1)
    return builder.select(mask, splat(builder, builder.ptrtoint(record, WORD), top.type.count), top)


@lowers(read_lanes, _type_read)
def _read(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    mask, _, top, _ = args
    dtype = signature.return_type.dtype
    values = _field(builder, mask, top, context.get_abi_sizeof(top.type), context.get_data_type(dtype))
    return builder.icmp_unsigned("!=", values, values.type(None)) if dtype == types.boolean else values


@lowers(before_lanes, lambda typing, mask, tape, top: top(mask, tape, top) if _fits(mask, tape, top) else None)
def _before(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    mask, _, top = args
    return builder.select(mask, _field(builder, mask, top, 0, WORD), top)


def _field(builder: ir.IRBuilder, mask: ir.Value, top: ir.Value, start: int, element: ir.Type) -> ir.Value:
    """From each lane's record. They are nearly always the same one."""
    lanes = top.type.count
    first = builder.extract_element(top, builder.cttz(mask_bits(builder, mask), cgutils.true_bit))
    places = builder.select(mask, top, splat(builder, first, lanes))
    apart = mask_bits(builder, builder.icmp_unsigned("!=", places, splat(builder, first, lanes)))
    vector = ir.VectorType(element, lanes)
    result = cgutils.alloca_once(builder, vector)

    def at(place: ir.Value, kind: ir.Type) -> ir.Value:
        return storage.offset(builder, builder.inttoptr(place, BYTES), start, kind)

    with builder.if_else(cgutils.is_not_null(builder, apart), likely=False) as (then, otherwise):
        with then:
            pointers = (builder.gep(at(place, element), [INT(k)]) for k, place in enumerate(unpack(builder, places)))
            builder.store(pack(builder, [builder.load(pointer, align=1) for pointer in pointers]), result)
        with otherwise:
            builder.store(builder.load(at(first, vector), align=1), result)
    return builder.load(result)
