"""Matrix equations of `scipy.linalg`, and solvers for matrices with a structure."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from s2s.host.rules.kinds import Term, Unsupported, composite, constant, primitive
from s2s.host.rules.products import adjoint_of as _H


def _sylvester_back(g: Any, a: Any, b: Any) -> Any:
    return _sylvester(_H(a), _H(b), g)


def _sylvester(a: Any, b: Any, q: Any) -> Any:
    kind = np.result_type(a, b, q)  # SciPy mistakes a real Schur form beside complex numbers
    return linalg.solve_sylvester(a.astype(kind), b.astype(kind), q.astype(kind))


@primitive(_sylvester, linalg.solve_sylvester, operands="a b q")
def _sylvester_rule(y: Any, a: Any, b: Any, q: Any) -> list[Term]:
    if y.ndim != 2:
        raise Unsupported("stacks of matrices")
    saved = a, b, y
    return [
        Term(
            a, lambda d, a, b, y: -_sylvester(a, b, d @ y), lambda g, a, b, y: -_sylvester_back(g, a, b) @ _H(y), saved
        ),
        Term(
            b, lambda d, a, b, y: -_sylvester(a, b, y @ d), lambda g, a, b, y: -_H(y) @ _sylvester_back(g, a, b), saved
        ),
        Term(q, lambda d, a, b: _sylvester(a, b, d), _sylvester_back, (a, b)),
    ]


@composite(linalg.solve_continuous_lyapunov, operands="a q")
def _lyapunov(a: Any, q: Any) -> Any:
    return _sylvester(a, _H(a), q)


@primitive(linalg.sqrtm, operands="A")
def _sqrtm(y: Any, A: Any) -> list[Term]:
    if y.ndim != 2:
        raise Unsupported("stacks of matrices")
    return [Term(A, lambda d, y: _sylvester(y, y, d), lambda g, y: _sylvester_back(g, y, y), (y,))]


@primitive(linalg.logm, operands="A")
def _logm(y: Any, A: Any) -> list[Term]:
    def change(d: Any, a: Any) -> Any:
        n, size = len(a), 2.0 ** np.round(np.log2(np.abs(a).max() / (np.abs(d).max() or 1.0)))
        return linalg.logm(np.block([[a, d * size], [np.zeros_like(a), a]]))[:n, n:] / size

    if y.ndim != 2 or y.dtype.kind != A.dtype.kind:
        raise Unsupported("stacks of matrices, or negative eigenvalues")
    return [Term(A, change, lambda g, a: change(g, _H(a)), (A,))]


@composite(linalg.solve_toeplitz, operands="b")
def _toeplitz(c_or_cr: Any, b: Any, check_finite: bool = True) -> Any:
    matrix = linalg.toeplitz(*c_or_cr) if isinstance(c_or_cr, tuple) else linalg.toeplitz(c_or_cr)
    return linalg.solve(matrix, b, check_finite=check_finite)


@composite(linalg.lu, operands="a")
def _lu(a: Any, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    factors, pivots = linalg.lu_factor(a, check_finite=check_finite)
    order = np.eye(len(a), dtype=factors.real.dtype)
    for k, other in enumerate(pivots):
        order[:, [k, other]] = order[:, [other, k]]
    low, up = np.tril(factors, -1) + np.eye(len(a), dtype=bool), np.triu(factors)
    return (order @ low, up) if permute_l else (order, low, up)


@composite(linalg.eigh_tridiagonal, operands="d e")
def _tridiagonal(
    d: Any, e: Any, eigvals_only: bool = False, select: str = "a", select_range: Any = None, check_finite: bool = True
) -> Any:
    values, vectors = np.linalg.eigh(np.diag(d) + np.diag(e, -1))
    if select[0] == "v":
        chosen = np.flatnonzero((values > select_range[0]) & (values <= select_range[1]))
    else:
        chosen = np.arange(select_range[0], select_range[1] + 1) if select[0] == "i" else np.arange(len(d))
    signs = _signs(vectors[:, chosen], d, e, select, select_range)
    return values[chosen] if eigvals_only else (values[chosen], vectors[:, chosen] * signs)


def _signs(vectors: Any, d: Any, e: Any, select: str, limits: Any) -> Any:
    """What turns each vector the way that SciPy has it."""
    return np.copysign(1, np.sum(vectors * linalg.eigh_tridiagonal(d, e, False, select, limits)[1], 0))


constant(_signs)


@composite(linalg.eigvalsh_tridiagonal)
def _tridiagonal_values(d: Any, e: Any, select: str = "a", select_range: Any = None, check_finite: bool = True) -> Any:
    return linalg.eigh_tridiagonal(d, e, True, select, select_range)


@composite(linalg.lapack.dlartg)
def _rotation(f: Any, g: Any) -> Any:
    """Under `gmres`."""
    r = np.copysign(np.hypot(f, g), f or 1.0)
    return (f / r, g / r, r) if r else (1.0, 0.0, r)
