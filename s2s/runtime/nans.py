"""Looks for a NaN in a gradient, at the speed of memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from s2s.numba_internals import Signature
from s2s.runtime.lowering import STRICT_COMPARISON, flat_floats, is_flat_floats, lowers


def has_nan(value: Any) -> bool:
    """Of a float, or a contiguous array of them. They may be complex."""
    return bool(np.isnan(value).any())


@lowers(has_nan, lambda typing, value: types.boolean(value) if is_flat_floats(value) else None)
def _has_nan(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    data, count = flat_floats(context, builder, signature.args[0], args[0])
    flag = ir.IntType(8 * context.get_abi_sizeof(data.type.pointee))  # so that LLVM needs no shuffle to vectorise
    found = cgutils.alloca_once_value(builder, flag(0))
    with cgutils.for_range(builder, count) as loop:
        value = builder.load(builder.gep(data, [loop.index]))
        nan = builder.fcmp_unordered("uno", value, value, flags=STRICT_COMPARISON)
        builder.store(builder.or_(builder.load(found), builder.sext(nan, flag)), found)
    return cgutils.is_not_null(builder, builder.load(found))
