"""Linear systems, inverses and determinants."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.products import add, add_outer, conjugated, dagger, scaled_product, subtract
from s2s.rules.arrays.registry import adjoint_of, implements, inlined, primitive, tangent_of
from s2s.rules.arrays.statics import native
from s2s.runtime import scale, solved


@inlined
def sandwiched(left: Any, derivative: Any, right: Any) -> Any:
    """`left @ derivative @ right`, where the derivative's zeros give zero."""
    return scaled_product(scaled_product(left, derivative, False), right, True)


@implements(np.linalg.solve)
@primitive("x", np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    return native(np.linalg.solve, a, b)


@primitive("x", solved)
def quiet_solve(a: Any, b: Any) -> Any:
    """`solve` for a rule, which must not raise."""
    return native(solved, a, b)


@adjoint_of(solve, quiet_solve)
def solve_adjoint(d_a: Any, d_b: Any, d_x: Any, a: Any, x: Any) -> None:
    y = quiet_solve(dagger(a), d_x)
    if d_b is not None:
        add(d_b, y)
    if d_a is not None and x.ndim == 1:
        add_outer(d_a, -y, conjugated(x), True)
    elif d_a is not None:
        subtract(d_a, scaled_product(y, dagger(x), True))


@tangent_of(solve, quiet_solve)
def solve_tangent(t_a: Any, t_b: Any, a: Any, x: Any) -> Any:
    if t_a is None:
        return quiet_solve(a, t_b)
    moved = scaled_product(t_a, x, True)
    return quiet_solve(a, -moved if t_b is None else t_b - moved)


@implements(np.linalg.inv)
@primitive("y", np.linalg.inv)
def inv(a: Any) -> Any:
    return native(np.linalg.inv, a)


@adjoint_of(inv)
def inv_adjoint(d_a: Any, d_y: Any, y: Any) -> None:
    subtract(d_a, sandwiched(dagger(y), d_y, dagger(y)))


@tangent_of(inv)
def inv_tangent(t_a: Any, y: Any) -> Any:
    return -sandwiched(y, t_a, y)


@inlined
def quiet_inverse(a: Any) -> Any:
    identity = np.zeros(a.shape, a.dtype)
    for i in range(len(a)):
        identity[i, i] = 1
    return quiet_solve(a, identity)


@implements(np.linalg.slogdet)
@primitive("sign logarithm")
def slogdet(a: Any) -> Any:
    return native(np.linalg.slogdet, a)


@adjoint_of(slogdet)
def slogdet_adjoint(d_a: Any, d_sign: Any, d_logarithm: Any, a: Any, sign: Any) -> None:
    weight = 0.0 if d_logarithm is None else d_logarithm
    if d_sign is not None and np.iscomplexobj(a):
        weight = weight + 1j * (np.conj(sign) * d_sign).imag
    inverse = quiet_inverse(a)
    for i, j in np.ndindex(d_a.shape):
        d_a[i, j] += scale(weight, conjugated(inverse[j, i]))


@tangent_of(slogdet)
def slogdet_tangent(t_a: Any, a: Any, sign: Any) -> Any:
    change = np.sum(scale(t_a, quiet_inverse(a).T))
    return 1j * change.imag * sign if np.iscomplexobj(a) else 0.0, change.real


@implements(np.linalg.det)
@primitive("y", np.linalg.det)
def det(a: Any) -> Any:
    return native(np.linalg.det, a)


@adjoint_of(det)
def det_adjoint(d_a: Any, d_y: Any, a: Any) -> None:
    partials = cofactors(a)
    for index in np.ndindex(d_a.shape):
        d_a[index] += scale(d_y, conjugated(partials[index]))


@tangent_of(det)
def det_tangent(t_a: Any, a: Any) -> Any:
    return np.sum(scale(t_a, cofactors(a)))


@inlined
def _product_without(s: Any, i: int, j: int) -> Any:
    product = 1.0
    for k in range(s.size):
        if k != i and k != j:
            product *= s[k]
    return product


@inlined
def _rotations(a: Any) -> Any:
    """The singular value decomposition, and the determinant of its two unitary factors."""
    u, s, vh = np.linalg.svd(a, False)
    return u, s, vh, np.linalg.det(u @ vh)


@primitive("c")
def cofactors(a: Any) -> Any:
    """The derivative of the determinant. It is a polynomial in `a`, so no rank is special."""
    out, determinant = np.empty(a.shape, a.dtype), np.linalg.det(a)
    if len(a) == 0:
        return out
    if 1e-280 < abs(determinant) < np.inf:
        out[...] = determinant * quiet_inverse(a).T
        if np.isfinite(np.sum(out)):
            return out
    u, s, vh, phase = _rotations(a)
    for k in range(s.size):
        u[:, k] *= conjugated(phase) * _product_without(s, k, k)
    out[...] = conjugated(u @ vh)
    return out


@tangent_of(cofactors)
def cofactors_tangent(t_a: Any, a: Any) -> Any:
    change = np.zeros(a.shape, a.dtype)
    if len(a) == 0:
        return change
    u, s, vh, phase = _rotations(a)
    e = sandwiched(dagger(u), t_a, dagger(vh))
    for i, j in np.ndindex(a.shape):
        if i != j:
            rest = phase * _product_without(s, i, j)
            change[i, j] = -e[j, i] * rest
            change[i, i] += e[j, j] * rest
    return sandwiched(conjugated(u), change, conjugated(vh))


@adjoint_of(cofactors)
def cofactors_adjoint(d_a: Any, d_c: Any, a: Any) -> None:
    add(d_a, conjugated(cofactors_tangent(conjugated(d_c), a)))  # a Hessian is symmetric
