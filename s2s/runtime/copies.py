"""Sums the copies of an array that threads have added to, as one more job for those threads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.numba_internals import Signature
from s2s.runtime.lowering import STRICT, WORD, flat_floats, is_flat_floats, lowers
from s2s.runtime.threads import chunk_start, emit_chunk_start


def add_copies(chunk: int, chunks: int, array: Any, copies: Any) -> None:
    """Add each of `copies`, in order, to one chunk of a contiguous array. A copy may end in padding."""
    part = slice(*(chunk_start(k, chunks, array.size) for k in (chunk, chunk + 1)))
    for copy in copies:
        array.ravel("K")[part] += copy.ravel()[part]


def _type(
    typing: Any, chunk: types.Type, chunks: types.Type, array: types.Type, copies: types.Type
) -> Signature | None:
    return types.none(types.intp, types.intp, array, copies) if is_flat_floats(array) else None


@lowers(add_copies, _type)
def _add_copies(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> None:
    data, count = flat_floats(context, builder, signature.args[2], args[2])
    start, stop = (emit_chunk_start(builder, k, args[1], count) for k in (args[0], builder.add(args[0], WORD(1))))
    copies = context.make_array(signature.args[3])(context, builder, args[3])
    number, stride = (builder.extract_value(part, 0) for part in (copies.shape, copies.strides))
    with cgutils.for_range(builder, number) as outer:
        copy = cgutils.pointer_add(builder, copies.data, builder.mul(outer.index, stride), data.type)
        with cgutils.for_range(builder, stop, start=start) as loop:
            total, term = (builder.gep(base, [loop.index]) for base in (data, copy))
            builder.store(builder.fadd(builder.load(total), builder.load(term), flags=STRICT), total)
