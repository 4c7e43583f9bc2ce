"""A Jacobian with a known pattern. Columns that share no row get one colour, and one tangent serves them all.

One more tangent, with random entries, is a probe: if the pattern lacks an entry, the matrix does not reproduce it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from s2s.api import colouring
from s2s.api.dense import check_complex
from s2s.api.direct import direct
from s2s.api.linear_maps import Compiled, Layout, Recorded, dtype_of
from s2s.errors import Error, Span
from s2s.host import trees
from s2s.host.origin import located, name_of

_KEPT_SEEDS = 16
# What rounding may leave in a probed sum: a share of its own terms, and a share of the largest sum's.
_SLACK = {4: (1e-3, 1e-5), 8: (1e-7, 1e-11)}


class Pattern:
    """Every entry that the matrix stores counts, even a zero."""

    def __init__(self, given: Any) -> None:
        plain = isinstance(given, np.ndarray) and given.dtype.kind in "biuf"
        if not (plain or scipy.sparse.issparse(given)) or given.ndim != 2:
            raise located(
                Error(
                    f"the sparsity is {trees.describe(given)}",
                    "Pass a SciPy sparse matrix, with a row for each float of the result and a column for each input.",
                )
            )
        self.cls = scipy.sparse.csr_matrix if scipy.sparse.isspmatrix(given) else scipy.sparse.csr_array
        self.matrix = scipy.sparse.csr_array(given, copy=True)
        self.matrix.check_format()
        self.matrix.sum_duplicates()
        self.shape = self.matrix.shape

    @cached_property
    def columns(self) -> Compression:
        return Compression(self.matrix)

    @cached_property
    def rows(self) -> Compression:
        return Compression(self.matrix.T.tocsr())

    @cached_property
    def prefers_rows(self) -> bool:
        """A long row needs a colour for each of its columns."""
        longest_row = np.diff(self.matrix.indptr).max(initial=0)
        return bool(longest_row > 8 + 3 * np.bincount(self.matrix.indices).max(initial=0))


class Compression:
    """A colouring of the columns of a pattern. Its directions are the colours, and last the probe."""

    def __init__(self, pattern: Any) -> None:
        self.indptr, self.indices, self.shape = pattern.indptr, pattern.indices, pattern.shape
        by_column = pattern.tocsc()
        self.colours = colouring.colour(self.indptr, self.indices, by_column.indptr, by_column.indices)
        self.count = int(self.colours.max(initial=-1)) + 2
        self.colours = self.colours.astype(np.min_scalar_type(self.count))
        self.probe = np.random.default_rng(0).uniform(0.5, 1.5, self.shape[1]).astype(np.float32).astype(float)
        self._all = self._seeds(0, self.count) if self.count <= _KEPT_SEEDS else None

    def seeds(self, start: int, stop: int) -> np.ndarray:
        return self._seeds(start, stop) if self._all is None else self._all[start:stop]

    def _seeds(self, start: int, stop: int) -> np.ndarray:
        seeds = (self.colours == np.arange(start, stop)[:, None]).astype(float)
        if stop == self.count:
            seeds[-1] = self.probe
        return seeds

    def expand(self, blocks: Iterator[tuple[int, np.ndarray]], single: bool) -> tuple[np.ndarray, int | None]:
        """The entries, from the products with each direction, and a row that the probe finds wrong."""
        own, overall = _SLACK[4 if single else 8]
        for start, rows in blocks:
            if not start:
                data = np.empty(len(self.indices), rows.dtype)
            if len(rows) == self.count:
                if colouring.expand_and_probe(self.indptr, self.indices, self.colours, rows, self.probe, own, data):
                    return data, None
            else:
                colouring.expand(self.indptr, self.indices, self.colours, start, rows, data)
        matrix = scipy.sparse.csr_array((data, self.indices, self.indptr), self.shape)
        with np.errstate(all="ignore"):
            sizes, errors = abs(matrix) @ self.probe, np.abs(matrix @ self.probe - rows[-1])
        finite = np.isfinite(sizes)
        wrong = finite & ~(errors <= own * sizes + overall * sizes.max(initial=0, where=finite))
        return data, int(wrong.argmax()) if wrong.any() else None


def sparse_jacobian(
    f: Any, args: tuple[Any, ...], kwargs: dict[str, Any], positions: Sequence[int], pattern: Pattern
) -> Any:
    call = direct(f, args, kwargs, positions)
    found: Any = call and Compiled(call)
    inputs = found.inputs if found else Layout(tuple(args[k] for k in positions))
    _check_extent(f, pattern, 1, inputs)
    by_rows = inputs.is_complex or (pattern.prefers_rows and (not found or found.source.has_rules(forward=False)))
    if found and not by_rows and found.can_push(pattern.columns.count):
        blocks = found.sweeps(pattern.columns.count, pattern.columns.seeds)
    else:
        found = Recorded(f, args, kwargs, positions)
        check_complex(f, inputs, found.outputs)
        _check_extent(f, pattern, 0, found.outputs)
        by_rows = (by_rows and found.can_pull) or not found.can_push
        blocks = _from_tape(found, pattern.rows if by_rows else pattern.columns, by_rows)
    first = next(blocks)
    _check_extent(f, pattern, 0, found.outputs)

    def every() -> Iterator[tuple[int, np.ndarray]]:
        yield first
        yield from blocks

    compression = pattern.rows if by_rows else pattern.columns
    single = any(np.finfo(dtype).bits < 64 for dtype in (*inputs.dtypes, *found.outputs.dtypes))
    data, wrong = compression.expand(every(), single)
    if wrong is not None:
        cause = f"{'column' if by_rows else 'row'} {wrong} of the derivative of `{name_of(f)}` has an entry"
        remedy = "Add the entry. A pattern must hold every entry that any input makes nonzero; more do no harm."
        raise located(Error(f"{cause} that the sparsity pattern lacks", remedy, Span.of(f)))
    data = data.astype(dtype_of(inputs, found.outputs), copy=False)
    matrix = pattern.cls((data, compression.indices.copy(), compression.indptr.copy()), compression.shape)
    return matrix.T.tocsr() if by_rows else matrix


def _from_tape(tape: Recorded, compression: Compression, by_rows: bool) -> Iterator[tuple[int, np.ndarray]]:
    for start in range(0, compression.count, _KEPT_SEEDS):
        seeds = compression.seeds(start, min(start + _KEPT_SEEDS, compression.count))
        rows = np.empty((len(seeds), compression.shape[0]), dtype_of(tape.inputs, tape.outputs))
        (tape.pull if by_rows else tape.push)(seeds, rows)
        yield start, rows


def _check_extent(f: Any, pattern: Pattern, axis: int, layout: Layout) -> None:
    if layout.size != pattern.shape[axis]:
        side = "the active arguments hold" if axis else "the result holds"
        raise located(
            Error(
                f"the sparsity pattern has shape {pattern.shape}, but {side} {layout.size} floats",
                "Give it a row for each float of the result, and a column for each float of the active arguments.",
                Span.of(f),
            )
        )
