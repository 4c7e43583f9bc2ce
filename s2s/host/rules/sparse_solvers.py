"""SciPy's direct solver for sparse systems."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from s2s.host.rules.kinds import Term, Unsupported, composite, primitive
from s2s.host.rules.sparse import times


@composite(linalg.spsolve)
def _spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    if sparse.issparse(b):
        raise Unsupported("a sparse right-hand side")
    entries, b = sparse.coo_array(A), np.asarray(b)
    if entries.shape != (len(b), len(b)):
        raise ValueError(f"a matrix of shape {entries.shape} does not fit a right-hand side of shape {b.shape}")
    x = _solve(entries.data, entries.row, entries.col, b.reshape(len(b), -1))
    return x.ravel() if x.shape[1] == 1 else x


def _solve(values: Any, rows: Any, columns: Any, b: Any) -> Any:
    return linalg.spsolve(sparse.csc_array((values, (rows, columns)), (len(b), len(b))), b).reshape(b.shape)


def _solve_back(g: Any, values: Any, rows: Any, columns: Any) -> Any:
    return _solve(values.conj(), columns, rows, g)


@primitive(_solve, operands="values b")
def _solve_rule(y: Any, values: Any, rows: Any, columns: Any, b: Any) -> list[Term]:
    def push(d: Any, values: Any, rows: Any, columns: Any, y: Any) -> Any:
        return -_solve(values, rows, columns, times(d, rows, columns, y, len(y)))

    def pull(g: Any, values: Any, rows: Any, columns: Any, y: Any) -> Any:
        return -np.sum(_solve_back(g, values, rows, columns)[rows] * y[columns].conj(), 1)

    return [
        Term(values, push, pull, (values, rows, columns, y)),
        Term(b, lambda d, v, r, c: _solve(v, r, c, d), _solve_back, (values, rows, columns)),
    ]
