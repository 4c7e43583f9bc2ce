"""Numba's threading layer, as compiled code reaches it: through one table with a fixed symbol name.

The table is filled the first time that compiled code needs threads. So importing or compiling starts none, and code
from the cache loads in a process where Numba has not chosen a layer yet.
"""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import cgutils

from s2s.numba_internals import start_threads, started_layer
from s2s.runtime import native
from s2s.runtime.lowering import BYTES, INT, VOID, WORD, Fields, link_symbol, raise_if

_SYMBOL = "s2s_threading_layer"
_LAYOUT = {
    "start": ir.FunctionType(VOID, []).as_pointer(),
    "parallel_for": ir.FunctionType(VOID, [BYTES] * 5 + [WORD] * 3).as_pointer(),
    "get_num_threads": ir.FunctionType(INT, []).as_pointer(),
    "exclusive": WORD,  # whether the layer can run only one launch at a time
    "busy": WORD,  # whether that launch is taken
    "ready": WORD,
}


class _Table(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in _LAYOUT]


@ctypes.CFUNCTYPE(None)
def _start() -> None:
    _table.parallel_for, _table.get_num_threads = start_threads()
    _table.exclusive |= started_layer() == "workqueue"
    _table.ready = 1


def _after_fork() -> None:
    """GNU OpenMP kills a forked child that launches threads, so there the only launch is taken for good."""
    _table.busy = started_layer() == "omp" and sys.platform == "linux"
    _table.exclusive |= _table.busy


_table = _Table(start=ctypes.cast(_start, ctypes.c_void_p).value)
native.keep_forever((_table, _start))
llvm.add_symbol(_SYMBOL, ctypes.addressof(_table))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def table(builder: ir.IRBuilder) -> Fields:
    return Fields(builder, _LAYOUT, link_symbol(builder.module, _SYMBOL))


def thread_count(context: Any, builder: ir.IRBuilder) -> ir.Value:
    """Start the layer if need be, and give the number of threads that the calling thread may use."""
    native.import_on_load(context)
    layer = table(builder)

    def not_ready() -> ir.Value:
        return cgutils.is_null(builder, builder.load_atomic(layer.address("ready"), "acquire", WORD.width // 8))

    with builder.if_then(not_ready(), likely=False):
        builder.call(layer["start"], [])
        raise_if(context, builder, not_ready(), ValueError, "No threading layer could be loaded.")
    return builder.sext(builder.call(layer["get_num_threads"], []), WORD)
