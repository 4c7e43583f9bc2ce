"""Stops compiled code with a MemoryError before it takes more memory than its thread has allowed it.

The allocator and the tapes ask on their slow paths, so code that stays within the allowance runs as it always does.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
import threading
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from s2s.runtime import native
from s2s.runtime.lowering import BYTES, INT, WORD, Fields, call_symbol, define

CURRENT = "s2s_guard"  # () -> this thread's guard, or null if none is up
ADOPT = "s2s_guard_adopt"  # (a guard or null, for this thread) -> the one that it had
ALLOWS = "s2s_guard_allows"  # (guard, the pool's bytes in use, whether to look at the whole process) -> 0 or 1

# `growth` is the allowance, or 0. It counts from `used` in the pool, and from `resident` once that has been read.
FIELDS = dict.fromkeys(("growth", "used", "resident", "call"), WORD)
UNLIMITED = sys.maxsize  # the growth of a guard that only notes what is handed out
_STATISTICS = "/proc/self/statm"


class Guard(ctypes.Structure):
    _fields_ = [(name, ctypes.c_ssize_t) for name in FIELDS]


def _python(name: str, result: Any, *args: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *args)((name, ctypes.pythonapi))


_KEY = _python("PyThread_tss_alloc", ctypes.c_void_p)()
_python("PyThread_tss_create", ctypes.c_int, ctypes.c_void_p)(_KEY)
_set = _python("PyThread_tss_set", ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


class _Own(threading.local):
    def __init__(self) -> None:
        self.guard = Guard()
        native.keep_forever(self.guard)
        _set(_KEY, ctypes.addressof(self.guard))


own = _Own()


def _current(builder: ir.IRBuilder) -> None:
    pointer = call_symbol(builder, "PyThread_tss_get", BYTES, builder.inttoptr(WORD(_KEY), BYTES))
    with builder.if_then(cgutils.is_not_null(builder, pointer)):
        with builder.if_then(cgutils.is_not_null(builder, Fields(builder, FIELDS, pointer)["growth"])):
            builder.ret(pointer)
    builder.ret(BYTES(None))


def _adopt(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    key = builder.inttoptr(WORD(_KEY), BYTES)
    before = call_symbol(builder, "PyThread_tss_get", BYTES, key)
    call_symbol(builder, "PyThread_tss_set", INT, key, pointer)
    builder.ret(before)


def _resident(builder: ir.IRBuilder) -> ir.Value:
    """The bytes of this process that are in memory, or 0 where the system does not say."""
    if sys.platform != "linux":
        return WORD(0)
    path = cgutils.global_constant(builder, "statistics", cgutils.make_bytearray(_STATISTICS.encode() + b"\0"))
    text = builder.bitcast(cgutils.alloca_once(builder, ir.ArrayType(WORD, 16), zfill=True), BYTES)
    file = call_symbol(builder, "open", INT, builder.bitcast(path, BYTES), INT(os.O_RDONLY | os.O_CLOEXEC))
    call_symbol(builder, "read", WORD, file, text, WORD(63))
    call_symbol(builder, "close", INT, file)
    rest = cgutils.alloca_once(builder, BYTES)
    call_symbol(builder, "strtol", WORD, text, rest, INT(10))
    return builder.mul(call_symbol(builder, "strtol", WORD, builder.load(rest), rest, INT(10)), WORD(mmap.PAGESIZE))


def _allows(builder: ir.IRBuilder, pointer: ir.Value, used: ir.Value, look: ir.Value) -> None:
    guard = Fields(builder, FIELDS, pointer)

    def refuse_beyond(now: ir.Value, start: ir.Value) -> None:
        with builder.if_then(builder.icmp_signed(">", builder.sub(now, start), guard["growth"])):
            builder.ret(WORD(0))

    with builder.if_then(builder.icmp_signed("==", guard["growth"], WORD(UNLIMITED))):
        builder.ret(WORD(1))
    refuse_beyond(used, guard["used"])
    with builder.if_then(cgutils.is_not_null(builder, look)):
        resident = _resident(builder)
        with builder.if_then(cgutils.is_null(builder, guard["resident"])):
            guard["resident"] = resident
        refuse_beyond(resident, guard["resident"])
    builder.ret(WORD(1))


def _set_up() -> None:
    module = ir.Module("s2s_guard")
    define(module, CURRENT, ir.FunctionType(BYTES, []), _current)
    define(module, ADOPT, ir.FunctionType(BYTES, [BYTES]), _adopt)
    define(module, ALLOWS, ir.FunctionType(WORD, [BYTES, WORD, WORD]), _allows)
    native.publish(module)


_set_up()
