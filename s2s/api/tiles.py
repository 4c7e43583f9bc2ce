"""A long table of indices in tiles. Tiles that differ by a constant are stored once, so that a band's stay in cache.

What is made from a table lies in the pool's memory, since fresh pages can cost several times the whole Jacobian.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from numba import njit, uintp

from s2s.runtime import scratch

ROWS = 840  # of a pattern, for one tile: a multiple of most periods


class Tiles(NamedTuple):
    stored: np.ndarray
    layout: np.ndarray  # for each tile: its start and its stop, its start in `stored`, and a constant to add


def tiled(table: np.ndarray, starts: np.ndarray, without: slice = slice(0, 0)) -> Tiles:
    """The first of `starts` is 0. What is made from the tiles is left unset in the part `without`."""
    known, layout, size = dict[bytes, int](), [], 0
    for start, stop in itertools.pairwise([*starts.tolist(), len(table)]):
        if stop > start and not without.start <= start < without.stop:
            least = table[start:stop].min()
            if (key := (table[start:stop] - least).tobytes()) not in known:
                known[key], size = size, size + stop - start
            layout.append((start, stop, known[key], int(least)))
    layout.append((len(table), len(table), 0, 0))
    return Tiles(np.frombuffer(b"".join(known), table.dtype).copy(), np.array(layout, np.uintp))


@njit(nogil=True)
def unpacked(stored: np.ndarray, layout: np.ndarray) -> np.ndarray:
    """A new copy of the table."""
    table = scratch(layout[-1, 1], stored.dtype)
    for k in range(len(layout)):
        start, stop, first, least = layout[k, 0], layout[k, 1], layout[k, 2], layout[k, 3]
        for j in range(stop - start):
            table[start + j] = least + uintp(stored[first + j])
    return table


@njit(nogil=True)
def picked(source: np.ndarray, stored: np.ndarray, layout: np.ndarray) -> np.ndarray:
    """`source[table]`."""
    found = scratch(layout[-1, 1], source.dtype)
    for k in range(len(layout)):
        start, stop, first, least = layout[k, 0], layout[k, 1], layout[k, 2], layout[k, 3]
        for j in range(stop - start):
            found[start + j] = source[least + stored[first + j]]
    return found
