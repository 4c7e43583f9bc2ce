"""What Numba keeps in the running process: handles to memory, random streams, and the threading layer."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import llvmlite.binding as llvm
from numba import _helperlib
from numba.core.registry import cpu_target
from numba.core.runtime import _nrt_python, rtsys
from numba.np.ufunc import parallel

_STREAMS = _helperlib.rnd_get_np_state_ptr, _helperlib.rnd_get_py_state_ptr
_STREAM_BYTES = 2512  # a position, 624 words, and a normal draw that is kept for the next call


def runtime_address(symbol: str) -> int:
    """Of one of the C functions `NRT_*`, which Numba makes known to LLVM only when it first compiles."""
    return _nrt_python.c_helpers[symbol.removeprefix("NRT_")]


def _words_of(handle: Any) -> Any:
    """The start of a MemInfo: its count of references, its destructor, and the destructor's argument."""
    return (ctypes.c_size_t * 3).from_address(ctypes.c_size_t.from_address(id(handle) + object.__basicsize__).value)


@functools.cache
def _borrowing() -> tuple[type, int | None]:
    """The class of Numba's handles, and the destructor of one that borrows memory, if the layout is as expected."""
    rtsys.initialize(cpu_target.target_context)
    lender = object()
    handle = _nrt_python._MemInfo(_nrt_python.meminfo_new(0, lender))
    words = _words_of(handle)
    return type(handle), words[1] if words[2] == id(lender) else None


def lender_of(handle: Any) -> Any:
    """For the base of a view that compiled code has made of a Python object's memory, that object. Otherwise None."""
    if type(handle).__name__ != "_MemInfo" or type(handle) is not _borrowing()[0]:
        return None
    words = _words_of(handle)
    return ctypes.cast(words[2], ctypes.py_object).value if words[1] == _borrowing()[1] else None


def random_state() -> list[bytes]:
    """Where this thread's two random streams stand, as compiled code sees them."""
    return [ctypes.string_at(address(), _STREAM_BYTES) for address in _STREAMS]


def set_random_state(state: list[bytes]) -> None:
    for address, saved in zip(_STREAMS, state, strict=True):
        ctypes.memmove(address(), saved, _STREAM_BYTES)


def start_threads() -> tuple[int, int]:
    """Load the threading layer. Gives the addresses of its `parallel_for` and its `get_num_threads`."""
    parallel._launch_threads()
    return llvm.address_of_symbol("numba_parallel_for"), llvm.address_of_symbol("get_num_threads")


def started_layer() -> str | None:
    return parallel._threading_layer
