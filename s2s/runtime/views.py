"""Views that must stay views, and stay writable, when they are taken of a shadow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import overload

from s2s.errors import Error
from s2s.numba_internals import Signature, borrowed, fill_array
from s2s.runtime.lowering import lowers

_OTHER_ORDER = (
    "this slice is contiguous in its array but not in that array's shadow",
    "Pass a contiguous array, or take the slice with `.copy()`.",
)


def stretched(a: Any, shape: Any) -> Any:
    """`np.broadcast_to(a, shape)`, but writable."""
    return np.lib.stride_tricks.as_strided(a, shape, np.broadcast_to(a, shape).strides)


def windows(a: Any, window_shape: Any, axis: Any = None) -> Any:
    """`sliding_window_view`, but writable."""
    return np.lib.stride_tricks.sliding_window_view(a, window_shape, axis, writeable=a.flags.writeable)


def first_cell(a: Any) -> Any:
    """The first element of an array, as a view with no axes."""
    return a[(*(0,) * a.ndim, ...)]


def contiguous(a: Any, fortran: bool) -> Any:
    """An array that is known to be contiguous, with the type that says so."""
    if not (a.flags.f_contiguous if fortran else a.flags.c_contiguous):
        raise Error(*_OTHER_ORDER, None)
    return a


def _retyped(a: Any, kind: Any) -> Any:
    """The same view with another type."""


@lowers(_retyped, lambda typing, a, kind: Signature(kind.instance_type, (a, kind), None))
def _lower_retyped(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    return borrowed(context, builder, signature.return_type, args[0])


@overload(stretched)
def _compile_stretched(a, shape):  # type: ignore[no-untyped-def]
    kind = types.Array(a.dtype, len(shape), "A")
    return lambda a, shape: _retyped(np.broadcast_to(a, shape), kind)


@overload(windows)
def _compile_windows(a, window_shape, axis=None):  # type: ignore[no-untyped-def]
    return lambda a, window_shape, axis=None: np.lib.stride_tricks.sliding_window_view(a, window_shape, axis)


@lowers(first_cell, lambda typing, a: Signature(a.copy(ndim=0, layout="C"), (a,), None))
def _lower_first_cell(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    whole = context.make_array(signature.args[0])(context, builder, args[0])
    cell = context.make_array(signature.return_type)(context, builder)
    fill_array(context, cell, data=whole.data, shape=(), strides=(), itemsize=whole.itemsize, meminfo=whole.meminfo)
    return borrowed(context, builder, signature.return_type, cell._getvalue())


@overload(contiguous, prefer_literal=True)
def _compile_contiguous(a, fortran):  # type: ignore[no-untyped-def]
    kind, (cause, remedy) = a.copy(layout="F" if fortran.literal_value else "C"), _OTHER_ORDER

    def checked(a, fortran):  # type: ignore[no-untyped-def]
        if not (a.flags.f_contiguous if fortran else a.flags.c_contiguous):
            raise Error(cause, remedy, None)
        return _retyped(a, kind)

    return checked
