"""`np.argmax` and `np.argmin` of a contiguous array of floats, a vector at a time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.numba_internals import Signature
from s2s.runtime.lowering import STRICT_COMPARISON, WORD, loop_while, lowers, raise_if
from s2s.runtime.vector_type import LANES, mask_bits, splat


def first_largest(array: Any) -> int:
    return int(np.argmax(array))


def first_smallest(array: Any) -> int:
    return int(np.argmin(array))


def is_searchable(kind: types.Type) -> bool:
    return isinstance(kind, types.Array) and kind.layout == "C" and isinstance(kind.dtype, types.Float)


def _search(
    beats: str, context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
) -> ir.Value:
    """A NaN beats any number, and ends the search."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    message = f"attempt to get arg{'max' if beats == '>' else 'min'} of an empty sequence"
    raise_if(context, builder, cgutils.is_null(builder, array.nitems), ValueError, message)
    best, place, position = (
        cgutils.alloca_once_value(builder, v) for v in (builder.load(array.data), WORD(0), WORD(0))
    )

    def better(value: ir.Value, than: ir.Value) -> ir.Value:
        return builder.fcmp_unordered(beats, value, than, flags=STRICT_COMPARISON)

    def skips_a_vector() -> ir.Value:
        start, skips = builder.load(position), cgutils.alloca_once_value(builder, cgutils.false_bit)
        with builder.if_then(builder.icmp_signed("<=", builder.add(start, WORD(LANES)), array.nitems), likely=True):
            kind = ir.VectorType(array.data.type.pointee, LANES).as_pointer()
            values = builder.load(builder.bitcast(builder.gep(array.data, [start]), kind), align=1)
            builder.store(
                cgutils.is_null(builder, mask_bits(builder, better(values, splat(builder, builder.load(best))))), skips
            )
        return builder.load(skips)

    with loop_while(builder, lambda: builder.icmp_signed("<", builder.load(position), array.nitems)):
        with loop_while(builder, skips_a_vector):
            builder.store(builder.add(builder.load(position), WORD(LANES)), position)
        start = builder.load(position)
        stop = builder.add(start, WORD(LANES))
        builder.store(stop, position)
        stop = builder.select(builder.icmp_signed("<", stop, array.nitems), stop, array.nitems)
        with cgutils.for_range(builder, stop, start=start) as loop:
            value = builder.load(builder.gep(array.data, [loop.index]))
            with builder.if_then(better(value, builder.load(best))):
                builder.store(value, best)
                builder.store(loop.index, place)
                with builder.if_then(builder.fcmp_unordered("uno", value, value, flags=STRICT_COMPARISON)):
                    builder.store(array.nitems, position)
                    loop.do_break()
    return builder.load(place)


for _twin, _beats in ((first_largest, ">"), (first_smallest, "<")):
    lowers(_twin, lambda typing, array: types.intp(array) if is_searchable(array) else None)(partial(_search, _beats))
