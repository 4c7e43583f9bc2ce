"""BLAS and LAPACK as the rules of linear algebra need them: nothing raises for its values, and a zero adds zero."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

_OPTIONS = {"error_model": "numpy", "fastmath": False}


def scaled_dot(a: Any, b: Any, left: bool | None) -> Any:
    """`a @ b`, where a zero gives zero even against infinity or NaN: one of `a` if `left`, of either if None."""
    out = np.dot(a, b)
    _mend(out.reshape(-1), np.atleast_2d(a), b[:, None] if b.ndim == 1 else b, left)
    return out


def solved(a: Any, b: Any) -> Any:
    """`np.linalg.solve(a, b)`, but NaN where that raises. A zero `b` gives zero."""
    try:
        return np.linalg.solve(a, b)
    except Exception:  # Numba can catch no narrower class
        out = np.zeros(b.shape[::-1], b.dtype).T
        for x in b.flat:
            if x != 0:
                out.fill(np.nan)
                break
        return out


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


overload(solved, jit_options=_OPTIONS, strict=False)(lambda a, b: solved)
