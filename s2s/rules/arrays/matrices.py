"""Diagonals, triangles, and products that need no BLAS."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.np import extensions

from s2s.rules.arrays.registry import implements, inlined
from s2s.rules.arrays.statics import empty_in_order, fortran
from s2s.rules.arrays.tuples import flattened, unravel


@inlined
def _diagonal_length(a: Any, k: int) -> Any:
    return max(min(a.shape[0] + min(k, 0), a.shape[1] - max(k, 0)), 0)


@implements(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    down, right = max(-k, 0), max(k, 0)
    if v.ndim == 1:
        out = np.zeros((v.size + abs(k), v.size + abs(k)), v.dtype)
        for i in range(v.size):
            out[i + down, i + right] = v[i]
        return out
    out = np.empty(_diagonal_length(v, k), v.dtype)
    for i in range(out.size):
        out[i] = v[i + down, i + right]
    return out


@implements(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Any:
    return np.diag(flattened(v), k)


@implements(np.trace)
def trace(a: Any, offset: int = 0) -> Any:
    total = 0
    for i in range(_diagonal_length(a, offset)):
        total += a[i + max(-offset, 0), i + max(offset, 0)]
    return total


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    values, step, end = flattened(val).copy(), 1, a.size
    for extent in a.shape[1:]:
        if a.ndim > 2 and extent != a.shape[0]:
            raise ValueError("All dimensions of input must be of equal length")
        step = step * extent + 1
    if a.ndim == 2 and not wrap:
        end = a.shape[1] * min(a.shape)
    if values.size == 0 and end > 0:
        raise ZeroDivisionError("integer modulo by zero")
    for k, position in enumerate(range(0, end, step)):
        a[unravel(position, a.shape)] = values[k % values.size]


@inlined
def _band(m: Any, k: int, lower: bool) -> Any:
    shape = (m.size, m.size) if m.ndim == 1 else m.shape
    out = empty_in_order(shape, m.dtype, m.ndim > 2 and fortran(m))
    for index in np.ndindex(shape):
        inside = index[-1] - index[-2] <= k if lower else index[-1] - index[-2] >= k
        out[index] = m[index[-m.ndim :]] if inside else m.dtype.type(0)
    return out


@implements(np.tril)
def tril(m: Any, k: int = 0) -> Any:
    return _band(m, k, True)


@implements(np.triu)
def triu(m: Any, k: int = 0) -> Any:
    return _band(m, k, False)


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    dtype = np.result_type(x) if isinstance(x, tuple) else np.result_type(x, np.int64)
    x, columns = np.asarray(x), len(x) if N is None else N
    out = np.empty((x.size, columns), dtype)
    for i in range(x.size):
        power = dtype.type(1)
        for j in range(columns):
            out[i, j if increasing else columns - 1 - j] = power
            power *= x[i]
    return out


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    left, right = flattened(a), flattened(b)
    if out is not None:
        out[...] = left[:, None] * right
        return out
    product = np.empty((left.size, right.size), (left[:0] * right[:0]).dtype)
    for i, j in np.ndindex(product.shape):
        product[i, j] = left[i] * right[j]
    return product


@inlined
def _as_matrix(a: Any) -> Any:
    return a if np.asarray(a).ndim == 2 else flattened(a)[None, :]


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    if np.isscalar(a) or np.isscalar(b):
        product = a * b
        return np.result_type(a).type(product) if np.isscalar(product) else product.copy().astype(np.result_type(a))
    left, right = _as_matrix(a), _as_matrix(b)
    rows, columns = right.shape
    out = np.empty((left.shape[0] * rows, left.shape[1] * columns), a.dtype)
    for i, k, j, m in np.ndindex(left.shape[0], rows, left.shape[1], columns):
        out[i * rows + k, j * columns + m] = left[i, j] * right[k, m]
    return out if a.ndim == 2 or b.ndim == 2 else out.ravel()


@inlined
def _components(v: Any) -> Any:
    if v.ndim == 1:
        return v[0], v[1], v[2] if v.size == 3 else v.dtype.type(0)
    return v[..., 0], v[..., 1], v[..., 2] if v.shape[-1] == 3 else np.zeros(v.shape[:-1], v.dtype)


@implements(np.cross)
def cross(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.shape[-1] not in (2, 3) or b.shape[-1] not in (2, 3) or a.shape[-1] + b.shape[-1] == 4:
        raise ValueError("Incompatible dimensions for cross product\n(one must be 3, and the other 2 or 3)")
    (a0, a1, a2), (b0, b1, b2) = _components(a), _components(b)
    first = a1 * b2 - a2 * b1
    if np.isscalar(first):
        return np.array((first, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0))
    out = np.empty((*first.shape, 3), np.result_type(a, b))
    out[..., 0] = first
    out[..., 1] = a2 * b0 - a0 * b2
    out[..., 2] = a0 * b1 - a1 * b0
    return out


@implements(*[extensions.cross2d] if hasattr(extensions, "cross2d") else [])  # Numba drops it for NumPy 2.5
def plane_cross(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.shape[-1] != 2 or b.shape[-1] != 2:
        raise ValueError("Incompatible dimensions for 2D cross product\n(dimension must be 2 for both inputs)")
    (a0, a1, _), (b0, b1, _) = _components(a), _components(b)
    return np.asarray(a0 * b1 - a1 * b0)
