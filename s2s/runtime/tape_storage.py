"""The memory behind a compiled tape.

One allocation holds the meminfo, a header and a small first buffer. Values lie in the buffer end to end, unaligned.
Each reference that the tape owns is a link in that same buffer, and the links form a chain for the destructor.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from s2s.runtime.lowering import BYTES, VOID, WORD, Fields, call_symbol, loop_while, private_function, raise_if

FIRST_CAPACITY = 256
LINK = ir.LiteralStructType([WORD, BYTES])  # the offset of the link before, and a meminfo or null
LINK_SIZE = 2 * WORD.width // 8
NO_LINK = WORD(-1)

# `size`, `capacity`, `cursor` and `last_link` are byte offsets into `buffer`. `heap` is the buffer once it has grown.
_HEADER = {"buffer": BYTES, "size": WORD, "capacity": WORD, "cursor": WORD, "last_link": WORD, "heap": BYTES}
_HEADER_SIZE = len(_HEADER) * WORD.width // 8


def header_of(context: Any, builder: ir.IRBuilder, tape: ir.Value) -> Fields:
    return Fields(builder, _HEADER, context.nrt.meminfo_data(builder, builder.extract_value(tape, 0)))


def allocate(context: Any, builder: ir.IRBuilder, capacity: ir.Value) -> ir.Value:
    """An empty tape with room for `capacity` bytes."""
    destructor = private_function(
        builder.module, "s2s_tape_destroy", ir.FunctionType(VOID, [BYTES, WORD, BYTES]), _destroy
    )
    meminfo = context.nrt.meminfo_alloc_dtor(builder, builder.add(capacity, WORD(_HEADER_SIZE)), destructor)
    tape = cgutils.make_anonymous_struct(builder, [meminfo])
    header = header_of(context, builder, tape)
    header["buffer"] = builder.gep(header.pointer, [WORD(_HEADER_SIZE)])
    header["size"] = header["cursor"] = WORD(0)
    header["capacity"] = capacity
    header["last_link"] = NO_LINK
    header["heap"] = BYTES(None)
    return tape


def extend(context: Any, builder: ir.IRBuilder, header: Fields, size: int) -> ir.Value:
    """Add `size` bytes to the end of the tape, and give their offset."""
    start = header["size"]
    end = builder.add(start, WORD(size))
    with builder.if_then(builder.icmp_unsigned(">", end, header["capacity"]), likely=False):
        grow = private_function(builder.module, "s2s_tape_grow", ir.FunctionType(BYTES, [BYTES, WORD]), _grow)
        failed = cgutils.is_null(builder, builder.call(grow, [header.pointer, end]))
        raise_if(context, builder, failed, MemoryError, "no memory is left for the values that the derivative saves")
    header["size"] = end
    return start


def at(builder: ir.IRBuilder, buffer: ir.Value, offset: ir.Value, kind: ir.Type) -> ir.Value:
    return builder.bitcast(builder.gep(buffer, [offset], inbounds=True), kind.as_pointer())


def write_link(builder: ir.IRBuilder, header: Fields, offset: ir.Value, meminfo: ir.Value) -> None:
    link = cgutils.make_anonymous_struct(builder, [header["last_link"], builder.bitcast(meminfo, BYTES)])
    builder.store(link, at(builder, header["buffer"], offset, LINK), align=1)
    header["last_link"] = offset


def acquire(builder: ir.IRBuilder, meminfo: ir.Value) -> None:
    """Take a reference, out of sight of Numba's pruner.

    The pruner would cancel an `NRT_incref` against a later `NRT_decref`, even if the tape dies between the two.
    """
    with builder.if_then(cgutils.is_not_null(builder, meminfo)):
        builder.atomic_rmw("add", builder.bitcast(meminfo, WORD.as_pointer()), WORD(1), "monotonic")


def release(builder: ir.IRBuilder, meminfo: ir.Value) -> None:
    with builder.if_then(cgutils.is_not_null(builder, meminfo)):
        call_symbol(builder, "NRT_MemInfo_release", VOID, meminfo)


def _grow(builder: ir.IRBuilder, pointer: ir.Value, needed: ir.Value) -> None:
    """Move to a buffer of twice the needed size and return it. On failure, return null and change nothing."""
    header = Fields(builder, _HEADER, pointer)
    capacity, heap = builder.add(needed, needed), header["heap"]
    buffer = call_symbol(builder, "PyMem_RawRealloc", BYTES, heap, capacity)
    with builder.if_then(cgutils.is_not_null(builder, buffer)):
        with builder.if_then(cgutils.is_null(builder, heap)):
            cgutils.raw_memcpy(builder, buffer, header["buffer"], header["size"], 1)
        header["buffer"] = header["heap"] = buffer
        header["capacity"] = capacity
    builder.ret(buffer)


def _destroy(builder: ir.IRBuilder, pointer: ir.Value, size: ir.Value, info: ir.Value) -> None:
    header = Fields(builder, _HEADER, pointer)
    with loop_while(builder, lambda: builder.icmp_signed("!=", header["last_link"], NO_LINK)):
        link = builder.load(at(builder, header["buffer"], header["last_link"], LINK), align=1)
        header["last_link"] = builder.extract_value(link, 0)
        release(builder, builder.extract_value(link, 1))
    with builder.if_then(cgutils.is_not_null(builder, header["heap"])):
        call_symbol(builder, "PyMem_RawFree", VOID, header["heap"])
    builder.ret_void()
