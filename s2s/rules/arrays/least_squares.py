"""The pseudo-inverse and least squares. At less than full rank, the derivative is for changes that keep the rank."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.factorisations import tolerance
from s2s.rules.arrays.products import add, conjugated, dagger, scaled_product, subtract
from s2s.rules.arrays.registry import adjoint_of, implements, inlined, primitive, tangent_of
from s2s.rules.arrays.singular import decomposed, values_adjoint, values_tangent
from s2s.rules.arrays.statics import native
from s2s.rules.arrays.systems import sandwiched
from s2s.runtime import scale


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None) -> Any:
    return _pinv(a, 1e-15 if rcond is None else rcond, rcond is not None)


@primitive("p")
def _pinv(a: Any, rcond: Any, truncates: bool) -> Any:
    """Unless it `truncates`, all that `rcond` drops is rounding."""
    return native(np.linalg.pinv, a, rcond)


def _pinv_change(e: Any, a: Any, p: Any) -> Any:
    """The change of `p.H` for a change `e` of `a` that keeps its rank. The map is its own adjoint."""
    ph = dagger(p)
    tall, wide = scaled_product(e, p @ ph, True), scaled_product(ph, scaled_product(p, e, False), False)
    tall -= scaled_product(a, scaled_product(p, tall, False), False)
    wide -= scaled_product(wide, p @ a, True)
    return tall + wide - scaled_product(ph, scaled_product(dagger(e), ph, True), False)


def _truncated_change(e: Any, a: Any, rcond: Any) -> Any:
    """The same where the singular values that `rcond` drops are not zero."""
    u, s, vh = decomposed(a, False)
    f = np.where(s > rcond * s[0], 1 / s, s.dtype.type(0))
    inner, mixed = sandwiched(dagger(u), e, dagger(vh)), np.zeros((s.size, s.size), a.dtype)
    for i, j in np.ndindex(mixed.shape):
        if f[i] != 0 and f[j] != 0:
            mixed[i, j] = -f[i] * f[j] * conjugated(inner[j, i])
        elif f[i] != 0 or f[j] != 0:
            mixed[i, j] = (inner[i, j] + conjugated(inner[j, i])) * (f[i] - f[j]) / (s[i] - s[j]) / 2
            mixed[i, j] += (inner[i, j] - conjugated(inner[j, i])) * (f[i] + f[j]) / (s[i] + s[j]) / 2
    tall = (scaled_product(e, dagger(vh), True) - scaled_product(u, inner, False)) * (f * f)
    wide = (scaled_product(dagger(u), e, False) - scaled_product(inner, vh, True)) * (f * f)[:, None]
    return scaled_product(scaled_product(u, mixed, False) + tall, vh, True) + scaled_product(u, wide, False)


@inlined
def _change(e: Any, a: Any, p: Any, rcond: Any, truncates: bool) -> Any:
    a = a.copy()
    if truncates and a.size and np.max(np.abs(a @ (p @ a) - a)) > 100 * tolerance(a) * np.max(np.abs(a)):
        return _truncated_change(e, a, rcond).copy()
    return _pinv_change(e, a, p).copy()


@adjoint_of(_pinv)
def pinv_adjoint(d_a: Any, d_p: Any, a: Any, rcond: Any, truncates: bool, p: Any) -> None:
    add(d_a, _change(dagger(d_p), a, p, rcond, truncates))


@tangent_of(_pinv)
def pinv_tangent(t_a: Any, a: Any, rcond: Any, truncates: bool, p: Any) -> Any:
    return dagger(_change(t_a, a, p, rcond, truncates))


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    return _lstsq(a, b, -1.0 if rcond is None else rcond, rcond is not None)


@primitive("x squares rank s")
def _lstsq(a: Any, b: Any, rcond: Any, truncates: bool) -> Any:
    return native(np.linalg.lstsq, a, b, rcond)


@inlined
def _columns(b: Any) -> Any:
    return b.copy() if b.ndim == 2 else b[:, None].copy()


@inlined
def _cut(rank: int, s: Any) -> Any:
    """An `rcond` that gives the rank that LAPACK chose."""
    return 0.0 if rank == s.size else (s[max(rank - 1, 0)] + s[rank]) / (2 * s[0])


@adjoint_of(_lstsq)
def lstsq_adjoint(
    d_a: Any, d_b: Any, d_x: Any, d_squares: Any, d_s: Any, a: Any, b: Any, truncates: bool, x: Any, rank: int, s: Any
) -> None:
    targets = _columns(b)
    d_targets = np.zeros(targets.shape, b.dtype)
    if d_x is not None:
        p = _pinv(a, _cut(rank, s), truncates)
        d_targets += scaled_product(dagger(p), _columns(d_x), False)
        if d_a is not None:
            add(d_a, _change(scaled_product(targets, dagger(_columns(d_x)), False), a, p, _cut(rank, s), truncates))
    if d_squares is not None and d_squares.size:
        d_residual = scale(d_squares + d_squares, targets - a.copy() @ _columns(x))
        d_targets += d_residual
        if d_a is not None:
            subtract(d_a, scaled_product(d_residual, dagger(_columns(x)), True))
    if d_b is not None:
        add(d_b, d_targets if b.ndim == 2 else d_targets[:, 0])
    if d_s is not None and d_a is not None:
        u, _, vh = decomposed(a, False)
        add(d_a, values_adjoint(d_s, u, dagger(vh)))


@tangent_of(_lstsq)
def lstsq_tangent(
    t_a: Any, t_b: Any, a: Any, b: Any, truncates: bool, x: Any, squares: Any, rank: int, s: Any, needs_s: bool
) -> Any:
    targets, p = _columns(b), _pinv(a, _cut(rank, s), truncates)
    t_residual = np.zeros(targets.shape, b.dtype) if t_b is None else _columns(t_b)
    t_x, t_s, t_squares = scaled_product(p, t_residual, False), np.zeros_like(s), np.zeros_like(squares)
    if t_a is not None:
        t_x += scaled_product(dagger(_change(t_a, a, p, _cut(rank, s), truncates)), targets, True)
        t_residual -= scaled_product(t_a, _columns(x), True)
        if needs_s:
            u, _, vh = decomposed(a, False)
            t_s += values_tangent(t_a, u, dagger(vh))
    if squares.size:
        t_squares += 2 * np.sum(scale(t_residual, conjugated(targets - a.copy() @ _columns(x))).real, 0)
    return t_x if b.ndim == 2 else t_x[:, 0].copy(), t_squares, None, t_s
