"""Products of vectors and matrices. Two vectors make a loop, and anything larger calls BLAS."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from s2s.rules.arrays.registry import adjoint_of, implements, inlined, primitive, tangent_of
from s2s.rules.arrays.statics import fortran, native
from s2s.runtime import scale, scaled_dot


@inlined
def conjugated(a: Any) -> Any:
    return np.conj(a) if np.iscomplexobj(a) else a


@inlined
def dagger(a: Any) -> Any:
    """The conjugate transpose."""
    return conjugated(a).T


@inlined
def add(out: Any, amount: Any) -> None:
    """`out += amount`, where the shapes are known to be equal."""
    for index in np.ndindex(out.shape):
        out[index] += amount[index]


@inlined
def subtract(out: Any, amount: Any) -> None:
    for index in np.ndindex(out.shape):
        out[index] -= amount[index]


@inlined
def add_outer(out: Any, left: Any, right: Any, by_left: bool) -> None:
    """Add an outer product, in which the zeros of one side give zero whatever the other holds."""
    if fortran(out):
        _add_rows(out.T, right, left, not by_left)
    else:
        _add_rows(out, left, right, by_left)


@inlined
def _add_rows(out: Any, left: Any, right: Any, by_left: bool) -> None:
    for i in range(left.size):
        x = left[i]
        for j in range(right.size):
            out[i, j] += scale(x, right[j]) if by_left else scale(right[j], x)


@inlined
def _inner(a: Any, b: Any, conjugate: bool) -> Any:
    if a.size != b.size:
        raise ValueError("incompatible array sizes for np.dot(a, b) (vector * vector)")
    total = a.dtype.type(0)
    for i in range(a.size):
        total += (conjugated(a[i]) if conjugate else a[i]) * b[i]
    return total


@implements(np.dot, "dot", operator.matmul, inline=True)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    if a.ndim == 1 and b.ndim == 1:
        return _inner(a, b, False)
    product = matrix_product(a, b)
    if out is None:
        return product
    if out.shape != product.shape:
        raise ValueError("incompatible output array size for np.dot(a, b, out)")
    out[...] = product
    return out


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    return _inner(a, b, True)


@primitive("y", operator.matmul)
def matrix_product(a: Any, b: Any) -> Any:
    return native(operator.matmul, a, b)


@primitive("y", scaled_dot)
def scaled_product(a: Any, b: Any, left: bool | None) -> Any:
    """`a @ b`, where the zeros of a derivative give zero. See `scaled_dot`."""
    return native(scaled_dot, a, b, left)


@adjoint_of(matrix_product, scaled_product)
def product_adjoint(d_a: Any, d_b: Any, d_y: Any, a: Any, b: Any) -> None:
    if d_a is not None:
        if b.ndim == 1:
            add_outer(d_a, d_y, conjugated(b), True)
        elif a.ndim == 1:
            add(d_a, scaled_product(conjugated(b), d_y, False))
        else:
            add(d_a, scaled_product(d_y, dagger(b), True))
    if d_b is not None:
        if a.ndim == 1:
            add_outer(d_b, conjugated(a), d_y, False)
        elif b.ndim == 1:
            add(d_b, scaled_product(d_y, conjugated(a), True))
        else:
            add(d_b, scaled_product(dagger(a), d_y, False))


@tangent_of(matrix_product, scaled_product)
def product_tangent(t_a: Any, t_b: Any, a: Any, b: Any) -> Any:
    if t_a is None:
        return scaled_product(a, t_b, None)
    t_y = scaled_product(t_a, b, None)
    if t_b is not None:
        t_y += scaled_product(a, t_b, None)
    return t_y


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    size = a.shape[0]
    if size != a.shape[1] and n != 0:
        raise ValueError("input must be a square array")
    out = np.zeros(a.shape, a.dtype)
    for i in range(min(a.shape)):
        out[i, i] = 1
    base, rest, started = np.linalg.inv(a).copy() if n < 0 else a.copy(), abs(n), False
    while rest > 0:
        if rest % 2:
            out, started = out @ base if started else base, True
        rest //= 2
        if rest > 0:
            base = base @ base
    return out
