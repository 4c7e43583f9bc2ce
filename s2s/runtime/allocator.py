"""The process-wide pool of large blocks, so that a repeated call does not pay again for its page faults.

Sizes are rounded up to one of sixteen classes per power of two. An idle block is on two circular lists: that of its
class, for reuse, and that of all idle blocks, to find the oldest. The oldest is freed

- when a fresh block would take the pool well past the most that recent work had in use at once,
- when recent work has not needed it, or
- when the idle blocks exceed a share of the machine's memory.

A block that is handed out under a guard is on a third list, so that it can be taken back if the call fails.

The lock is never held across a call of the system's allocator, which may wait for the GIL.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import sys

from llvmlite import ir
from numba.core import cgutils

from s2s.runtime import guard, native
from s2s.runtime.lowering import BYTES, INT, VOID, WORD, Fields, call_symbol, define, locked
from s2s.runtime.system import memory_limit

ALLOCATE = "s2s_allocate"  # (size, whether to zero it, where to store the data pointer) -> a meminfo or null

GIVE_BACK = "s2s_give_back"
TRIM = "s2s_trim"  # (the idle bytes to keep)

SMALLEST_BLOCK = 1 << 16
HUGE_PAGES_FROM = 1 << 22
SLACK = 1 << 25  # beyond the recent peak and a quarter of it
STALE_PERIODS = 32  # a period ends whenever no block is in use
STALE_TURNOVERS = 16  # a turnover is as many bytes handed out as the pool holds
IDLE_SHARE = 8

_CLASSES_PER_DOUBLING = 16
_CLASSES_TRIED = 4
_ALIGNMENT = 64
_PAGE = 4096
_WORD_SIZE = WORD.width // 8
_GUARDED = 1  # no class has this number
_LISTS = 1 + WORD.width * _CLASSES_PER_DOUBLING

_LINKS = {"previous": BYTES, "next": BYTES}
# The header of a block. `period` and `traffic` are the pool's when the block fell idle.
_BLOCK = {"older": BYTES, "newer": BYTES, **_LINKS, "size": WORD, "period": WORD, "traffic": WORD, "kind": WORD}
# While it is in use: the guard and the call that it was handed out under, and the tape that it stands for, or null.
IN_USE = {**_LINKS, "guard": BYTES, "tape": BYTES, "size": WORD, "call": WORD}
_HEADER_SIZE = len(_BLOCK) * _WORD_SIZE
_POOL = dict.fromkeys(("lock", "used", "idle", "peak", "period", "traffic", "most_idle"), WORD)


class _Pool(ctypes.Structure):
    _fields_ = [(name, ctypes.c_ssize_t) for name in _POOL]


state = _Pool(most_idle=memory_limit() // IDLE_SHARE)
_lists = (ctypes.c_size_t * (2 * _LISTS))()  # the head of the list by age, then one for each class


def _empty_lists() -> None:
    _lists[0::2] = _lists[1::2] = [ctypes.addressof(_lists) + 2 * _WORD_SIZE * k for k in range(_LISTS)]
    state.idle = state.lock = 0


def _after_fork() -> None:
    if state.lock:  # a thread that the child lacks was in the middle of a change
        _empty_lists()


def _pool(builder: ir.IRBuilder) -> Fields:
    return Fields(builder, _POOL, builder.inttoptr(WORD(ctypes.addressof(state)), BYTES))


def _head(builder: ir.IRBuilder, kind: ir.Value) -> Fields:
    """The head of the list of a size class. Class 0 stands for the list by age."""
    address = builder.add(WORD(ctypes.addressof(_lists)), builder.mul(kind, WORD(2 * _WORD_SIZE)))
    return Fields(builder, _LINKS, builder.inttoptr(address, BYTES))


def guarded_blocks(builder: ir.IRBuilder) -> tuple[Fields, ir.Value]:
    """The head of the list of blocks in use under a guard, and the lock."""
    return _head(builder, WORD(_GUARDED)), _pool(builder).address("lock")


def bytes_in_use(builder: ir.IRBuilder) -> ir.Value:
    return _pool(builder)["used"]


def _nodes(builder: ir.IRBuilder, block: Fields) -> tuple[Fields, Fields]:
    return Fields(builder, _LINKS, block.address("older")), Fields(builder, _LINKS, block.address("previous"))


def _unlink(builder: ir.IRBuilder, pool: Fields, block: Fields) -> None:
    for node in _nodes(builder, block):
        _remove(builder, node)
    pool["idle"] = builder.sub(pool["idle"], block["size"])


def _remove(builder: ir.IRBuilder, node: Fields) -> None:
    previous, following = node["previous"], node["next"]
    Fields(builder, _LINKS, previous)["next"] = following
    Fields(builder, _LINKS, following)["previous"] = previous


def _append(builder: ir.IRBuilder, head: Fields, node: Fields) -> None:
    last = head["previous"]
    node["previous"], node["next"] = last, head.pointer
    head["previous"] = Fields(builder, _LINKS, last)["next"] = node.pointer


def _trim(builder: ir.IRBuilder, allowed: ir.Value) -> None:
    """Free the oldest blocks until none is stale and at most `allowed` bytes are idle."""
    pool = _pool(builder)
    again = builder.append_basic_block("again")
    builder.branch(again)
    builder.position_at_end(again)
    victim = cgutils.alloca_once_value(builder, BYTES(None))
    with locked(builder, pool.address("lock")), builder.if_then(cgutils.is_not_null(builder, pool["idle"])):
        oldest = Fields(builder, _BLOCK, _head(builder, WORD(0))["next"])
        periods, traffic = (builder.sub(pool[name], oldest[name]) for name in ("period", "traffic"))
        held = builder.add(pool["used"], pool["idle"])
        stale = builder.or_(
            builder.icmp_unsigned(">", periods, WORD(STALE_PERIODS)),
            builder.icmp_unsigned(">", builder.udiv(traffic, WORD(STALE_TURNOVERS)), held),
        )
        with builder.if_then(builder.or_(stale, builder.icmp_signed(">", pool["idle"], allowed))):
            _unlink(builder, pool, oldest)
            builder.store(oldest.pointer, victim)
            with builder.if_then(stale):
                pool["peak"] = builder.sub(held, oldest["size"])
    with builder.if_then(cgutils.is_null(builder, builder.load(victim))):
        builder.ret_void()
    call_symbol(builder, "PyMem_RawFree", VOID, builder.load(victim))
    builder.branch(again)


def _call_trim(builder: ir.IRBuilder, allowed: ir.Value) -> None:
    call_symbol(builder, TRIM, VOID, allowed)


def _larger(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


def _give_back(builder: ir.IRBuilder, payload: ir.Value, size: ir.Value, info: ir.Value) -> None:
    """The destructor of a meminfo whose payload is the address of a block."""
    pool, block = _pool(builder), Fields(builder, _BLOCK, builder.load(builder.bitcast(payload, BYTES.as_pointer())))
    keep = builder.icmp_signed("<=", block["size"], pool["most_idle"])
    with locked(builder, pool.address("lock")):
        with builder.if_then(cgutils.is_not_null(builder, Fields(builder, IN_USE, block.pointer)["guard"])):
            _remove(builder, _nodes(builder, block)[0])
        pool["peak"] = _larger(builder, pool["peak"], pool["used"])
        pool["used"] = builder.sub(pool["used"], block["size"])
        pool["period"] = builder.add(pool["period"], builder.zext(cgutils.is_null(builder, pool["used"]), WORD))
        with builder.if_then(keep):
            block["period"], block["traffic"] = pool["period"], pool["traffic"]
            pool["idle"] = builder.add(pool["idle"], block["size"])
            for kind, node in zip((WORD(0), block["kind"]), _nodes(builder, block), strict=True):
                _append(builder, _head(builder, kind), node)
    with builder.if_then(builder.not_(keep)):
        call_symbol(builder, "PyMem_RawFree", VOID, block.pointer)
    _call_trim(builder, pool["most_idle"])
    builder.ret_void()


def _hand_out(builder: ir.IRBuilder, pool: Fields, block: Fields) -> None:
    pool["used"], pool["traffic"] = (builder.add(pool[name], block["size"]) for name in ("used", "traffic"))
    use, watching = Fields(builder, IN_USE, block.pointer), call_symbol(builder, guard.CURRENT, BYTES)
    use["guard"], use["tape"] = watching, BYTES(None)
    with builder.if_then(cgutils.is_not_null(builder, watching)):
        use["call"] = Fields(builder, guard.FIELDS, watching)["call"]
        _append(builder, _head(builder, WORD(_GUARDED)), _nodes(builder, block)[0])


def _idle_block(builder: ir.IRBuilder, kind: ir.Value) -> ir.Value:
    """Take the most recently used block of this class or a slightly larger one. Null if there is none."""
    pool, found = _pool(builder), cgutils.alloca_once_value(builder, BYTES(None))
    with locked(builder, pool.address("lock")), cgutils.for_range(builder, WORD(_CLASSES_TRIED)) as loop:
        head = _head(builder, builder.add(kind, loop.index))
        with builder.if_then(builder.icmp_unsigned("!=", head["previous"], head.pointer)):
            block = Fields(builder, _BLOCK, builder.gep(head["previous"], [WORD(-2 * _WORD_SIZE)]))
            _unlink(builder, pool, block)
            _hand_out(builder, pool, block)
            builder.store(block.pointer, found)
            loop.do_break()
    return builder.load(found)


def _fresh_block(builder: ir.IRBuilder, size: ir.Value, kind: ir.Value, zeroed: ir.Value) -> ir.Value:
    """Make room, then take a block from the system. Null if it has none."""
    pool = _pool(builder)
    used = builder.add(pool["used"], size)
    watching = call_symbol(builder, guard.CURRENT, BYTES)
    with builder.if_then(cgutils.is_not_null(builder, watching)):
        look = builder.udiv(size, WORD(HUGE_PAGES_FROM))
        with builder.if_then(cgutils.is_null(builder, call_symbol(builder, guard.ALLOWS, WORD, watching, used, look))):
            builder.ret(BYTES(None))
    peak = _larger(builder, pool["peak"], used)
    _call_trim(builder, builder.add(builder.sub(peak, used), builder.add(builder.lshr(peak, WORD(2)), WORD(SLACK))))
    total = builder.add(size, WORD(_HEADER_SIZE + _ALIGNMENT + _PAGE))
    found = cgutils.alloca_once(builder, BYTES)
    with cgutils.for_range(builder, WORD(2)) as attempt:
        with builder.if_else(zeroed) as (cleared, plain):
            with cleared:
                builder.store(call_symbol(builder, "PyMem_RawCalloc", BYTES, WORD(1), total), found)
            with plain:
                builder.store(call_symbol(builder, "PyMem_RawMalloc", BYTES, total), found)
        with builder.if_then(cgutils.is_not_null(builder, builder.load(found))):
            block = Fields(builder, _BLOCK, builder.load(found))
            block["size"], block["kind"] = size, kind
            _advise_huge_pages(builder, block.pointer, size)
            with locked(builder, pool.address("lock")):
                _hand_out(builder, pool, block)
            attempt.do_break()
        _call_trim(builder, WORD(0))
    return builder.load(found)


def _aligned(builder: ir.IRBuilder, pointer: ir.Value, offset: int, alignment: int) -> ir.Value:
    address = builder.add(builder.ptrtoint(pointer, WORD), WORD(offset + alignment - 1))
    return builder.inttoptr(builder.and_(address, WORD(-alignment)), BYTES)


def _staggered(builder: ir.IRBuilder, block: ir.Value) -> ir.Value:
    """Where a block's data starts. Arrays that start alike within a page compete for the same sets of the cache."""
    first = _aligned(builder, block, _HEADER_SIZE, _ALIGNMENT)
    mixed = builder.mul(builder.lshr(builder.ptrtoint(block, WORD), WORD(12)), WORD(0x9E3779B1))
    return builder.gep(first, [builder.and_(builder.lshr(mixed, WORD(20)), WORD(_PAGE - _ALIGNMENT))])


def _advise_huge_pages(builder: ir.IRBuilder, pointer: ir.Value, size: ir.Value) -> None:
    if sys.platform == "linux" and hasattr(mmap, "MADV_HUGEPAGE") and os.getenv("NUMPY_MADVISE_HUGEPAGE") != "0":
        with builder.if_then(builder.icmp_unsigned(">=", size, WORD(HUGE_PAGES_FROM))):
            start, length = _aligned(builder, pointer, 0, mmap.PAGESIZE), builder.sub(size, WORD(mmap.PAGESIZE))
            call_symbol(builder, "madvise", INT, start, length, INT(mmap.MADV_HUGEPAGE))


def _size_class(builder: ir.IRBuilder, size: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The size rounded up to its class, and the number of that class."""
    last = builder.sub(size, WORD(1))
    shift = builder.sub(WORD(WORD.width - _CLASSES_PER_DOUBLING.bit_length()), builder.ctlz(last, cgutils.true_bit))
    steps = builder.add(builder.lshr(last, shift), WORD(1))
    return builder.shl(steps, shift), builder.add(builder.mul(shift, WORD(_CLASSES_PER_DOUBLING)), steps)


def _allocate(builder: ir.IRBuilder, size: ir.Value, zero: ir.Value, data: ir.Value) -> None:
    zeroed = cgutils.is_not_null(builder, zero)

    def checked(pointer: ir.Value) -> ir.Value:
        with builder.if_then(cgutils.is_null(builder, pointer)):
            builder.ret(pointer)
        return pointer

    def clear_if(condition: ir.Value) -> None:
        with builder.if_then(condition):
            call_symbol(builder, "memset", BYTES, builder.load(data), INT(0), size)

    with builder.if_then(builder.icmp_unsigned("<", size, WORD(SMALLEST_BLOCK))):
        meminfo = checked(call_symbol(builder, "NRT_MemInfo_alloc_aligned", BYTES, size, INT(_ALIGNMENT)))
        builder.store(call_symbol(builder, "NRT_MemInfo_data", BYTES, meminfo), data)
        clear_if(zeroed)
        builder.ret(meminfo)

    rounded, kind = _size_class(builder, size)
    reused = _idle_block(builder, kind)
    block = cgutils.alloca_once_value(builder, reused)
    with builder.if_then(cgutils.is_null(builder, reused)):
        builder.store(checked(_fresh_block(builder, rounded, kind, zeroed)), block)
    give_back = builder.module.get_global(GIVE_BACK)
    meminfo = call_symbol(builder, "NRT_MemInfo_alloc_dtor", BYTES, WORD(_WORD_SIZE), give_back)
    with builder.if_then(cgutils.is_null(builder, meminfo)):
        builder.call(give_back, [builder.bitcast(block, BYTES), WORD(0), BYTES(None)])
        builder.ret(meminfo)
    builder.store(builder.load(block), call_symbol(builder, "NRT_MemInfo_data", BYTES.as_pointer(), meminfo))
    builder.store(_staggered(builder, builder.load(block)), data)
    clear_if(builder.and_(zeroed, cgutils.is_not_null(builder, reused)))
    builder.ret(meminfo)


def _set_up() -> None:
    _empty_lists()
    native.keep_forever((state, _lists))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
    module = ir.Module("s2s_allocator")
    define(module, TRIM, ir.FunctionType(VOID, [WORD]), _trim)
    define(module, GIVE_BACK, ir.FunctionType(VOID, [BYTES, WORD, BYTES]), _give_back)
    define(module, ALLOCATE, ir.FunctionType(BYTES, [WORD, WORD, BYTES.as_pointer()]), _allocate)
    native.publish(module)


_set_up()
