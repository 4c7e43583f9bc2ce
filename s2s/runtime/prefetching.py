"""Asks the processor for memory that will soon be used. It changes no result, and no address can make it fail."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types

from s2s.numba_internals import Signature
from s2s.runtime.lowering import BYTES, INT, VOID, WORD, call_symbol, is_integer, lowers
from s2s.runtime.tape_storage import LINE

_CACHED = 1 << 19  # a smaller array is taken to be in the cache already
_FIRST = 3 * LINE  # beyond these bytes, the processor sees for itself where a row goes


def prefetch(array: Any, row: int) -> None:
    """The start of `array[row]`, for an array in C's order."""


def emit_prefetch(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    reading, into_all_caches, data = INT(0), INT(3), INT(1)
    call_symbol(builder, "llvm.prefetch.p0", VOID, builder.bitcast(pointer, BYTES), reading, into_all_caches, data)


def _type(typing: Any, array: types.Type, row: types.Type) -> Signature | None:
    fits = isinstance(array, types.Array) and array.layout == "C" and array.ndim > 1 and is_integer(row)
    return types.none(array, types.intp) if fits else None


@lowers(prefetch, _type)
def _prefetch(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    with builder.if_then(builder.icmp_signed(">", builder.mul(array.nitems, array.itemsize), WORD(_CACHED))):
        size = builder.extract_value(array.strides, 0)
        start = builder.gep(builder.bitcast(array.data, BYTES), [builder.mul(args[1], size)])
        most = WORD(_FIRST)
        last = builder.sub(builder.select(builder.icmp_signed("<", size, most), size, most), WORD(1))
        for offset in (WORD(0), builder.lshr(last, WORD(1)), last):
            emit_prefetch(builder, builder.gep(start, [offset]))
