"""Eigenvalues and eigenvectors. The vectors of a repeated eigenvalue have no derivative, and get NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.factorisations import add_to_lower, hermitian, tolerance
from s2s.rules.arrays.products import add, conjugated, dagger, scaled_product
from s2s.rules.arrays.registry import adjoint_of, implements, inlined, primitive, tangent_of
from s2s.rules.arrays.statics import native
from s2s.rules.arrays.systems import quiet_inverse, sandwiched
from s2s.runtime import scale


@inlined
def resolution(values: Any, a: Any) -> Any:
    """The gap below which two eigenvalues or singular values of `a` count as one."""
    return tolerance(a) * (np.max(np.abs(values)) if values.size else 0.0)


def inverse_gaps(w: Any, v: Any) -> Any:
    """`1 / (w[j] - w[i])`, zero on the diagonal and NaN where two values are equal."""
    out, least = np.zeros((w.size, w.size), v.dtype), resolution(w, v)
    for i, j in np.ndindex(out.shape):
        if i != j:
            out[i, j] = 1 / (w[j] - w[i]) if abs(w[j] - w[i]) > least else np.nan
    return out


def weighted(inner: Any, weights: Any, derivative: Any) -> Any:
    """`inner * weights`. A NaN weight spoils its entry unless that whole column of `derivative` is zero."""
    out = np.zeros(inner.shape, inner.dtype)
    for j in range(inner.shape[1]):
        used = np.sum(derivative[:, j] != 0) > 0
        for i in range(len(inner)):
            out[i, j] = inner[i, j] * weights[i, j] if used else scale(inner[i, j], weights[i, j])
    return out


@inlined
def unturned(z: Any) -> Any:
    """One, as a function of a number that LAPACK keeps real. Its derivative undoes any change of phase."""
    return np.exp(-1j * np.arctan(z.imag / z.real)) if abs(z.real) > 1e-7 else 1 + 0j


@implements(np.linalg.eigh)
def eigh(a: Any) -> Any:
    w, v = _eigh(a)
    if np.iscomplexobj(a):
        out = np.empty_like(v)
        for j in range(w.size):
            out[:, j] = v[:, j] * unturned(v[0, j])
        return w, out
    return w, v


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any) -> Any:
    return _eigh(a)[0]


@primitive("w v")
def _eigh(a: Any) -> Any:
    """Its rules leave the phase of each vector as it is."""
    return native(np.linalg.eigh, a)


@adjoint_of(_eigh)
def eigh_adjoint(d_a: Any, d_w: Any, d_v: Any, a: Any, w: Any, v: Any) -> None:
    if d_w is not None:
        add_to_lower(d_a, _spectral(a, w, v, d_w))
    if d_v is not None:
        inner = weighted(scaled_product(dagger(v), d_v, False), inverse_gaps(w, v), d_v)
        add_to_lower(d_a, sandwiched(v, inner, dagger(v)))


@inlined
def _cluster_end(w: Any, start: int, least: Any) -> Any:
    stop = start + 1
    while stop < w.size and w[stop] - w[stop - 1] <= least:
        stop += 1
    return stop


def _splitting(e: Any, w: Any) -> Any:
    """The rates at which a change `e` moves the eigenvalues, and the basis in which it splits the repeated ones."""
    rates, basis, start = np.empty_like(w), np.zeros(e.shape, e.dtype), 0
    least = resolution(w, e)
    while start < w.size:
        stop = _cluster_end(w, start, least)
        block = e[start:stop, start:stop].copy()
        if stop > start + 1 and np.isfinite(np.sum(block)):
            rates[start:stop], basis[start:stop, start:stop] = _eigh(block)
        else:
            for k in range(start, stop):
                rates[k], basis[k, k] = e[k, k].real, 1
        start = stop
    return rates, basis


@tangent_of(_eigh)
def eigh_tangent(t_a: Any, w: Any, v: Any, needs_v: bool) -> Any:
    e = sandwiched(dagger(v), hermitian(t_a), v)
    t_v = scaled_product(v, weighted(e, inverse_gaps(w, v), e), False) if needs_v else None
    return _splitting(e, w)[0], t_v


@primitive("y")
def _spectral(a: Any, w: Any, v: Any, g: Any) -> Any:
    """`v @ diag(g) @ v.H` as a function of `a` and `g`. It is smooth where `g` repeats wherever `w` does."""
    return scaled_product(scale(g, v), dagger(v), True)


@inlined
def _divided_differences(w: Any, g: Any, v: Any) -> Any:
    out, least = np.zeros((w.size, w.size), v.dtype), resolution(w, v)
    same = np.sqrt(tolerance(v)) * (np.max(np.abs(g)) if g.size else 0.0)
    for i, j in np.ndindex(out.shape):
        if abs(w[j] - w[i]) > least:
            out[i, j] = (g[j] - g[i]) / (w[j] - w[i])
        elif abs(g[j] - g[i]) > same:
            out[i, j] = np.nan
    return out


@tangent_of(_spectral)
def spectral_tangent(t_a: Any, t_g: Any, w: Any, v: Any, g: Any) -> Any:
    if t_a is None:
        return _spectral(v, w, v, t_g) if t_g is not None else np.zeros(v.shape, v.dtype)
    e = sandwiched(dagger(v), hermitian(t_a), v)
    inner = scale(e, _divided_differences(w, g, v))
    if t_g is not None:
        basis = _splitting(e, w)[1]
        inner += scaled_product(scale(t_g, basis), dagger(basis), True)
    return sandwiched(v, inner, dagger(v))


@adjoint_of(_spectral)
def spectral_adjoint(d_a: Any, d_g: Any, d_y: Any, w: Any, v: Any, g: Any) -> None:
    e = sandwiched(dagger(v), d_y, v)
    if d_g is not None:
        for k in range(w.size):
            d_g[k] += e[k, k].real
    if d_a is not None:
        add_to_lower(d_a, sandwiched(v, scale(e, inverse_gaps(w, v) * (g - g[:, None])), dagger(v)))


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    w, v = _eig(a)
    out = np.empty_like(v)
    for j in range(w.size):  # as in LAPACK, the length is one and the largest component is real
        column = v[:, j]
        out[:, j] = column / np.linalg.norm(column)
        if np.iscomplexobj(v):
            out[:, j] *= unturned(column[np.argmax(np.abs(column))])
    return w, out


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    return _eig(a)[0]


@primitive("w v")
def _eig(a: Any) -> Any:
    """Its rules are right only for what does not depend on the length and the phase of each vector.

    From NumPy 2.5 on, the results are complex even where `a` is real.
    """
    return native(np.linalg.eig, a)


def _left_vectors(v: Any) -> Any:
    """The inverse of the vectors, with NaN in the rows of defective eigenvalues."""
    left = quiet_inverse(v)
    for row in left:
        if np.max(np.abs(row)) ** 2 * tolerance(v) > 1:
            row[:] = np.nan
    return left


@adjoint_of(_eig)
def eig_adjoint(d_a: Any, d_w: Any, d_v: Any, w: Any, v: Any) -> None:
    inner = np.zeros(v.shape, v.dtype) if d_w is None else np.diag(d_w)
    if d_v is not None:
        inner += weighted(scaled_product(dagger(v), d_v, False), conjugated(inverse_gaps(w, v)), d_v)
    change = sandwiched(dagger(_left_vectors(v)), inner, dagger(v))
    add(d_a, change if np.iscomplexobj(d_a) else change.real)


@tangent_of(_eig)
def eig_tangent(t_a: Any, w: Any, v: Any, needs_v: bool) -> Any:
    e = sandwiched(_left_vectors(v), t_a if t_a.dtype == v.dtype else t_a.astype(v.dtype), v)
    return np.diag(e), scaled_product(v, weighted(e, inverse_gaps(w, v), e), False) if needs_v else None
