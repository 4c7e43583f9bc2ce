"""The solvers and factorisations of `scipy.linalg`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from s2s.host.rules.kinds import Term, Unsupported, composite, constant, primitive
from s2s.host.rules.linalg import hermitian
from s2s.host.rules.products import adjoint_of as _H

_HERMITIAN = ("her", "hermitian", "pos", "positive definite")
_BANDS = {"diagonal": (0, 0), "tridiagonal": (1, 1), "upper triangular": (0, np.inf), "lower triangular": (np.inf, 0)}
_MISFIT_IS_ARRAY = isinstance(linalg.lstsq(np.ones((2, 1)), np.ones(2))[1], np.ndarray)  # as in newer SciPy


def _checked(a: Any, check_finite: bool) -> Any:
    return np.asarray_chkfinite(a) if check_finite else np.asarray(a)


def _transposed(a: Any, trans: Any) -> Any:
    return a if trans in (0, "N") else a.swapaxes(-1, -2) if trans in (1, "T") else _H(a)


@composite(linalg.solve, operands="a b")
def _solve(
    a: Any, b: Any, lower: bool = False, overwrite_a: bool = False, overwrite_b: bool = False,
    check_finite: bool = True, assume_a: Any = None, transposed: bool = False,
) -> Any:  # fmt: skip
    a, b = np.atleast_2d(_checked(a, check_finite)), np.atleast_1d(_checked(b, check_finite))
    if assume_a in _HERMITIAN:
        a = hermitian(a, lower)
    elif assume_a in ("sym", "symmetric"):
        a = np.where(np.tri(a.shape[-1], dtype=bool) == lower, a, a.swapaxes(-1, -2))
    elif assume_a in _BANDS:
        gaps = np.subtract.outer(range(a.shape[-1]), range(a.shape[-1]))
        a = np.where((gaps <= _BANDS[assume_a][0]) & (-gaps <= _BANDS[assume_a][1]), a, 0)
    if assume_a in _HERMITIAN[2:]:
        _require_positive(a)
    return np.linalg.solve(_transposed(a, int(transposed)), b)


def _require_positive(a: Any) -> None:
    np.linalg.cholesky(a)


constant(_require_positive)


@composite(linalg.solve_triangular, operands="a b")
def _solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False, overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:  # fmt: skip
    a, b = _checked(a, check_finite), _checked(b, check_finite)
    a = np.tril(a) if lower else np.triu(a)
    if unit_diagonal:
        a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a)
    a, lower = _transposed(a, trans), lower == (trans in (0, "N"))
    return _substitute(a, b[:, None], lower)[..., 0] if b.ndim == 1 else _substitute(a, b, lower)


def _substitute(a: Any, b: Any, lower: bool) -> Any:
    return linalg.solve_triangular(a, b, lower=lower, check_finite=False)


@primitive(_substitute, operands="a b")
def _substitute_rule(y: Any, a: Any, b: Any, lower: bool) -> list[Term]:
    def back(g: Any, a: Any) -> Any:
        return _substitute(_H(a), g, not lower)

    return [
        Term(a, lambda d, a, y: -_substitute(a, d @ y, lower), lambda g, a, y: -back(g, a) @ _H(y), (a, y)),
        Term(b, lambda d, a: _substitute(a, d, lower), back, (a,)),
    ]


@composite(linalg.cholesky, operands="a")
def _cholesky(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.asfortranarray(np.linalg.cholesky(np.atleast_2d(_checked(a, check_finite)), upper=not lower))


@composite(linalg.cho_factor, operands="a")
def _cho_factor(a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return _cholesky(a, lower, False, check_finite) + (np.triu(a, 1) if lower else np.tril(a, -1)), lower


@composite(linalg.cho_solve, operands="b")
def _cho_solve(c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    factor, lower = c_and_lower
    half = _solve_triangular(factor, b, 0 if lower else 2, lower, check_finite=check_finite)
    return _solve_triangular(factor, half, 2 if lower else 0, lower, check_finite=False)


def _order(pivots: Any) -> Any:
    order = np.arange(len(pivots))
    for k, other in enumerate(pivots):
        order[[k, other]] = order[[other, k]]
    return order


@composite(linalg.lu_factor, operands="a")
def _lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    if np.ndim(a) != 2 or a.shape[0] != a.shape[1]:
        raise Unsupported("anything but one square matrix")
    return _lu(_checked(a, check_finite))


def _lu(a: Any) -> Any:
    return linalg.lu_factor(a, check_finite=False)


@primitive(_lu)
def _lu_rule(y: Any, a: Any) -> list[Term]:
    order = _order(y[1])

    def factors(lu: Any) -> Any:
        return np.tril(lu, -1) + np.eye(len(lu), dtype=bool), np.triu(lu)

    def push(d: Any, lu: Any) -> Any:
        low, up = factors(lu)
        inner = _H(_substitute(_H(up), _H(_substitute(low, d[order], True)), True))
        return low @ np.tril(inner, -1) + np.triu(inner) @ up

    def pull(g: Any, lu: Any) -> Any:
        low, up = factors(lu)
        inner = np.tril(_H(low) @ g, -1) + np.triu(g @ _H(up))
        return _H(_substitute(up, _H(_substitute(_H(low), inner, False)), False))[np.argsort(order)]

    return [Term(a, push, pull, (y[0],), 0)]


@composite(linalg.lu_solve, operands="b")
def _lu_solve(lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    lu, order = lu_and_piv[0], _order(lu_and_piv[1])
    if not trans:
        return _solve_triangular(lu, _solve_triangular(lu, b[order], 0, True, True, False, check_finite))
    half = _solve_triangular(lu, b, trans, check_finite=check_finite)
    return _solve_triangular(lu, half, trans, True, True)[np.argsort(order)]


@composite(linalg.solve_banded, operands="ab b")
def _solve_banded(
    l_and_u: Any, ab: Any, b: Any, overwrite_ab: bool = False, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    if ab.ndim != 2 or b.ndim > 2:
        raise Unsupported("stacks of matrices")
    columns = _checked(b, check_finite).reshape(len(b), -1)
    return _banded(_checked(ab, check_finite), columns, *l_and_u).reshape(b.shape)


@composite(linalg.solveh_banded, operands="ab b")
def _solveh_banded(
    ab: Any, b: Any, overwrite_ab: bool = False, overwrite_b: bool = False, lower: bool = False,
    check_finite: bool = True,
) -> Any:  # fmt: skip
    width = len(ab) - 1
    _require_positive_band(ab, lower)
    if lower:
        bands = [_flipped(ab, width, 0)[:-1], ab[:1].real, ab[1:]]
    else:
        bands = [ab[:-1], ab[-1:].real, _flipped(ab, 0, width)[1:]]
    return _solve_banded((width, width), np.concatenate(bands), b, check_finite=check_finite)


def _require_positive_band(ab: Any, lower: bool) -> None:
    linalg.cholesky_banded(ab, lower=lower)


constant(_require_positive_band)


def _banded(ab: Any, b: Any, below: int, above: int) -> Any:
    return linalg.solve_banded((below, above), ab, b, check_finite=False)


def _shifted(a: Any, by: int) -> Any:
    """Row i of the result is row i + by of `a`, or zero."""
    index = np.arange(len(a)) + by
    return np.where(((index >= 0) & (index < len(a))).reshape(-1, *[1] * (a.ndim - 1)), a[index % len(a)], 0)


def _flipped(ab: Any, below: int, above: int) -> Any:
    """The bands of the conjugate transpose."""
    return np.stack([_shifted(ab[above + k], -k) for k in range(below, -above - 1, -1)]).conj()


@primitive(_banded, operands="ab b")
def _banded_rule(y: Any, ab: Any, b: Any, below: int, above: int) -> list[Term]:
    offsets = range(-above, below + 1)

    def back(g: Any, ab: Any) -> Any:
        return _banded(_flipped(ab, below, above), g, above, below)

    def push(d: Any, ab: Any, y: Any) -> Any:
        return -_banded(ab, sum(_shifted(d[above + k][:, None] * y, -k) for k in offsets), below, above)

    def pull(g: Any, ab: Any, y: Any) -> Any:
        g = back(g, ab)
        return -np.stack([np.sum(_shifted(g, k) * y.conj(), 1) for k in offsets])

    return [Term(ab, push, pull, (ab, y)), Term(b, lambda d, ab: _banded(ab, d, below, above), back, (ab,))]


@composite(linalg.inv, operands="a")
def _inv(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.inv(_checked(a, check_finite))


@composite(linalg.det, operands="a")
def _det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.det(_checked(a, check_finite).astype(np.result_type(a, np.float64)))


@composite(linalg.norm, operands="a")
def _norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True) -> Any:
    norm = np.linalg.norm(_checked(a, check_finite), ord, axis, keepdims)
    return float(norm) if np.ndim(a) == 1 and ord in (None, 2) and axis is None and not keepdims else norm


@composite(linalg.pinv, operands="a")
def _pinv(a: Any, *, rtol: Any = None, check_finite: bool = True) -> Any:
    return np.linalg.pinv(_checked(a, check_finite), rtol=rtol)


@composite(linalg.lstsq, operands="a b")
def _lstsq(
    a: Any, b: Any, cond: Any = None, overwrite_a: bool = False, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    x, misfit, rank, values = np.linalg.lstsq(_checked(a, check_finite), _checked(b, check_finite), cond or -1)
    if not _MISFIT_IS_ARRAY:
        return x, misfit[0] if b.ndim == 1 and misfit.size else misfit, int(rank), values
    if len(a) > len(x):
        misfit = misfit.reshape(x.shape[1:]) if misfit.size else np.full(x.shape[1:], np.nan)
    return x, misfit.astype(x.dtype), np.int64(rank), values


@composite(linalg.eigvalsh, operands="a b")
def _eigvalsh(
    a: Any, b: Any = None, *, lower: bool = True, check_finite: bool = True, subset_by_index: Any = None
) -> Any:
    return _eigh(a, b, lower=lower, eigvals_only=True, check_finite=check_finite, subset_by_index=subset_by_index)


@composite(linalg.eigh, operands="a b")
def _eigh(
    a: Any, b: Any = None, *, lower: bool = True, eigvals_only: bool = False, check_finite: bool = True,
    subset_by_index: Any = None,
) -> Any:  # fmt: skip
    chosen = slice(None) if subset_by_index is None else slice(subset_by_index[0], subset_by_index[1] + 1)
    standard = hermitian(_checked(a, check_finite), lower)
    if b is not None:
        factor = np.linalg.cholesky(hermitian(b, lower))
        standard = _substitute(factor, _H(_substitute(factor, standard, True)), True)
    if eigvals_only:
        return np.linalg.eigvalsh(standard)[..., chosen]
    if standard.dtype.kind == "c":
        raise Unsupported("the eigenvectors of a complex matrix, whose phases are arbitrary")
    values, vectors = np.linalg.eigh(standard)
    vectors = vectors if b is None else _substitute(_H(factor), vectors, False)
    return values[..., chosen], vectors[..., chosen] * _signs(vectors[..., chosen], a, b, lower, subset_by_index)


def _signs(vectors: Any, a: Any, b: Any, lower: bool, subset: Any) -> Any:
    """What turns each vector the way that SciPy has it."""
    return np.copysign(
        1, np.sum(vectors * linalg.eigh(a, b, lower=lower, subset_by_index=subset)[1], -2, keepdims=True)
    )


constant(_signs)


@composite(linalg.svd, operands="a")
def _svd(a: Any, full_matrices: bool = True, compute_uv: Any = True, *, check_finite: bool = True) -> Any:
    result = np.linalg.svd(_checked(a, check_finite), full_matrices, compute_uv)
    return tuple(result) if compute_uv else result


@composite(linalg.qr, operands="a")
def _qr(a: Any, *, mode: str = "full", check_finite: bool = True) -> Any:
    if mode not in ("full", "economic"):
        raise Unsupported(f"mode={mode!r}")
    return tuple(np.linalg.qr(_checked(a, check_finite), "complete" if mode == "full" else "reduced"))


@composite(linalg.svdvals, operands="a")
def _svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return np.linalg.svd(_checked(a, check_finite), compute_uv=False)


@primitive(linalg.expm, operands="A")
def _expm(y: Any, A: Any) -> list[Term]:
    def change(d: Any, a: Any) -> Any:
        a, d = np.atleast_2d(a, d)
        n = a.shape[-1]
        return linalg.expm(np.block([[a, d], [np.zeros_like(a), a]]))[..., :n, n:]

    return [Term(A, change, lambda g, a: change(g, _H(np.atleast_2d(a))), (A,))]
