"""The Cholesky and QR factorisations."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.products import add, conjugated, dagger, scaled_product
from s2s.rules.arrays.registry import adjoint_of, implements, inlined, primitive, tangent_of
from s2s.rules.arrays.statics import native
from s2s.rules.arrays.systems import quiet_inverse, sandwiched


@inlined
def tolerance(a: Any) -> Any:
    """Relative to the largest of its kind, what a factorisation of this matrix cannot tell from zero."""
    return 4 * (max(a.shape) + 2) * np.finfo(np.result_type(abs(a.dtype.type(0)))).eps


def hermitian(a: Any) -> Any:
    """The matrix that LAPACK sees where it reads only the lower triangle."""
    out = np.empty(a.shape, a.dtype)
    for i, j in np.ndindex(a.shape):
        out[i, j] = a[i, j] if i > j else a[i, j].real if i == j else conjugated(a[j, i])
    return out


@inlined
def add_to_lower(d_a: Any, d_full: Any) -> None:
    """The adjoint of `hermitian`."""
    for i in range(len(d_a)):
        for j in range(i):
            d_a[i, j] += d_full[i, j] + conjugated(d_full[j, i])
        d_a[i, i] += d_full[i, i].real


def _lower_half(a: Any) -> Any:
    out = np.tril(a)
    for i in range(len(a)):
        out[i, i] *= 0.5
    return out


@implements(np.linalg.cholesky)
@primitive("factor", np.linalg.cholesky)
def cholesky(a: Any) -> Any:
    return native(np.linalg.cholesky, a)


@adjoint_of(cholesky)
def cholesky_adjoint(d_a: Any, d_factor: Any, factor: Any) -> None:
    inverse = quiet_inverse(factor)
    inner = _lower_half(scaled_product(dagger(factor), np.tril(d_factor), False))
    add_to_lower(d_a, sandwiched(dagger(inverse), inner, inverse))


@tangent_of(cholesky)
def cholesky_tangent(t_a: Any, factor: Any) -> Any:
    inverse = quiet_inverse(factor)
    return scaled_product(factor, _lower_half(sandwiched(inverse, hermitian(t_a), dagger(inverse))), False)


@implements(np.linalg.qr)
@primitive("q r")
def qr(a: Any) -> Any:
    return native(np.linalg.qr, a)


def _leading_inverse(r: Any) -> Any:
    """The inverse of the square part of `r`. From the first column that depends on those before it, it is NaN."""
    square, rank = r[:, : len(r)].copy(), 0
    while rank < len(r) and abs(square[rank, rank]) > tolerance(r) * np.max(np.abs(square[:, rank])):
        rank += 1
    for k in range(rank, len(r)):
        square[k, k] = 1
    inverse = quiet_inverse(square)
    inverse[:, rank:] = np.nan
    return inverse


def _skew(c: Any) -> Any:
    """The skew-Hermitian matrix with the lower triangle of `c`."""
    out = np.empty(c.shape, c.dtype)
    for i, j in np.ndindex(c.shape):
        out[i, j] = c[i, j] if i > j else c[i, j] - c[i, j].real if i == j else -conjugated(c[j, i])
    return out


@adjoint_of(qr)
def qr_adjoint(d_a: Any, d_q: Any, d_r: Any, q: Any, r: Any) -> None:
    d_basis = np.zeros_like(q) if d_q is None else d_q
    inner = scaled_product(dagger(q), d_basis, False)
    turn = inner.copy()
    if d_r is not None:
        upper = np.triu(d_r)
        add(d_a, scaled_product(q, upper, False))
        turn -= scaled_product(upper, dagger(r), True)
    d_b = d_basis + scaled_product(q, _lower_half(turn - dagger(turn)) - inner, False)
    d_a[:, : len(r)] += scaled_product(d_b, dagger(_leading_inverse(r)), True)


@tangent_of(qr)
def qr_tangent(t_a: Any, q: Any, r: Any) -> Any:
    b = scaled_product(t_a[:, : len(r)].copy(), _leading_inverse(r), True)
    c = scaled_product(dagger(q), b, False)
    turn = _skew(c)
    t_r = np.triu(scaled_product(dagger(q), t_a, False) - scaled_product(turn, r, True))
    return b + scaled_product(q, turn - c, False), t_r
