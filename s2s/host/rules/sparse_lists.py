"""Assembling a sparse matrix item by item, in SciPy's list-of-lists format. An active zero is kept."""

from __future__ import annotations

import bisect
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import _csparsetools

from s2s.host.rules.kinds import composite


def _place(m: int, n: int, rows: Any, i: int, j: int) -> tuple[int, int, bool]:
    """The column, its position in the row's lists, and whether it is there."""
    if not (-m <= i < m and -n <= j < n):
        raise IndexError(f"index ({i}, {j}) is out of bounds")
    column = int(j) % n
    at = bisect.bisect_left(rows[i], column)
    return column, at, rows[i][at : at + 1] == [column]


@composite(_csparsetools.lil_get1)
def _get(m: int, n: int, rows: Any, data: Any, i: int, j: int) -> Any:
    _, at, found = _place(m, n, rows, i, j)
    return data[i][at] if found else 0


@composite(_csparsetools.lil_insert)
def _insert(m: int, n: int, rows: Any, data: Any, i: int, j: int, value: Any) -> None:
    column, at, found = _place(m, n, rows, i, j)
    rows[i][at : at + found], data[i][at : at + found] = [column], [value]


@composite(_csparsetools.lil_fancy_set)
def _set_many(m: int, n: int, rows: Any, data: Any, i: Any, j: Any, values: Any) -> None:
    for at in np.ndindex(i.shape):
        _insert(m, n, rows, data, i[at], j[at], values[at])


@composite(_csparsetools.lil_fancy_get)
def _get_many(m: int, n: int, rows: Any, data: Any, new_rows: Any, new_data: Any, i: Any, j: Any) -> None:
    for r, c in np.ndindex(i.shape):
        if _place(m, n, rows, i[r, c], j[r, c])[2]:
            new_rows[r].append(c)
            new_data[r].append(_get(m, n, rows, data, i[r, c], j[r, c]))


@composite(sparse.lil_array._get_row_ranges)
def _get_ranges(self: Any, rows: Any, columns: slice) -> Any:
    return self.tocsr()[np.array(rows, int)][:, columns].tolil()


@composite(sparse.lil_array.tocsr)
def _compressed(self: Any, copy: bool = False) -> Any:
    values = np.array([value for row in self.data for value in row], self.dtype)
    columns = np.array([column for row in self.rows for column in row], np.int32)
    return self._csr_container((values, columns, np.cumsum([0, *map(len, self.rows)], dtype=np.int32)), self.shape)


@composite(sparse.lil_array._mul_scalar)
def _scaled(self: Any, other: Any) -> Any:
    return (self.tocsr() * other).tolil()
