"""Looks for a NaN in a gradient, at the speed of memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.numba_internals import Signature
from s2s.runtime.lowering import STRICT_COMPARISON, WORD, lowers


def has_nan(value: Any) -> bool:
    """Of a float, or a contiguous array of them. They may be complex."""
    return bool(np.isnan(value).any())


def is_scannable(kind: types.Type) -> bool:
    element = kind.dtype if isinstance(kind, types.Array) and kind.layout != "A" else kind
    return isinstance(element, (types.Float, types.Complex))


@lowers(has_nan, lambda typing, value: types.boolean(value) if is_scannable(value) else None)
def _has_nan(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    kind = signature.args[0]
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, args[0])
        data, count, kind = array.data, array.nitems, kind.dtype
    else:
        data, count = cgutils.alloca_once_value(builder, args[0]), WORD(1)
    if isinstance(kind, types.Complex):
        kind, count = kind.underlying_float, builder.add(count, count)
    data = builder.bitcast(data, context.get_data_type(kind).as_pointer())
    flag = ir.IntType(kind.bitwidth)  # as wide as an element, so that LLVM needs no shuffle to vectorise the loop
    found = cgutils.alloca_once_value(builder, flag(0))
    with cgutils.for_range(builder, count) as loop:
        value = builder.load(builder.gep(data, [loop.index]))
        nan = builder.fcmp_unordered("uno", value, value, flags=STRICT_COMPARISON)
        builder.store(builder.or_(builder.load(found), builder.sext(nan, flag)), found)
    return cgutils.is_not_null(builder, builder.load(found))
