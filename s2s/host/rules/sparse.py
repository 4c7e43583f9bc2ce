"""SciPy's sparse matrices. Their Python code is followed, and these are the rules of the routines under it.

SciPy drops entries that happen to be zero. An active one still has a derivative, so these rules keep it.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import _sparsetools

from s2s.host.arithmetic import scale
from s2s.host.calls import no_rule, run
from s2s.host.level import Level
from s2s.host.rules.kinds import Term, Unsupported, composite, constant, primitive
from s2s.host.table import Args, Kwargs, handles, named

_FORMATS = (sparse.csr_array, sparse.csc_array, sparse.coo_array, sparse.dia_array, sparse.bsr_array)


def _methods(names: str, formats: tuple[type, ...] = _FORMATS) -> list[Any]:
    return [method for kind in formats for method in named(kind, names)]


def _rows(pointers: Any) -> Any:
    return np.repeat(np.arange(len(pointers) - 1), np.diff(pointers))


def times(values: Any, rows: Any, columns: Any, x: Any, height: int) -> Any:
    """The product of a matrix, given by its entries, with a dense one."""
    return sparse.coo_array((values, (rows, columns)), (height, len(x))) @ x


@primitive(times, operands="values x")
def _times_rule(y: Any, values: Any, rows: Any, columns: Any, x: Any, height: int) -> list[Term]:
    width = len(x)

    def pull_values(g: Any, rows: Any, columns: Any, x: Any) -> Any:
        return scale(g[rows], x[columns].conj()).sum(1)

    return [
        Term(values, lambda d, r, c, x: times(d, r, c, x, height), pull_values, (rows, columns, x)),
        Term(
            x,
            lambda d, v, r, c: times(v, r, c, d, height),
            lambda g, v, r, c: times(v.conj(), c, r, g, width),
            (values, rows, columns),
        ),
    ]


@composite(*_methods("_matmul_vector _matmul_multivector"))
def _product(self: Any, other: Any) -> Any:
    if self.ndim != 2 or other.ndim > 2:
        raise Unsupported("operands that are not matrices or vectors")
    entries = self.tocoo(copy=False)
    result = times(entries.data, entries.row, entries.col, np.asarray(other).reshape(len(other), -1), self.shape[0])
    return result.ravel() if other.ndim == 1 else result


def _moves(name: str, source: int, target: int) -> None:
    """A routine that only moves entries: it is run on their numbers, to see where each goes."""

    @composite(*named(_sparsetools, name))
    def move(*args: Any) -> Any:
        values = list(args)
        values[target] = np.zeros(args[target].shape)
        values[source] = np.arange(1.0, args[source].size + 1).reshape(args[source].shape)
        result = getattr(_sparsetools, name)(*values)
        args[target][...] = np.append(np.zeros(1, args[source].dtype), args[source])[values[target].astype(np.intp)]
        return result


_moves("coo_tocsr", 5, 8)
_moves("csr_tocsc", 4, 7)
_moves("dia_tocsr", 5, 7)
_moves("csr_sort_indices", 3, 3)
_moves("csr_row_index", 4, 6)
_moves("csr_row_slice", 5, 7)
_moves("csr_column_index2", 4, 6)
_moves("csr_hstack", 5, 8)
_moves("bsr_tocsr", 6, 9)
_moves("bsr_transpose", 6, 9)
_moves("bsr_sort_indices", 6, 6)


@composite(*named(_sparsetools, "csr_tobsr"))
def _to_blocks(m: int, n: int, r: int, c: int, ap: Any, aj: Any, ax: Any, bp: Any, bj: Any, bx: Any) -> None:
    _sparsetools.csr_tobsr(m, n, r, c, ap, aj, np.ones(len(ax)), bp, bj, np.zeros(len(bx)))
    rows, columns, keys = _rows(ap), aj[: ap[-1]], _rows(bp) * n + bj[: bp[-1]]
    order = np.argsort(keys)
    blocks = order[np.searchsorted(keys[order], rows // r * n + columns // c)]
    np.add.at(bx, (blocks * r + rows % r) * c + columns % c, ax[: ap[-1]])


@composite(*_methods("_binopt", (sparse.bsr_array,)))
def _blockwise(self: Any, other: Any, op: str) -> Any:
    return self.tocsr()._binopt(other.tocsr(), op).tobsr(self.blocksize)


@composite(*_methods("_matmul_sparse", (sparse.bsr_array,)))
def _block_product(self: Any, other: Any) -> Any:
    width = other.blocksize[1] if other.format == "bsr" else 1
    return (self.tocsr() @ other.tocsr()).tobsr((self.blocksize[0], width))


@composite(*named(_sparsetools, "get_csr_submatrix"))
def _submatrix(m: int, n: int, pointers: Any, columns: Any, values: Any, *limits: int) -> Any:
    *structure, numbers = _sparsetools.get_csr_submatrix(m, n, pointers, columns, np.arange(len(values)), *limits)
    return *structure, values[numbers]


@composite(*named(_sparsetools, "csr_sample_values"))
def _sample(m: int, n: int, pointers: Any, columns: Any, values: Any, count: int, i: Any, j: Any, result: Any) -> None:
    places = np.empty(count, columns.dtype)
    if _sparsetools.csr_sample_offsets(m, n, pointers, columns, count, i, j, places):
        raise Unsupported("a matrix with duplicate entries; call sum_duplicates first")
    result[...] = np.append(values, 0)[places].reshape(result.shape)


@composite(*named(_sparsetools, "csr_todense"))
def _csr_to_dense(m: int, n: int, pointers: Any, columns: Any, values: Any, out_: Any) -> None:
    np.add.at(out_.reshape(m, n), (_rows(pointers), columns[: pointers[-1]]), values[: pointers[-1]])


@composite(*named(_sparsetools, "coo_todense"))
def _coo_to_dense(m: int, n: int, count: int, rows: Any, columns: Any, values: Any, flat: Any, fortran: int) -> None:
    np.add.at(flat.reshape((m, n), order="F" if fortran else "C"), (rows, columns), values)


@composite(*named(_sparsetools, "csr_diagonal"))
def _diagonal(k: int, m: int, n: int, pointers: Any, columns: Any, values: Any, result: Any) -> None:
    on = np.flatnonzero(columns[: pointers[-1]] - _rows(pointers) == k)
    result[:] = 0
    np.add.at(result, columns[on] - max(k, 0), values[on])


def _compress(n: int, rows: Any, columns: Any, values: Any, pointers: Any, indices: Any, data: Any) -> None:
    """Fill the three arrays of a matrix in canonical form with these entries, summing those that share a place."""
    places, which = np.unique(rows.astype(np.int64) * n + columns, return_inverse=True)
    sums = np.zeros(len(places), data.dtype)
    np.add.at(sums, which, values)
    pointers[:] = np.searchsorted(places // n, np.arange(len(pointers)))
    indices[: len(places)], data[: len(places)] = places % n, sums


@composite(*named(_sparsetools, "csr_sum_duplicates"))
def _sum_duplicates(m: int, n: int, pointers: Any, columns: Any, values: Any) -> None:
    _compress(n, _rows(pointers), columns[: pointers[-1]], values[: pointers[-1]], pointers, columns, values)


def _entrywise(name: str, combine: Any) -> None:
    @composite(*named(_sparsetools, name))
    def entrywise(m: int, n: int, ap: Any, aj: Any, ax: Any, bp: Any, bj: Any, bx: Any, *result: Any) -> None:
        keys = np.concatenate([_rows(ap) * n + aj[: ap[-1]], _rows(bp) * n + bj[: bp[-1]]])
        places, which = np.unique(keys, return_inverse=True)
        a, b = np.zeros((2, len(places)), result[2].dtype)
        np.add.at(a, which[: ap[-1]], ax[: ap[-1]])
        np.add.at(b, which[ap[-1] :], bx[: bp[-1]])
        _compress(n, places // n, places % n, combine(a, b), *result)


_entrywise("csr_plus_csr", operator.add)
_entrywise("csr_minus_csr", operator.sub)
_entrywise("csr_elmul_csr", operator.mul)


@composite(*named(_sparsetools, "csr_matmat"))
def _matrix_product(m: int, n: int, ap: Any, aj: Any, ax: Any, bp: Any, bj: Any, bx: Any, *result: Any) -> None:
    inner = aj[: ap[-1]]
    counts = np.diff(bp)[inner]
    left = np.repeat(np.arange(len(inner)), counts)
    right = np.arange(len(left)) + (bp[inner] - np.cumsum(counts) + counts)[left]
    _compress(n, _rows(ap)[left], bj[right], ax[left] * bx[right], *result)


@composite(*_methods("_matmul_sparse", (sparse.dia_array,)))
def _diagonal_product(self: Any, other: Any) -> Any:
    return (self.tocsr() @ other).asformat("dia" if other.format == "dia" else "csr")


@composite(*_methods("eliminate_zeros"))
def _keep_zeros(self: Any) -> None:
    pass


constant(*_methods("nonzero count_nonzero __repr__ __str__"))


@handles(sparse.coo_array.__init__)
def _from_dense(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    matrix, source, *rest = args
    if isinstance(source, (np.ndarray, list)):
        dense = level.call(np.asarray if isinstance(matrix, sparse.sparray) else np.atleast_2d, source)
        source = level.call(dense.flatten), tuple(np.indices(dense.shape).reshape(dense.ndim, -1))
        rest, kwargs = [dense.shape, *rest[1:]], {name: kwargs[name] for name in kwargs.keys() - {"shape"}}
    return run(level, function, (matrix, source, *rest), kwargs)


@handles(*_methods("__init__ _set_intXint _set_arrayXarray", (sparse.dok_array,)))
def _by_items(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    raise no_rule(level, function, "which drops entries that are zero; use the format lil or coo")
