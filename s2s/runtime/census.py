"""Measures the memory that saved values keep alive, and takes back what a failed call has left behind."""

from __future__ import annotations

import ctypes
import functools
from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.lib.array_utils import byte_bounds

from s2s.runtime import allocator, guard, native
from s2s.runtime import tape_storage as storage
from s2s.runtime.lowering import BYTES, VOID, WORD, Fields, call_symbol, define, locked, loop_while
from s2s.runtime.tape import Tape
from s2s.runtime.tape_type import CompiledTape

_pointer_at = ctypes.c_size_t.from_address
_DATA = object.__basicsize__  # NumPy's ABI puts the data pointer right after the object's header
_TALLY = {"bytes": WORD, "count": WORD, "capacity": WORD}  # followed by the start and the size of each shared array
_FIRST_CAPACITY = 32


def address(array: np.ndarray) -> int:
    return _pointer_at(id(array) + _DATA).value


def bytes_held(values: Iterable[Any], live: Iterable[np.ndarray]) -> int:
    """The bytes behind these values, tapes included, apart from the arrays that are `live` in any case."""
    total, arrays, pending = 0, dict[int, int](), list(values)
    while pending:
        value = pending.pop()
        if isinstance(value, np.ndarray):
            whole = value.base if isinstance(value.base, np.ndarray) else value
            start, end = (at := address(whole), at + whole.nbytes) if whole.flags.forc else byte_bounds(whole)
            arrays[start] = max(end - start, arrays.get(start, 0))
        elif isinstance(value, CompiledTape):
            total += _of_compiled(value, arrays)
        elif isinstance(value, (Tape, list, tuple)):
            pending += value.values if isinstance(value, Tape) else value
        elif isinstance(value, (np.generic, int, float, complex)):
            total += getattr(value, "itemsize", 8)
    spared, reach = sorted(map(address, live)), 0
    for start in sorted(arrays):
        end, next_live = start + arrays[start], bisect_left(spared, start)
        if start >= reach and not (next_live < len(spared) and spared[next_live] < end):
            total += arrays[start]
        reach = max(reach, end)
    return total


def _of_compiled(tape: CompiledTape, arrays: dict[int, int], capacity: int = _FIRST_CAPACITY) -> int:
    if tape.meminfo is None:
        return 0
    tally = np.zeros(len(_TALLY) + 2 * capacity, np.intp)
    tally[2] = capacity
    _routines()[0](tape.meminfo.data, address(tally))
    total, count = tally[:2].tolist()
    if count > capacity:
        return _of_compiled(tape, arrays, count)
    rows = tally[len(_TALLY) :][: 2 * count].tolist()
    for start, size in zip(rows[::2], rows[1::2], strict=True):
        arrays[start] = max(size, arrays.get(start, 0))
    return total + storage.FIRST_CAPACITY


def reclaim(failed: guard.Guard, arrays: bool) -> None:
    """Numba releases nothing when it raises. Free the tapes of the guard's last call, and with `arrays` those too."""
    _routines()[1](ctypes.addressof(failed), arrays)


def _tally(builder: ir.IRBuilder, tape: ir.Value, pointer: ir.Value) -> None:
    """Add up what only this tape refers to, and list the rest."""
    tally = Fields(builder, _TALLY, pointer)
    cursor = cgutils.alloca_once_value(builder, storage.header_at(builder, tape)["last_link"])
    start, size = cgutils.alloca_once(builder, BYTES), cgutils.alloca_once(builder, WORD)
    with loop_while(builder, lambda: cgutils.is_not_null(builder, builder.load(cursor))):
        link = builder.load(builder.bitcast(builder.load(cursor), storage.LINK.as_pointer()), align=1)
        builder.store(builder.extract_value(link, 0), cursor)
        with builder.if_then(cgutils.is_not_null(builder, builder.extract_value(link, 1))):
            meminfo = Fields(builder, storage.MEMINFO, builder.extract_value(link, 1))
            builder.store(meminfo["data"], start)
            builder.store(meminfo["size"], size)
            with builder.if_then(_is(builder, meminfo["info"], storage.DESTROY)):
                builder.call(builder.function, [meminfo["data"], pointer])
            with builder.if_then(_is(builder, meminfo["info"], allocator.GIVE_BACK)):
                builder.store(builder.load(builder.bitcast(meminfo["data"], BYTES.as_pointer())), start)
                builder.store(Fields(builder, allocator.IN_USE, builder.load(start))["size"], size)
            with builder.if_else(builder.icmp_unsigned("==", meminfo["count"], WORD(1))) as (alone, shared):
                with alone:
                    tally["bytes"] = builder.add(tally["bytes"], builder.load(size))
                with shared:
                    _list(builder, tally, builder.ptrtoint(builder.load(start), WORD), builder.load(size))
    builder.ret_void()


def _is(builder: ir.IRBuilder, pointer: ir.Value, routine: str) -> ir.Value:
    return builder.icmp_unsigned("==", builder.ptrtoint(pointer, WORD), WORD(llvm.address_of_symbol(routine)))


def _list(builder: ir.IRBuilder, tally: Fields, *row: ir.Value) -> None:
    count, words = tally["count"], builder.bitcast(tally.pointer, WORD.as_pointer())
    with builder.if_then(builder.icmp_unsigned("<", count, tally["capacity"])):
        for k, value in enumerate(row, len(_TALLY)):
            builder.store(value, builder.gep(words, [builder.add(builder.mul(count, WORD(2)), WORD(k))]))
    tally["count"] = builder.add(count, WORD(1))


def _left_block(builder: ir.IRBuilder, failed: ir.Value, of_tape: bool) -> ir.Value:
    """A block of the failed call, or null."""
    (head, lock), call = allocator.guarded_blocks(builder), Fields(builder, guard.FIELDS, failed)["call"]
    found, cursor = cgutils.alloca_once(builder, BYTES), cgutils.alloca_once(builder, BYTES)

    def searching() -> ir.Value:
        more = builder.icmp_unsigned("!=", builder.load(cursor), head.pointer)
        return builder.and_(more, cgutils.is_null(builder, builder.load(found)))

    with locked(builder, lock):
        builder.store(BYTES(None), found)
        builder.store(head["next"], cursor)
        with loop_while(builder, searching):
            block = Fields(builder, allocator.IN_USE, builder.load(cursor))
            ours = builder.and_(
                *map(builder.icmp_unsigned, ("==", "=="), (block["guard"], block["call"]), (failed, call))
            )
            with builder.if_then(builder.and_(ours, cgutils.is_not_null(builder, block["tape"])) if of_tape else ours):
                builder.store(block.pointer, found)
            builder.store(block["next"], cursor)
    return builder.load(found)


def _reclaim(builder: ir.IRBuilder, failed: ir.Value, arrays: ir.Value) -> None:
    """Empty the large tapes, which frees all that they hold. Then free the blocks that remain."""
    block = cgutils.alloca_once(builder, BYTES)

    def finds(of_tape: bool) -> ir.Value:
        builder.store(_left_block(builder, failed, of_tape), block)
        return cgutils.is_not_null(builder, builder.load(block))

    with loop_while(builder, lambda: finds(True)):
        tape = Fields(builder, allocator.IN_USE, builder.load(block))["tape"]
        call_symbol(builder, storage.DESTROY, VOID, tape, WORD(0), BYTES(None))
    with builder.if_then(cgutils.is_not_null(builder, arrays)), loop_while(builder, lambda: finds(False)):
        call_symbol(builder, allocator.GIVE_BACK, VOID, builder.bitcast(block, BYTES), WORD(0), BYTES(None))
    call_symbol(builder, allocator.TRIM, VOID, WORD(0))
    builder.ret_void()


@functools.cache
def _routines() -> tuple[Any, Any]:
    module, pointer = ir.Module("s2s_census"), ctypes.c_void_p
    define(module, "s2s_tally", ir.FunctionType(VOID, [BYTES, BYTES]), _tally)
    define(module, "s2s_reclaim", ir.FunctionType(VOID, [BYTES, WORD]), _reclaim)
    native.publish(module)
    tally = ctypes.PYFUNCTYPE(None, pointer, pointer)(llvm.address_of_symbol("s2s_tally"))
    return tally, ctypes.PYFUNCTYPE(None, pointer, ctypes.c_ssize_t)(llvm.address_of_symbol("s2s_reclaim"))
