"""BLAS and LAPACK as the rules of linear algebra need them: nothing raises for its values, and a zero adds zero."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import overload, register_jitable

from s2s.numba_internals import Signature
from s2s.runtime.lowering import BYTES, INT, call_symbol, lowers

_LETTERS = {types.float32: "s", types.float64: "d", types.complex64: "c", types.complex128: "z"}
_OPTIONS = {"error_model": "numpy", "fastmath": False}


def scaled_dot(a: Any, b: Any, left: bool | None) -> Any:
    """`a @ b`, where a zero gives zero even against infinity or NaN: one of `a` if `left`, of either if None."""
    out = np.dot(a, b)
    _mend(out.reshape(-1), np.atleast_2d(a), b[:, None] if b.ndim == 1 else b, left)
    return out


def solved(a: Any, b: Any) -> Any:
    """`np.linalg.solve(a, b)` in Fortran order, but NaN where `a` is singular. A zero `b` gives zero."""
    try:
        return np.asfortranarray(np.linalg.solve(a, b))
    except np.linalg.LinAlgError:
        return np.full(b.shape, np.nan if b.any() else 0, b.dtype, order="F")


@register_jitable(**_OPTIONS)
def _mend(flat: Any, a: Any, b: Any, left: bool | None) -> None:
    by_a, by_b = (True, True) if left is None else (left, not left)
    spoilt = False
    for k in range(flat.size):
        spoilt |= flat[k] != flat[k]
    for position in range(flat.size if spoilt else 0):
        if flat[position] != flat[position]:
            i, j = divmod(position, b.shape[1])
            flat[position] = 0
            for k in range(b.shape[0]):
                if not (by_a and a[i, k] == 0 or by_b and b[k, j] == 0):
                    flat[position] += a[i, k] * b[k, j]


def _packed(a: Any) -> Any:
    """An array that BLAS can read."""


@overload(_packed)
def _compile_packed(a):  # type: ignore[no-untyped-def]
    return (lambda a: np.ascontiguousarray(a)) if a.layout == "A" else (lambda a: a)


@overload(scaled_dot, jit_options=_OPTIONS)
def _compile_scaled_dot(a, b, left):  # type: ignore[no-untyped-def]
    def matrices(a, b, left):  # type: ignore[no-untyped-def]
        out = np.dot(_packed(a), _packed(b))
        _mend(out.reshape(out.size), a[::1], b[::1], left)
        return out

    def row(a, b, left):  # type: ignore[no-untyped-def]
        out = np.dot(_packed(a), _packed(b))
        _mend(out, a[None, ::1], b[::1], left)
        return out

    def column(a, b, left):  # type: ignore[no-untyped-def]
        out = np.dot(_packed(a), _packed(b))
        _mend(out, a[::1], b[::1, None], left)
        return out

    return row if a.ndim == 1 else column if b.ndim == 1 else matrices


def _gesv(columns: Any, sides: Any, pivots: Any) -> Any:
    """LAPACK's solver, in place, on the transposes of C arrays. Gives its status."""


@lowers(_gesv, lambda typing, *arrays: types.int32(*arrays))
def _lower_gesv(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
    arrays = [context.make_array(kind)(context, builder, arg) for kind, arg in zip(signature.args, args, strict=True)]
    columns, sides, pivots = (builder.bitcast(array.data, BYTES) for array in arrays)
    count, n = cgutils.unpack_tuple(builder, arrays[1].shape, 2)
    letter = ir.IntType(8)(ord(_LETTERS[signature.args[0].dtype]))
    return call_symbol(builder, "numba_xgesv", INT, letter, n, count, columns, n, pivots, sides, n)


@register_jitable(**_OPTIONS)
def _solved_columns(a: Any, b: Any) -> Any:
    """Numba's own `solve` would take seconds more to compile, and raises for a NaN."""
    n, count = b.shape
    columns, sides, used = np.empty((n, n), a.dtype), np.empty((count, n), a.dtype), False
    for j in range(n):
        for i in range(n):
            columns[j, i] = a[i, j]
    for j in range(count):
        for i in range(n):
            sides[j, i] = b[i, j]
            used |= b[i, j] != 0
    if used and _gesv(columns, sides, np.empty(n, np.int64)) != 0:
        for j in range(count):
            for i in range(n):
                sides[j, i] = np.nan
    return sides


@overload(solved, jit_options=_OPTIONS)
def _compile_solved(a, b):  # type: ignore[no-untyped-def]
    if b.ndim == 1:
        return lambda a, b: _solved_columns(a[::1], b[::1, None])[0]
    return lambda a, b: _solved_columns(a[::1], b[::1]).T
