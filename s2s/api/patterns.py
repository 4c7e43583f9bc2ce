"""The pattern of a sparse Jacobian. Columns that share no row get one colour, and one tangent serves them all.

One more tangent, with random entries, is a probe: if the pattern lacks an entry, the matrix does not reproduce it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from s2s.api import colouring, tiles
from s2s.api.bands import band_of
from s2s.errors import Error
from s2s.host import trees
from s2s.host.origin import located

Blocks = Iterable[tuple[int, np.ndarray]]
"""Each has its first direction, and a row for the product with each direction from there on."""
Sweeps = Callable[[Any], Blocks]
"""From a function such as `Compression.seeds` to the products with those seeds."""

KEPT_SEEDS = 16
# What rounding may leave in a probed sum: a share of its own terms, and a share of the largest sum's.
_SLACK = {True: (1e-3, 1e-5), False: (1e-7, 1e-11)}


class Pattern:
    """Every entry that the matrix stores counts, even a zero."""

    def __init__(self, given: Any) -> None:
        import scipy.sparse  # it is slow to import

        plain = isinstance(given, np.ndarray) and given.dtype.kind in "biuf"
        if not (plain or scipy.sparse.issparse(given)) or given.ndim != 2:
            raise located(
                Error(
                    f"the sparsity is {trees.describe(given)}",
                    "Pass a SciPy sparse matrix, with a row for each float of the result and a column for each input.",
                )
            )
        cls = scipy.sparse.csr_matrix if scipy.sparse.isspmatrix(given) else scipy.sparse.csr_array
        self.matrix = cls(given, copy=True)
        self.matrix.check_format()
        self.matrix.sum_duplicates()
        self.shape, starts = self.matrix.shape, self.matrix.indptr
        self.tile_starts = starts[:: tiles.ROWS]
        self._indices = tiles.tiled(self.matrix.indices, self.tile_starts)
        self._indptr = tiles.tiled(starts, np.arange(0, len(starts), tiles.ROWS))

    @functools.cached_property
    def columns(self) -> Compression:
        return Compression(self, transposed=False)

    @functools.cached_property
    def rows(self) -> Compression:
        return Compression(self, transposed=True)

    @functools.cached_property
    def prefers_rows(self) -> bool:
        """A long row needs a colour for each of its columns."""
        longest_row = np.diff(self.matrix.indptr).max(initial=0)
        return bool(longest_row > 8 + 3 * np.bincount(self.matrix.indices).max(initial=0))

    def filled(self, data: np.ndarray) -> Any:
        """A matrix with these entries that shares no memory with any other. The indices need no second check."""
        matrix = object.__new__(type(self.matrix))
        vars(matrix).update(vars(self.matrix))
        matrix.data, matrix.indices, matrix.indptr = data, tiles.unpacked(*self._indices), tiles.unpacked(*self._indptr)
        return matrix


class Compression:
    """A colouring of the columns of a pattern, or of its transpose. Its directions are the colours, then the probe.

    `places` gives for each entry its flat position among the products, which have a row for each direction.
    """

    def __init__(self, pattern: Pattern, transposed: bool) -> None:
        self.pattern, self.transposed = pattern, transposed
        matrix = pattern.matrix.T if transposed else pattern.matrix
        self.length, width = matrix.shape  # of a product, and of a seed
        by_row, by_column, entries = matrix.tocsr(), matrix.tocsc(), pattern.matrix.tocoo()
        rows, columns = entries.coords[:: -1 if transposed else 1]
        self.colours = colouring.colour(by_row.indptr, by_row.indices, by_column.indptr, by_column.indices)
        self.count = int(self.colours.max(initial=-1)) + 2
        narrow = self.count * self.length < 1 << 32
        self.places = (self.colours[columns] * self.length + rows).astype(np.uint32 if narrow else np.uint64)
        self.probe = np.random.default_rng(0).uniform(0.5, 1.5, width).astype(np.float32)
        self._band = None if transposed else band_of(matrix, self.colours, self.probe)
        self._tiles = tiles.tiled(self.places, pattern.tile_starts, self._band.entries if self._band else slice(0, 0))
        self._kept: dict[np.dtype[Any], list[np.ndarray] | None] = {}

    def seeds(self, start: int, stop: int, dtype: np.dtype[Any]) -> list[np.ndarray]:
        if dtype not in self._kept:
            self._kept[dtype] = self._all_seeds(dtype)
        kept = self._kept[dtype]
        return [self._seed(k, dtype) for k in range(start, stop)] if kept is None else kept[start:stop]

    def _all_seeds(self, dtype: np.dtype[Any]) -> list[np.ndarray] | None:
        """The colours of a band come round in turn, so their seeds are windows on one array, which stays in cache."""
        period, width = self.count - 1, len(self.colours)
        if period and np.array_equal(self.colours, np.arange(width) % period):
            comb = (np.arange(width + period) % period == 0).astype(dtype)
            return [*(comb[period - k :][:width] for k in range(period)), self._seed(period, dtype)]
        return [self._seed(k, dtype) for k in range(self.count)] if self.count <= KEPT_SEEDS else None

    def _seed(self, direction: int, dtype: np.dtype[Any]) -> np.ndarray:
        return (self.probe if direction == self.count - 1 else self.colours == direction).astype(dtype)

    @functools.cached_property
    def _weights(self) -> tuple[np.ndarray, ...]:
        """For each colour and each row, the probe's entry in the column that has that colour there."""
        weights = np.zeros((self.count - 1, self.length), np.float32)
        weights.ravel()[self.places] = self.probe[self.pattern.matrix.tocoo().coords[not self.transposed]]
        return tuple(weights)

    @functools.cached_property
    def _by_colour(self) -> tuple[np.ndarray, np.ndarray]:
        """The entries in the order of their colours, and where each colour starts among them."""
        order = np.argsort(self.places)
        return order, np.searchsorted(self.places[order], np.arange(self.count + 1) * self.length)

    def expand(self, blocks: Blocks, single: bool) -> tuple[Any, np.ndarray | None]:
        """The matrix, from the products with each direction, and a mask of the rows that the probe doubts, if any."""
        own, overall = _SLACK[single]
        for start, products in blocks:
            if len(products) == self.count > 1 and products.dtype.char in "fdFD":
                data, agrees = self._at_once(products, own)
                if agrees:
                    return self.pattern.filled(data), None
                continue
            if not start:
                data = np.empty(len(self.places), np.promote_types(products.dtype, np.float32))
            order, starts = self._by_colour
            entries = order[starts[start] : starts[start + len(products)]]
            data[entries] = products.ravel()[self.places[entries] - start * self.length]
        matrix = self.pattern.filled(data)
        probed, probe = matrix.T if self.transposed else matrix, self.probe.astype(float)
        with np.errstate(all="ignore"):
            sizes, errors = abs(probed) @ probe, np.abs(probed @ probe - products[-1])
        finite = np.isfinite(sizes)
        doubts = finite & ~(errors <= own * sizes + overall * sizes.max(initial=0, where=finite))
        return matrix, doubts if doubts.any() else None

    def _at_once(self, products: np.ndarray, slack: float) -> tuple[np.ndarray, bool]:
        """The entries from all products, and whether they clearly reproduce the probe."""
        data, band = tiles.picked(products.ravel(), *self._tiles), self._band
        others = [(0, band.rows.start), (band.rows.stop, self.length)] if band else [(0, self.length)]
        agrees = band is None or band.expand(products, slack, data)
        return data, agrees and all(colouring.reproduces(products, self._weights, slack, *rows) for rows in others)

    def confirmed(self, matrix: Any, doubts: np.ndarray, sweeps: Sweeps) -> np.ndarray | None:
        """The doubts that are more than rounding, if any.

        Where one column of a colour reaches a row, a power of two in its seed scales that product exactly. Any two
        columns get different powers in some round.
        """
        probed, columns = matrix.T if self.transposed else matrix, np.arange(len(self.colours))
        for shift in range(0, len(columns).bit_length(), 4):
            seeds = functools.partial(self._scaled_seeds, 2.0 ** (columns >> shift & 15))
            for start, products in sweeps(seeds):
                of_colours = seeds(start, min(start + len(products), self.count - 1), np.dtype(float))
                for seed, product in zip(of_colours, products, strict=False):
                    if (found := doubts & (probed @ seed != product)).any():
                        return found
        return None

    def _scaled_seeds(self, scales: np.ndarray, start: int, stop: int, dtype: np.dtype[Any]) -> list[np.ndarray]:
        return [seed * scales.astype(dtype) for seed in self.seeds(start, stop, dtype)]
