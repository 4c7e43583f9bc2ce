"""The memory behind a compiled tape.

One allocation holds the meminfo, a header and a small first segment. Later segments double in size and come from the
pool, so growing copies nothing and a repeated call reuses the memory. Values lie end to end, unaligned, and never span
two segments. Each reference that the tape owns is a link among them, and the links form a chain for the destructor.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from s2s.runtime import allocator, guard, native
from s2s.runtime.lowering import BYTES, VOID, WORD, Fields, call_symbol, define, loop_while, raise_if

LINE = 64  # of the cache, in bytes
FIRST_CAPACITY = 256
SMALLEST_SEGMENT = 1 << 11
LARGEST_SEGMENT = 1 << 23
WEIGHED_EVERY = 1 << 22  # bytes that a tape may gain before the guard is asked again
DESTROY = "s2s_tape_destroy"

LINK = ir.LiteralStructType([BYTES, BYTES])  # the link before or null, and a meminfo or null
LINK_SIZE = 2 * WORD.width // 8

# The last segment runs from `floor` to `limit` and is full up to `top`. The cursor's segment starts at `cursor_floor`.
# `weight` is about what it has gained since the guard was asked, and `marked` whether a pool block stands for it.
# `kept` is the link of the segment that a reset leaves, or null for the first.
_HEADER = dict.fromkeys(("top", "limit", "floor", "cursor", "cursor_floor", "last_link", "kept"), BYTES)
_HEADER |= {"weight": WORD, "marked": WORD}
_HEADER_SIZE = len(_HEADER) * WORD.width // 8
MEMINFO = {"count": WORD, "destructor": BYTES, "info": BYTES, "data": BYTES, "size": WORD}  # Numba's
# Just below the floor of a later segment: the link that owns it, and where the segment before it was left.
_PREFIX = {"link": LINK, "floor": BYTES, "top": BYTES}
_PREFIX_SIZE = 2 * LINK_SIZE


def header_of(context: Any, builder: ir.IRBuilder, tape: ir.Value) -> Fields:
    return Fields(builder, _HEADER, context.nrt.meminfo_data(builder, builder.extract_value(tape, 0)))


def allocate(context: Any, builder: ir.IRBuilder, capacity: ir.Value) -> ir.Value:
    """An empty tape whose first segment has `capacity` bytes."""
    meminfo = native.call_published(context, builder, "s2s_tape_new", BYTES, capacity)
    _check_memory(context, builder, meminfo)
    return cgutils.make_anonymous_struct(builder, [meminfo])


def extend(context: Any, builder: ir.IRBuilder, header: Fields, size: int | ir.Value) -> ir.Value:
    """Add `size` bytes to the end of the tape, and give their address."""
    size = WORD(size) if isinstance(size, int) else size
    top, before = header["top"], builder.block
    with builder.if_then(builder.icmp_unsigned(">", offset(builder, top, size), header["limit"]), likely=False):
        floor = native.call_published(context, builder, "s2s_tape_grow", BYTES, header.pointer, size)
        _check_memory(context, builder, floor)
        grown = builder.block
    start = _merge(builder, (top, before), (floor, grown))
    header["top"] = offset(builder, start, size)
    return start


def reset(context: Any, builder: ir.IRBuilder, header: Fields) -> None:
    with builder.if_then(builder.icmp_unsigned("!=", header["last_link"], header["kept"]), likely=False):
        _check_memory(
            context, builder, native.call_published(context, builder, "s2s_tape_reset", BYTES, header.pointer)
        )
    header["top"] = header["floor"]


def weigh(context: Any, builder: ir.IRBuilder, header: Fields, meminfo: ir.Value, factor: int) -> None:
    """Count what a reference keeps alive as `factor` times its own size, and raise if the guard says so."""
    with builder.if_then(cgutils.is_not_null(builder, meminfo)):
        size = builder.mul(Fields(builder, MEMINFO, meminfo)["size"], WORD(factor))
        header["weight"] = weight = builder.add(header["weight"], size)
        with builder.if_then(builder.icmp_unsigned(">", weight, WORD(WEIGHED_EVERY)), likely=False):
            allowed = native.call_published(context, builder, "s2s_tape_ask", WORD, header.pointer)
            _check_memory(context, builder, allowed)


def header_at(builder: ir.IRBuilder, pointer: ir.Value) -> Fields:
    return Fields(builder, _HEADER, pointer)


def cursor(context: Any, builder: ir.IRBuilder, header: Fields) -> ir.Value:
    """The address just after the next value to be read."""
    here, before = header["cursor"], builder.block
    with builder.if_then(builder.icmp_unsigned("==", here, header["cursor_floor"]), likely=False):
        top = native.call_published(context, builder, "s2s_tape_step_back", BYTES, header.pointer)
        stepped = builder.block
    return _merge(builder, (here, before), (top, stepped))


def offset(builder: ir.IRBuilder, pointer: ir.Value, size: int | ir.Value, kind: ir.Type = BYTES.pointee) -> ir.Value:
    """The address `size` bytes on, as that of a `kind`."""
    return builder.bitcast(builder.gep(pointer, [WORD(size) if isinstance(size, int) else size]), kind.as_pointer())


def distance(builder: ir.IRBuilder, low: ir.Value, high: ir.Value) -> ir.Value:
    return builder.sub(builder.ptrtoint(high, WORD), builder.ptrtoint(low, WORD))


def write_link(builder: ir.IRBuilder, header: Fields, address: ir.Value, meminfo: ir.Value) -> None:
    link = cgutils.make_anonymous_struct(builder, [header["last_link"], builder.bitcast(meminfo, BYTES)])
    builder.store(link, builder.bitcast(address, LINK.as_pointer()), align=1)
    header["last_link"] = address


def acquire(builder: ir.IRBuilder, meminfo: ir.Value) -> None:
    """Take a reference, out of sight of Numba's pruner.

    The pruner would cancel an `NRT_incref` against a later `NRT_decref`, even if the tape dies between the two.
    """
    with builder.if_then(cgutils.is_not_null(builder, meminfo)):
        builder.atomic_rmw("add", builder.bitcast(meminfo, WORD.as_pointer()), WORD(1), "monotonic")


def release(builder: ir.IRBuilder, meminfo: ir.Value) -> None:
    with builder.if_then(cgutils.is_not_null(builder, meminfo)):
        call_symbol(builder, "NRT_MemInfo_release", VOID, meminfo)


def _merge(builder: ir.IRBuilder, *incoming: tuple[ir.Value, ir.Block]) -> ir.Value:
    merged = builder.phi(BYTES)
    for value, block in incoming:
        merged.add_incoming(value, block)
    return merged


def _check_memory(context: Any, builder: ir.IRBuilder, pointer: ir.Value) -> None:
    message = "no memory is left for the values that the derivative saves"
    raise_if(context, builder, cgutils.is_null(builder, pointer), MemoryError, message)


def _new(builder: ir.IRBuilder, capacity: ir.Value) -> None:
    destroy = define(builder.module, DESTROY, ir.FunctionType(VOID, [BYTES, WORD, BYTES]), _destroy)
    meminfo = call_symbol(builder, "NRT_MemInfo_alloc_dtor", BYTES, builder.add(capacity, WORD(_HEADER_SIZE)), destroy)
    with builder.if_then(cgutils.is_not_null(builder, meminfo)):
        header = Fields(builder, _HEADER, call_symbol(builder, "NRT_MemInfo_data", BYTES, meminfo))
        floor = offset(builder, header.pointer, _HEADER_SIZE)
        header["top"] = header["floor"] = header["cursor"] = header["cursor_floor"] = floor
        header["limit"] = offset(builder, floor, capacity)
        header["last_link"] = header["kept"] = BYTES(None)
        header["weight"] = header["marked"] = WORD(0)
    builder.ret(meminfo)


def _ask(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    """Whether the guard lets a tape go on. The first time, it gets a block by which a failed call can find it."""
    header, watching = Fields(builder, _HEADER, pointer), call_symbol(builder, guard.CURRENT, BYTES)
    header["weight"] = WORD(0)
    with builder.if_then(cgutils.is_null(builder, watching)):
        builder.ret(WORD(1))
    with builder.if_then(cgutils.is_null(builder, header["marked"])):
        data = cgutils.alloca_once(builder, BYTES)
        meminfo = call_symbol(builder, allocator.ALLOCATE, BYTES, WORD(allocator.SMALLEST_BLOCK), WORD(0), data)
        with builder.if_then(cgutils.is_null(builder, meminfo)):
            builder.ret(WORD(0))
        write_link(builder, header, builder.load(data), meminfo)
        block = builder.load(builder.bitcast(Fields(builder, MEMINFO, meminfo)["data"], BYTES.as_pointer()))
        Fields(builder, allocator.IN_USE, block)["tape"], header["marked"] = pointer, WORD(1)
    builder.ret(call_symbol(builder, guard.ALLOWS, WORD, watching, allocator.bytes_in_use(builder), WORD(1)))


def _grow(builder: ir.IRBuilder, pointer: ir.Value, needed: ir.Value) -> None:
    """Start a segment with room for `needed` bytes and return its floor. On failure, return null and change nothing."""
    header = Fields(builder, _HEADER, pointer)
    size = builder.mul(builder.add(distance(builder, header["floor"], header["limit"]), WORD(_PREFIX_SIZE)), WORD(2))
    for comparison, bound in (
        ("<", WORD(SMALLEST_SEGMENT)),
        (">", WORD(LARGEST_SEGMENT)),
        ("<", builder.add(needed, WORD(_PREFIX_SIZE))),
    ):
        size = builder.select(builder.icmp_unsigned(comparison, size, bound), bound, size)
    header["weight"] = weight = builder.add(header["weight"], size)
    with builder.if_then(builder.icmp_unsigned(">", weight, WORD(WEIGHED_EVERY))):
        with builder.if_then(cgutils.is_null(builder, call_symbol(builder, "s2s_tape_ask", WORD, pointer))):
            builder.ret(BYTES(None))
    data = cgutils.alloca_once(builder, BYTES)
    meminfo = call_symbol(builder, allocator.ALLOCATE, BYTES, size, WORD(0), data)
    with builder.if_then(cgutils.is_null(builder, meminfo)):
        builder.ret(meminfo)
    prefix = Fields(builder, _PREFIX, builder.load(data))
    write_link(builder, header, prefix.pointer, meminfo)
    prefix["floor"], prefix["top"] = header["floor"], header["top"]
    header["floor"], header["limit"] = (offset(builder, prefix.pointer, end) for end in (_PREFIX_SIZE, size))
    builder.ret(header["floor"])


def _step_back(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    """Move the cursor's floor to the segment before, and return that segment's top."""
    header = Fields(builder, _HEADER, pointer)
    prefix = Fields(builder, _PREFIX, offset(builder, header["cursor_floor"], -_PREFIX_SIZE))
    header["cursor_floor"] = prefix["floor"]
    builder.ret(prefix["top"])


def _destroy(builder: ir.IRBuilder, pointer: ir.Value, size: ir.Value, info: ir.Value) -> None:
    """The link that owns a segment is the first in it, so the chain has left a segment by the time that it is freed."""
    _release_down_to(builder, Fields(builder, _HEADER, pointer), BYTES(None))
    builder.ret_void()


def _reset(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    """Let go of all that the tape holds. If it has grown, it starts again with one larger segment. Null on failure."""
    header = Fields(builder, _HEADER, pointer)
    header["weight"] = header["marked"] = WORD(0)
    first = cgutils.is_null(builder, header["kept"])
    floor = builder.select(first, offset(builder, pointer, _HEADER_SIZE), offset(builder, header["kept"], _PREFIX_SIZE))
    with builder.if_then(builder.icmp_unsigned("==", floor, header["floor"])):
        _release_down_to(builder, header, header["kept"])
        builder.ret(floor)
    _release_down_to(builder, header, BYTES(None))
    floor = call_symbol(builder, "s2s_tape_grow", BYTES, pointer, WORD(0))
    header["kept"] = header["last_link"]
    builder.ret(floor)


def _release_down_to(builder: ir.IRBuilder, header: Fields, last: ir.Value) -> None:
    with loop_while(builder, lambda: builder.icmp_unsigned("!=", header["last_link"], last)):
        link = builder.load(builder.bitcast(header["last_link"], LINK.as_pointer()), align=1)
        header["last_link"] = builder.extract_value(link, 0)
        release(builder, builder.extract_value(link, 1))


def _set_up() -> None:
    module = ir.Module("s2s_tape")
    define(module, "s2s_tape_new", ir.FunctionType(BYTES, [WORD]), _new)
    define(module, "s2s_tape_ask", ir.FunctionType(WORD, [BYTES]), _ask)
    define(module, "s2s_tape_grow", ir.FunctionType(BYTES, [BYTES, WORD]), _grow)
    define(module, "s2s_tape_reset", ir.FunctionType(BYTES, [BYTES]), _reset)
    define(module, "s2s_tape_step_back", ir.FunctionType(BYTES, [BYTES]), _step_back)
    native.publish(module)


_set_up()
