"""The middle of a narrow band, where each row is the one before, moved by a column.

There the entries need no table. They are picked and probed in one pass, in vectors.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba import njit, uintp

from s2s.api.tiles import ROWS

_MOST_COLOURS = 4  # each entry is chosen from all of them


class Band(NamedTuple):
    rows: slice  # whole tiles
    entries: slice
    colours: np.ndarray  # these two start at the first column of the first row
    probe: np.ndarray
    offsets: tuple[np.uintp, ...]  # of a row's columns from its first

    def expand(self, products: np.ndarray, slack: float, data: np.ndarray) -> bool:
        """Fill in its part of `data`, and tell whether the entries clearly reproduce the probe."""
        return _expand(tuple(products[:, self.rows]), self.colours, self.probe, self.offsets, slack, data[self.entries])


def band_of(matrix: Any, colours: np.ndarray, probe: np.ndarray) -> Band | None:
    """The rows round the middle one of a CSR matrix that are like it, if they are most of all."""
    count, starts = matrix.shape[0], matrix.indptr
    if count < 4 * ROWS or colours.max(initial=0) >= _MOST_COLOURS or starts[count // 2] == starts[count // 2 + 1]:
        return None
    middle = count // 2
    offsets = matrix.indices[starts[middle] : starts[middle + 1]] - middle
    alike = np.diff(starts) == len(offsets)
    for k, offset in enumerate(offsets):
        alike &= matrix.indices.take(starts[:-1] + k, mode="clip") == np.arange(count) + offset
    others = np.flatnonzero(~alike)
    first, last = others.max(initial=-1, where=others < middle) + 1, others.min(initial=count, where=others > middle)
    first, last = -(-first // ROWS) * ROWS, last // ROWS * ROWS
    if 2 * (last - first) < count:
        return None
    column, entries = first + offsets[0], slice(starts[first], starts[last])
    own = colours[column:].astype(np.uint8), probe[column:], tuple((offsets - offsets[0]).astype(np.uintp))
    return Band(slice(int(first), int(last)), entries, *own)


@njit(nogil=True)
def _expand(products: Any, colours: Any, probe: Any, offsets: Any, slack: float, data: Any) -> bool:
    """The tuples make the inner loops unroll. The last product is the probe's."""
    doubts = 0
    for i in range(uintp(len(products[0]))):
        error, size = -products[-1][i], 0.0
        for k in range(len(offsets)):
            column = i + offsets[k]
            colour, value = colours[column], products[0][i]
            for other in range(1, len(products) - 1):
                candidate = products[other][i]
                value = candidate if colour == other else value
            data[uintp(len(offsets)) * i + uintp(k)] = value
            error += value * probe[column]
            size += abs(value * probe[column])
        doubts |= not abs(error) <= slack * size
    return not doubts
