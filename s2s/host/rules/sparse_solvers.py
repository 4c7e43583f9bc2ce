"""SciPy's solvers for sparse systems. The derivative is that of the solution, however it was found."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from s2s.host.calls import no_rule, run
from s2s.host.level import Level
from s2s.host.rules.kinds import Term, Unsupported, composite, constant, primitive
from s2s.host.rules.sparse import times
from s2s.host.table import Args, Kwargs, handles

Solver = Callable[[Any, bool], Any]  # solves for a matrix of columns; if told so, with the conjugate transpose


def _solve(values: Any, rows: Any, columns: Any, b: Any, solver: Solver, back: bool = False) -> Any:
    return solver(b, back)


@primitive(_solve, operands="values b")
def _solve_rule(y: Any, values: Any, rows: Any, columns: Any, b: Any, solver: Solver, back: bool = False) -> list[Term]:
    def again(d: Any, values: Any, rows: Any, columns: Any) -> Any:
        return _solve(values, rows, columns, d, solver, back)

    def adjoint(g: Any, values: Any, rows: Any, columns: Any) -> Any:
        return _solve(values.conj(), columns, rows, g, solver, not back)

    def push(d: Any, values: Any, rows: Any, columns: Any, y: Any) -> Any:
        return -again(times(d, rows, columns, y, len(y)), values, rows, columns)

    def pull(g: Any, values: Any, rows: Any, columns: Any, y: Any) -> Any:
        return -np.sum(adjoint(g, values, rows, columns)[rows] * y[columns].conj(), 1)

    return [Term(values, push, pull, (values, rows, columns, y)), Term(b, again, adjoint, (values, rows, columns))]


def _with_factors(factors: Any, b: Any, back: bool) -> Any:
    return factors.solve(b, "H" if back else "N")


def _direct(entries: Any, kind: Any) -> Solver:
    matrix = sparse.csc_array(entries, dtype=kind, copy=True)
    try:
        return functools.partial(_with_factors, linalg.splu(matrix))
    except RuntimeError:  # it is singular: warn and give NaN, as SciPy does
        return lambda b, back: linalg.spsolve(matrix, b).reshape(b.shape)


constant(_direct)


@composite(linalg.spsolve)
def _spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    if sparse.issparse(b):
        raise Unsupported("a sparse right-hand side")
    entries, b = sparse.coo_array(A), np.asarray(b)
    if entries.shape != (len(b), len(b)):
        raise ValueError(f"a matrix of shape {entries.shape} does not fit a right-hand side of shape {b.shape}")
    solver = _direct(entries, np.result_type(entries.dtype, b.dtype, np.float32))
    x = _solve(entries.data, entries.row, entries.col, b.reshape(len(b), -1), solver)
    return x.ravel() if x.shape[1] == 1 else x


@composite(linalg.spsolve_triangular, operands="b")
def _triangular(
    A: Any, b: Any, lower: bool = True, overwrite_A: bool = False, overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Any:  # fmt: skip
    half = sparse.tril(A, -unit_diagonal) if lower else sparse.triu(A, int(unit_diagonal))
    return _spsolve(half + sparse.eye_array(len(b), dtype=half.dtype) if unit_diagonal else half, b).reshape(b.shape)


def _solve_with(factors: Any, values: Any, rows: Any, columns: Any, rhs: Any, trans: str) -> Any:
    b, solver = np.asarray(rhs), functools.partial(_with_factors, factors)
    matrix = b.reshape(len(b), -1)
    if trans == "N":
        return _solve(values, rows, columns, matrix, solver).reshape(b.shape)
    x = _solve(values.conj(), columns, rows, matrix.conj() if trans == "T" else matrix, solver, True)
    return (x.conj() if trans == "T" else x).reshape(b.shape)


@composite(linalg.SuperLU.solve)
def _constant_factors(self: Any, rhs: Any, trans: str = "N") -> Any:
    return _solve_with(self, np.zeros(0), np.zeros(0, int), np.zeros(0, int), rhs, trans)


class SuperLU:
    """The factors of an active matrix, which keep its entries."""

    def __init__(self, factors: Any, entries: Any) -> None:
        self._factors, self._entries = factors, (entries.data.copy(), entries.row.copy(), entries.col.copy())
        self.shape, self.nnz, self.perm_r, self.perm_c = factors.shape, factors.nnz, factors.perm_r, factors.perm_c

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        return _solve_with(self._factors, *self._entries, rhs, trans)

    def _factor(self, name: str) -> Any:
        return getattr(self._factors, name)

    L = property(lambda self: self._factor("L"))
    U = property(lambda self: self._factor("U"))


@handles(SuperLU._factor)
def _factor(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    raise no_rule(level, linalg.splu, "whose rule covers `solve`, and not the factors themselves")


def _factorize(A: Any, args: Args, kwargs: Kwargs) -> Any:
    return linalg.splu(A, *args, **kwargs)


constant(_factorize)


@composite(linalg.splu)
def _splu(A: Any, *args: Any, **kwargs: Any) -> Any:
    return SuperLU(_factorize(A, args, kwargs), sparse.coo_array(A))


def _iterate(method: Any, A: Any, b: Any, x0: Any, options: Kwargs) -> tuple[Any, Solver]:
    """What an iterative method says of its convergence, and a solver that gives its answer for `b`."""
    (found, info), given = method(A, b, x0, **options), np.array(b).reshape(-1, 1)
    found = found.copy()  # it may be `b` itself
    matrix, tolerance = sparse.csr_array(A, copy=True), min(options.get("rtol", 1e-5), 1e-10)

    def solver(right: Any, back: bool) -> Any:
        if not back and np.array_equal(right, given):
            return found.reshape(-1, 1).copy()
        system = matrix.T.conj().tocsr() if back else matrix
        x, failed = method(system, right[:, 0], rtol=tolerance)
        return (linalg.spsolve(system, right[:, 0]) if failed else x).reshape(-1, 1)

    return info, solver


constant(_iterate)


def _converged(method: Any, A: Any, b: Any, x0: Any = None, **options: Any) -> Any:
    if options.get("callback") or options.get("shift") or not (sparse.issparse(A) or isinstance(A, np.ndarray)):
        return None
    (info, solver), entries = _iterate(method, A, b, x0, options), sparse.coo_array(A)
    return None if info else (_solve(entries.data, entries.row, entries.col, np.reshape(b, (-1, 1)), solver)[:, 0], 0)


@handles(linalg.cg, linalg.bicg, linalg.bicgstab, linalg.cgs, linalg.gmres, linalg.lgmres, linalg.minres, linalg.qmr)
def _iterative(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """A good first guess leaves no iteration to differentiate. Only a run that is cut short is followed."""
    return run(level, _converged, (function, *args), kwargs) or run(level, function, args, kwargs)
