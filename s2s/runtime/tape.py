"""A growing stack of saved values of any type, written once and read backwards any number of times.

    push(tape, float64, x)
    rewind(tape)
    x = pop(tape, float64)

A tape has one read cursor, so one thread uses it at a time. A parallel loop gives each chunk a lane: a tape of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.numba_internals import Signature, converts, meminfos_in
from s2s.runtime import tape_storage as storage
from s2s.runtime.lowering import BYTES, WORD, is_integer, lowers, named_type, on_integers, raise_if
from s2s.runtime.tape_type import TAPE

_NO_LANE = "the tape has no such lane"
_LONG_SLAB = 1 << 10  # bytes, from which a slab starts at a line of the cache
_TAPE_WEIGHT = 128  # a tape's own size leaves out its lanes and its later segments


@dataclass(slots=True, eq=False)
class Tape:
    """The tape of code that runs as Python."""

    values: list[Any] = field(default_factory=list)
    cursor: int = 0


def new_tape() -> Tape:
    return Tape()


def push(tape: Tape, kind: Any, value: Any) -> None:
    """Append `value`, cast to the Numba type `kind`. What it refers to lives as long as the tape."""
    if isinstance(kind, types.Number | types.Boolean):
        kind = np.dtype(str(types.unliteral(kind))).type
    if isinstance(kind, type) and issubclass(kind, np.generic) and value is not None:
        value = np.asarray(value).astype(kind)[()]
    tape.values.append(value)


def rewind(tape: Tape) -> None:
    """Put the read cursor after the last value."""
    tape.cursor = len(tape.values)


def reset(tape: Tape) -> None:
    """Empty the tape, which keeps its memory for the next values."""
    tape.values.clear()


def pop(tape: Tape, kind: Any) -> Any:
    """Move the cursor back over one value, which was pushed as `kind`, and return it. The tape keeps it too."""
    if tape.cursor == 0:
        raise IndexError("pop from a tape that is read to its start")
    tape.cursor -= 1
    return tape.values[tape.cursor]


def push_slab(tape: Tape, kind: Any, count: int) -> Any:
    """Append room for `count` numbers, as an array. It is valid only while something else refers to the tape."""
    tape.values.append(np.empty(count, str(kind) if isinstance(kind, types.Type) else kind))
    return tape.values[-1]


def pop_slab(tape: Tape, kind: Any, count: int) -> Any:
    return pop(tape, kind)


def hold(tape: Tape, *slabs: Any) -> None:
    """Does nothing, but keeps the tape alive up to here."""


def new_lanes(n: int) -> Tape:
    """A tape with `n` slots for other tapes. Nothing is pushed on it."""
    return Tape([None] * n)


def open_lane(lanes: Tape, k: int) -> Tape:
    """Put a new tape in slot `k` and return it. Threads may open different slots at once."""
    if not 0 <= k < len(lanes.values):
        raise IndexError(_NO_LANE)
    lanes.values[k] = Tape()
    return lanes.values[k]


def lane(lanes: Tape, k: int) -> Tape:
    """The tape in slot `k`, or an empty one if the slot was never opened."""
    if not 0 <= k < len(lanes.values):
        raise IndexError(_NO_LANE)
    return lanes.values[k] or Tape()


@lowers(new_tape, lambda typing: TAPE())
def _new_tape(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return storage.allocate(context, builder, WORD(storage.FIRST_CAPACITY))


def _type_push(typing: Any, tape: types.Type, kind: types.Type, value: types.Type) -> Signature | None:
    fits = tape == TAPE and converts(value, named_type(kind), typing)
    return types.none(tape, kind, named_type(kind)) if fits else None


@lowers(push, _type_push)
def _push(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
    tape, _, value = args
    meminfos = meminfos_in(context, builder, signature.args[2], value)
    header = storage.header_of(context, builder, tape)
    for meminfo in meminfos:
        storage.weigh(context, builder, header, meminfo, _TAPE_WEIGHT if signature.args[2] == TAPE else 1)
    links = len(meminfos) * storage.LINK_SIZE
    start = storage.extend(context, builder, header, links + context.get_abi_sizeof(value.type))
    builder.store(value, storage.offset(builder, start, links, value.type), align=1)
    for position, meminfo in enumerate(meminfos):
        storage.acquire(builder, meminfo)
        storage.write_link(builder, header, storage.offset(builder, start, position * storage.LINK_SIZE), meminfo)


@lowers(rewind, lambda typing, tape: types.none(tape) if tape == TAPE else None)
def _rewind(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
    header = storage.header_of(context, builder, args[0])
    header["cursor"], header["cursor_floor"] = header["top"], header["floor"]


@lowers(reset, lambda typing, tape: types.none(tape) if tape == TAPE else None)
def _reset(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
    storage.reset(context, builder, storage.header_of(context, builder, args[0]))


@lowers(pop, lambda typing, tape, kind: Signature(named_type(kind), (tape, kind), None) if tape == TAPE else None)
def _pop(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    header = storage.header_of(context, builder, args[0])
    stored = context.get_value_type(signature.return_type)
    size = context.get_abi_sizeof(stored)
    if size == 0:  # it would step back from the floor of a segment where `push` started none
        return stored(None)
    end = storage.cursor(context, builder, header)
    value = builder.load(storage.offset(builder, end, -size, stored), align=1)
    meminfos = meminfos_in(context, builder, signature.return_type, value)
    header["cursor"] = storage.offset(builder, end, -size - len(meminfos) * storage.LINK_SIZE)
    for meminfo in meminfos:
        storage.acquire(builder, meminfo)
    return value


@lowers(new_lanes, on_integers(TAPE))
def _new_lanes(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    count = builder.select(cgutils.is_neg_int(builder, args[0]), WORD(0), args[0])
    too_many = builder.icmp_signed(">", count, WORD(types.intp.maxval // (2 * storage.LINK_SIZE)))
    raise_if(context, builder, too_many, MemoryError, "too many lanes")
    lanes = storage.allocate(context, builder, builder.mul(count, WORD(storage.LINK_SIZE)))
    header = storage.header_of(context, builder, lanes)
    with cgutils.for_range(builder, count):
        storage.write_link(builder, header, header["top"], BYTES(None))
        header["top"] = storage.offset(builder, header["top"], storage.LINK_SIZE)
    return lanes


def _type_lane(typing: Any, lanes: types.Type, k: types.Type) -> Signature | None:
    return TAPE(lanes, types.intp) if lanes == TAPE and is_integer(k) else None


def _slot(context: Any, builder: ir.IRBuilder, lanes: ir.Value, k: ir.Value) -> ir.Value:
    """The address of the meminfo in link `k`."""
    header = storage.header_of(context, builder, lanes)
    count = builder.udiv(storage.distance(builder, header["floor"], header["top"]), WORD(storage.LINK_SIZE))
    raise_if(context, builder, builder.icmp_unsigned(">=", k, count), IndexError, _NO_LANE)
    link = storage.offset(builder, header["floor"], builder.mul(k, WORD(storage.LINK_SIZE)), storage.LINK)
    return cgutils.gep_inbounds(builder, link, 0, 1)


@lowers(open_lane, _type_lane)
def _open_lane(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    slot = _slot(context, builder, *args)
    tape = storage.allocate(context, builder, WORD(storage.FIRST_CAPACITY))
    storage.release(builder, builder.load(slot))
    storage.acquire(builder, builder.extract_value(tape, 0))
    builder.store(builder.extract_value(tape, 0), slot)
    return tape


@lowers(lane, _type_lane)
def _lane(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    meminfo = builder.load(_slot(context, builder, *args))
    storage.acquire(builder, meminfo)
    tape = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, [meminfo]))
    with builder.if_then(cgutils.is_null(builder, meminfo), likely=False):
        builder.store(storage.allocate(context, builder, WORD(0)), tape)
    return builder.load(tape)


def _type_slab(typing: Any, tape: types.Type, kind: types.Type, count: types.Type) -> Signature | None:
    return Signature(types.Array(named_type(kind), 1, "C"), (tape, kind, types.intp), None) if tape == TAPE else None


def _slab(context: Any, builder: ir.IRBuilder, kind: types.Array, count: ir.Value, place: Any) -> ir.Value:
    """An array that owns nothing, at the address that `place(bytes)` gives. It has room to be aligned."""
    item = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    size = builder.mul(count, WORD(item))
    step = builder.select(builder.icmp_unsigned("<", size, WORD(_LONG_SLAB)), WORD(item), WORD(storage.LINE))
    start = builder.ptrtoint(place(builder.add(size, step)), WORD)
    array = context.make_array(kind)(context, builder)
    array.data = builder.inttoptr(builder.and_(builder.add(start, step), builder.neg(step)), array.data.type)
    array.nitems, array.itemsize = count, WORD(item)
    array.shape, array.strides = (cgutils.pack_array(builder, [value]) for value in (count, WORD(item)))
    return array._getvalue()


@lowers(push_slab, _type_slab)
def _push_slab(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    header = storage.header_of(context, builder, args[0])
    return _slab(context, builder, signature.return_type, args[2], partial(storage.extend, context, builder, header))


@lowers(pop_slab, _type_slab)
def _pop_slab(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    header = storage.header_of(context, builder, args[0])

    def place(size: ir.Value) -> ir.Value:
        header["cursor"] = start = storage.offset(builder, storage.cursor(context, builder, header), builder.neg(size))
        return start

    return _slab(context, builder, signature.return_type, args[2], place)


@lowers(hold, lambda typing, *args: types.none(*args))
def _hold(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
    pass
