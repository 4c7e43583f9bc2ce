"""NumPy's linear algebra, on single matrices and on stacks."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.host.arithmetic import scale
from s2s.host.rules.kinds import Term, Unsupported, composite, constant, primitive
from s2s.host.rules.products import adjoint_of as _H

_L = np.linalg


def _diagonal(a: Any) -> Any:
    return a.diagonal(0, -2, -1)


def _stacked(a: Any) -> Any:
    """One number for each matrix, shaped to multiply it."""
    return np.asarray(a)[..., None, None]


@composite(_L.solve, operands="a b")
def _solve(a: Any, b: Any) -> Any:
    return _solve_matrix(a, b[:, None])[..., 0] if b.ndim == 1 else _solve_matrix(a, b)


def _solve_matrix(a: Any, b: Any) -> Any:
    return _L.solve(a, b)


@primitive(_solve_matrix, operands="a b")
def _solve_rule(y: Any, a: Any, b: Any) -> list[Term]:
    return [
        Term(a, lambda d, a, y: -_solve_matrix(a, d @ y), lambda g, a, y: -_solve_matrix(_H(a), g) @ _H(y), (a, y)),
        Term(b, lambda d, a: _solve_matrix(a, d), lambda g, a: _solve_matrix(_H(a), g), (a,)),
    ]


@primitive(_L.inv)
def _inv(y: Any, a: Any) -> list[Term]:
    return [Term(a, lambda d, y: -y @ d @ y, lambda g, y: -_H(y) @ g @ _H(y), (y,))]


@primitive(_L.det)
def _det(y: Any, a: Any) -> list[Term]:
    def push(d: Any, a: Any) -> Any:
        return np.sum(scale(d, _cofactors(a)), (-2, -1))

    return [Term(a, push, lambda g, a: scale(_stacked(g), _cofactors(a).conj()), (a,))]


def _cofactors(a: Any) -> Any:
    """By the inverse where that is accurate, else by minors, which are right for a singular matrix too."""
    if _is_well_conditioned(a):
        return _stacked(_L.det(a)) * _L.inv(a).swapaxes(-1, -2)
    n = a.shape[-1]
    rest = np.array([np.delete(np.arange(n), k) for k in range(n)]).reshape(n, n - 1)
    rows = [_L.det(a[..., rest[k][None, :, None], rest[:, None, :]]) for k in range(n)]
    return np.stack(rows, -2) * (-1) ** np.add.outer(range(n), range(n))


def _is_well_conditioned(a: Any) -> bool:
    limit = np.finfo(a.dtype).eps ** (-0.5 if a.shape[-1] <= 32 else -1)
    return not np.isfinite(a).all() or bool(np.all(_L.cond(a, 1) < limit))


constant(_is_well_conditioned)


@primitive(_L.slogdet)
def _slogdet(y: Any, a: Any) -> list[Term]:
    def push(d: Any, a: Any) -> Any:
        return _diagonal(_solve_matrix(a, d)).sum(-1)

    def pull(g: Any, a: Any) -> Any:
        return scale(_stacked(g), _H(_L.inv(a)))

    terms = [Term(a, push, pull, (a,), 1)]
    if a.dtype.kind == "c":
        turn = (lambda d, a, s: 1j * s * push(d, a).imag, lambda g, a, s: pull(1j * (g * np.conj(s)).imag, a))
        terms.append(Term(a, *turn, (a, y[0]), 0))
    return terms


def hermitian(a: Any, lower: bool) -> Any:
    """The matrix that LAPACK takes `a` to be, when it reads one triangle."""
    part = np.tril(a, -1) if lower else np.triu(a, 1)
    return part + _H(part) + a.real * np.eye(a.shape[-1], dtype=bool)


def _halved(a: Any) -> Any:
    """The lower triangle, with half of the diagonal."""
    return np.tril(a) - 0.5 * a * np.eye(a.shape[-1], dtype=bool)


@composite(_L.cholesky, operands="a")
def _cholesky(a: Any, /, *, upper: bool = False) -> Any:
    factor = _factor(hermitian(a, not upper))
    return _H(factor).copy() if upper else factor


def _factor(a: Any) -> Any:
    return _L.cholesky(a)


@primitive(_factor)
def _factor_rule(y: Any, a: Any) -> list[Term]:
    def push(d: Any, y: Any) -> Any:
        return y @ _halved(_solve_matrix(y, _H(_solve_matrix(y, d))))

    def pull(g: Any, y: Any) -> Any:
        return _solve_matrix(_H(y), _H(_solve_matrix(_H(y), _halved(_H(y) @ g))))

    return [Term(a, push, pull, (y,))]


def _inverse_gaps(w: Any) -> Any:
    """1 / (w[j] - w[i]), and zero on the diagonal. It is infinite where values repeat."""
    diagonal = np.eye(w.shape[-1], dtype=bool)
    return np.where(diagonal, 0, 1 / np.where(diagonal, 1, w[..., None, :] - w[..., :, None]))


@composite(_L.eigh, operands="a")
def _eigh(a: Any, UPLO: str = "L") -> Any:
    return _eigen(hermitian(a, UPLO.upper() == "L"))


@composite(_L.eigvalsh, operands="a")
def _eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return _eigen(hermitian(a, UPLO.upper() == "L"))[0]


def _eigen(a: Any) -> Any:
    return _L.eigh(a)


@primitive(_eigen)
def _eigen_rule(y: Any, a: Any) -> list[Term]:
    def push_vectors(d: Any, w: Any, v: Any) -> Any:
        change = v @ scale(_H(v) @ d @ v, _inverse_gaps(w))
        return change - 1j * v * _turn(change, v) if v.dtype.kind == "c" else change

    def pull_vectors(g: Any, w: Any, v: Any) -> Any:
        if v.dtype.kind == "c":
            first = np.eye(v.shape[-1], 1, dtype=bool)
            g = g - 1j * first * scale(np.sum(v.conj() * g, -2, keepdims=True).imag, 1 / v[..., :1, :].real)
        return v @ scale(_H(v) @ g, _inverse_gaps(w)) @ _H(v)

    return [
        Term(a, lambda d, v: _diagonal(_H(v) @ d @ v), lambda g, v: (v * g[..., None, :]) @ _H(v), (y[1],), 0),
        Term(a, push_vectors, pull_vectors, tuple(y), 1),
    ]


def _turn(change: Any, v: Any) -> Any:
    """The change of phase that keeps each vector's first element real, as LAPACK leaves it."""
    return scale(change[..., :1, :].imag, 1 / v[..., :1, :].real)


@composite(_L.eigvals, operands="a")
def _eigvals(a: Any) -> Any:
    return _L.eig(a)[0]


@primitive(_L.eig)
def _eig(y: Any, a: Any) -> list[Term]:
    """Each vector has length one, and its largest element is real."""
    largest = np.abs(y[1]).argmax(-2)[..., None, :] == np.arange(a.shape[-1])[:, None]

    def push_vectors(d: Any, w: Any, v: Any) -> Any:
        change = v @ scale(_solve_matrix(v, d @ v), _inverse_gaps(w))
        change = change - v * np.sum(v.conj() * change, -2, keepdims=True).real
        turn = np.sum(largest * change, -2, keepdims=True).imag / np.sum(largest * v, -2, keepdims=True).real
        return change - 1j * v * turn

    def pull_vectors(g: Any, w: Any, v: Any) -> Any:
        inner = np.sum(v.conj() * g, -2, keepdims=True)
        g = g - 1j * largest * inner.imag / np.sum(largest * v, -2, keepdims=True).real - v * inner.real
        return _solve_matrix(_H(v), scale(_H(v) @ g, _inverse_gaps(w).conj()) @ _H(v))

    def pull_values(g: Any, v: Any) -> Any:
        return _solve_matrix(_H(v), g[..., None] * _H(v))

    return [
        Term(a, lambda d, v: _diagonal(_solve_matrix(v, d @ v)), pull_values, (y[1],), 0),
        Term(a, push_vectors, pull_vectors, tuple(y), 1),
    ]


@composite(_L.svd, operands="a")
def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if hermitian:
        raise Unsupported("hermitian=True")
    if compute_uv and a.dtype.kind == "c":
        raise Unsupported("the singular vectors of a complex matrix, whose phases are arbitrary")
    if compute_uv and full_matrices and a.shape[-1] != a.shape[-2]:
        raise Unsupported("full_matrices=True for a matrix that is not square; pass full_matrices=False")
    return _singular(a) if compute_uv else _singular(a)[1]


def _singular_values(x: Any) -> Any:
    return _singular(x)[1]


if _cond_values := getattr(_L._linalg, "_cond_svdvals", None):  # since NumPy 2.5
    composite(_cond_values, operands="x")(_singular_values)


def _singular(a: Any) -> Any:
    return _L.svd(a, full_matrices=False)


def _half_turn(p: Any, values: Any) -> Any:
    """Each side's share of the change of phase between a left and a right vector."""
    return scale(0.5j * p.imag * np.eye(p.shape[-1], dtype=bool), 1 / values) if p.dtype.kind == "c" else 0


@primitive(_singular)
def _singular_rule(y: Any, a: Any) -> list[Term]:
    def push_left(d: Any, u: Any, s: Any, vh: Any) -> Any:
        p, row = _H(u) @ d @ _H(vh), s[..., None, :]
        change = u @ (scale(p * row + _H(p * row), _inverse_gaps(s * s)) + _half_turn(p, row))
        return change if u.shape[-2] == u.shape[-1] else change + scale(d @ _H(vh) - u @ p, 1 / row)

    def pull_left(g: Any, u: Any, s: Any, vh: Any) -> Any:
        k, row = scale(_H(u) @ g, _inverse_gaps(s * s)), s[..., None, :]
        change = u @ ((k + _H(k)) * row + _half_turn(_H(u) @ g, row))
        return (change if u.shape[-2] == u.shape[-1] else change + scale(g - u @ (_H(u) @ g), 1 / row)) @ vh

    def push_right(d: Any, u: Any, s: Any, vh: Any) -> Any:
        return _H(push_left(_H(d), _H(vh), s, _H(u)))

    def pull_right(g: Any, u: Any, s: Any, vh: Any) -> Any:
        return _H(pull_left(_H(g), _H(vh), s, _H(u)))

    values = (lambda d, u, vh: _diagonal(_H(u) @ d @ _H(vh)), lambda g, u, vh: (u * g[..., None, :]) @ vh)
    return [
        Term(a, push_left, pull_left, tuple(y), 0),
        Term(a, *values, (y[0], y[2]), 1),
        Term(a, push_right, pull_right, tuple(y), 2),
    ]


@composite(_L.qr, operands="a")
def _qr(a: Any, mode: str = "reduced") -> Any:
    rows, columns = a.shape[-2:]
    if mode not in ("reduced", "r") and not (mode == "complete" and rows <= columns):
        raise Unsupported(f"mode={mode!r}")
    factors = _tall_qr(a[..., :rows])
    if columns > rows:
        factors = factors._replace(R=np.concatenate([factors.R, _H(factors.Q) @ a[..., rows:]], -1))
    return factors.R if mode == "r" else factors


def _tall_qr(a: Any) -> Any:
    return _L.qr(a)


@primitive(_tall_qr)
def _qr_rule(y: Any, a: Any) -> list[Term]:
    def over(a: Any, r: Any) -> Any:
        return _H(_solve_matrix(_H(r), _H(a)))

    def push_q(d: Any, q: Any, r: Any) -> Any:
        b = over(d, r)
        return b - q @ _H(_halved(_H(b) @ q + _H(q) @ b))

    def push_r(d: Any, q: Any, r: Any) -> Any:
        c = _H(q) @ over(d, r)
        return _H(_halved(c + _H(c))) @ r

    def folded(m: Any) -> Any:
        return _halved(_H(m)) + _H(_halved(_H(m)))

    return [
        Term(a, push_q, lambda g, q, r: over(g - q @ folded(_H(q) @ g), _H(r)), tuple(y), 0),
        Term(a, push_r, lambda g, q, r: over(q @ folded(g @ _H(r)), _H(r)), tuple(y), 1),
    ]


@primitive(_L.pinv)
def _pinv(y: Any, a: Any, rcond: Any = None, *, rtol: Any = None) -> list[Term]:
    if np.any(np.round(_diagonal(y @ a).sum(-1).real) != _L.matrix_rank(a)):
        raise Unsupported("a cut-off that drops singular values which are not zero")

    def push(d: Any, a: Any, y: Any) -> Any:
        left, right = y @ _H(y) @ _H(d), _H(d) @ _H(y) @ y
        return left - left @ a @ y + right - y @ (a @ right) - y @ d @ y

    def pull(g: Any, a: Any, y: Any) -> Any:
        left, right = _H(g) @ y @ _H(y), _H(y) @ y @ _H(g)
        return left - a @ (y @ left) + right - right @ y @ a - _H(y) @ g @ _H(y)

    return [Term(a, push, pull, (a, y))]


@composite(_L.lstsq, operands="a b")
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    eps = np.finfo(np.result_type(a, b, 1.0)).eps
    cut, values = eps * max(a.shape) if rcond is None else eps if rcond < 0 else rcond, _L.svd(a, compute_uv=False)
    x, rank = _L.pinv(a, cut) @ b, np.int32(np.count_nonzero(values > cut * values[0]))
    misfit = np.atleast_1d(np.sum(((a @ x - b) * (a @ x - b).conj()).real, 0))
    return x, misfit if a.shape[0] > rank == a.shape[1] else misfit[:0], rank, values
