"""The singular value decomposition. As for eigenvectors, vectors that have no derivative get NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.eigenvalues import resolution, unturned, weighted
from s2s.rules.arrays.factorisations import tolerance
from s2s.rules.arrays.products import add, conjugated, dagger, scaled_product
from s2s.rules.arrays.registry import adjoint_of, implements, inlined, primitive, tangent_of
from s2s.rules.arrays.statics import native
from s2s.runtime import scale


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: Any = 1) -> Any:
    u, s, vh = decomposed(a, full_matrices)
    if np.iscomplexobj(a):
        left, right = np.copy(u), np.copy(vh)
        for k in range(s.size):
            phase = unturned(np.conj(vh[k, 0]) if a.shape[0] >= a.shape[1] else u[0, k])
            left[:, k] *= phase
            right[k] *= np.conj(phase)
        return left, s, right
    return u, s, vh


@primitive("u s vh")
def decomposed(a: Any, full_matrices: Any) -> Any:
    """Its rules are right only for what does not depend on the phase that a pair of vectors shares."""
    return native(np.linalg.svd, a, full_matrices)


def _couplings(s: Any, u: Any) -> Any:
    """How a change turns the vectors of one side: the weights of an entry `e[i, j]`, and of `conj(e[j, i])`."""
    own, other, least = np.zeros((s.size, s.size), u.dtype), np.zeros((s.size, s.size), u.dtype), resolution(s, u)
    for i, j in np.ndindex(own.shape):
        if i != j:
            inverse = 1 / ((s[j] - s[i]) * (s[j] + s[i])) if abs(s[j] - s[i]) > least else np.nan
            own[i, j], other[i, j] = s[j] * inverse, s[i] * inverse
        elif np.iscomplexobj(u):
            own[i, i] = 0.25 / s[i] if s[i] > least else np.nan
            other[i, i] = -own[i, i]
    return own, other


@inlined
def _reciprocals(s: Any, u: Any) -> Any:
    return np.where(s > resolution(s, u), 1 / s, s.dtype.type(np.nan))


def _side_tangent(t_a: Any, u: Any, s: Any, v: Any) -> Any:
    """The tangent of the left vectors. `v` holds only the right vectors that have a value."""
    thin, k = u[:, : s.size].copy(), s.size
    moved = scaled_product(t_a, v, True)
    e, (own, other) = scaled_product(dagger(thin), moved, False), _couplings(s, u)
    t_u = np.empty(u.shape, u.dtype)
    t_u[:, :k] = scaled_product(thin, weighted(e, own, e) + weighted(dagger(e).copy(), other, e), False)
    if len(u) > k:
        outside = scale(moved - scaled_product(thin, e, False), _reciprocals(s, u))
        t_u[:, :k] += outside
        if u.shape[1] == k + 1 and not np.iscomplexobj(u):
            t_u[:, k:] = -scaled_product(thin, scaled_product(dagger(outside), u[:, k:].copy(), True), False)
        else:  # only the space that they span is a smooth function
            t_u[:, k:] = np.nan
    return t_u


def _side_adjoint(d_u: Any, u: Any, s: Any, v: Any) -> Any:
    """The adjoint of `_side_tangent`."""
    thin, d_thin, k = u[:, : s.size].copy(), d_u[:, : s.size].copy(), s.size
    inner, (own, other) = scaled_product(dagger(thin), d_thin, False), _couplings(s, u)
    d_moved = scaled_product(thin, weighted(inner, own, d_thin) + dagger(weighted(inner, other, d_thin)), False)
    if len(u) > k:
        outside = d_thin - scaled_product(thin, inner, False)
        if u.shape[1] > k:
            rest, d_rest = u[:, k:].copy(), d_u[:, k:].copy()
            outside -= scaled_product(rest, scaled_product(dagger(d_rest), thin, True), False)
            turn = scaled_product(dagger(rest), d_rest, False)
            if np.max(np.abs(turn - dagger(turn))) > np.sqrt(tolerance(u)) * np.max(np.abs(d_rest)):
                outside[...] = np.nan  # the result depends on LAPACK's choice of a basis
        d_moved += scale(outside, _reciprocals(s, u))
    return scaled_product(d_moved, dagger(v), True)


@inlined
def _thin(u: Any, s: Any, vh: Any) -> Any:
    return u[:, : s.size].copy(), dagger(vh[: s.size].copy()).copy()


@inlined
def values_adjoint(d_s: Any, u: Any, v: Any) -> Any:
    return scaled_product(scale(d_s, u), dagger(v), True)


@inlined
def values_tangent(t_a: Any, u: Any, v: Any) -> Any:
    return np.sum(scale(scaled_product(t_a, v, True), conjugated(u)).real, 0)


@adjoint_of(decomposed)
def svd_adjoint(d_a: Any, d_u: Any, d_s: Any, d_vh: Any, u: Any, s: Any, vh: Any) -> None:
    left, right = _thin(u, s, vh)
    if d_s is not None:
        add(d_a, values_adjoint(d_s, left, right))
    if d_u is not None:
        add(d_a, _side_adjoint(d_u.copy(), u.copy(), s, right))
    if d_vh is not None:
        add(d_a, dagger(_side_adjoint(dagger(d_vh).copy(), dagger(vh).copy(), s, left)))


@tangent_of(decomposed)
def svd_tangent(t_a: Any, u: Any, s: Any, vh: Any, needs_u: bool, needs_vh: bool) -> Any:
    left, right = _thin(u, s, vh)
    t_u = _side_tangent(t_a.copy(), u.copy(), s, right) if needs_u else None
    t_vh = dagger(_side_tangent(dagger(t_a).copy(), dagger(vh).copy(), s, left)).copy() if needs_vh else None
    return t_u, values_tangent(t_a, left, right), t_vh
