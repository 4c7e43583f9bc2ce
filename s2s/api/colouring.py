"""The loops over a sparse pattern, which is given in compressed rows: `starts` and `columns`."""

from __future__ import annotations

import numpy as np
from numba import njit, uintp

Array = np.ndarray


@njit
def colour(starts: Array, columns: Array, column_starts: Array, rows: Array) -> Array:
    """Give each column in turn the lowest colour that no column in one of its rows has."""
    count = len(column_starts) - 1
    colours, barred_for = np.empty(count, np.intp), np.zeros(count + 1, np.intp)
    for j in range(count):
        for i in rows[column_starts[j] : column_starts[j + 1]]:
            for other in columns[starts[i] : starts[i + 1]]:
                if other >= j:
                    break
                barred_for[colours[other]] = j + 1
        lowest = 0
        while barred_for[lowest] == j + 1:
            lowest += 1
        colours[j] = lowest
    return colours


@njit
def expand(starts: Array, columns: Array, colours: Array, first: int, products: Array, data: Array) -> None:
    """Fill in the entries whose colours have these products, counting from `first`."""
    for i in range(len(starts) - 1):
        for entry in range(starts[i], starts[i + 1]):
            k = np.intp(colours[columns[entry]]) - first
            if 0 <= k < len(products):
                data[entry] = products[k, i]


@njit
def expand_and_probe(
    starts: Array, columns: Array, colours: Array, products: Array, probe: Array, slack: float, data: Array
) -> bool:
    """Fill in every entry, and tell whether each row clearly reproduces the last product, which is the probe's."""
    agrees, probed = True, products[-1]
    for i in range(len(starts) - 1):
        error, size = -probed[i], 0.0
        for entry in range(uintp(starts[i]), uintp(starts[i + 1])):
            column = uintp(columns[entry])
            data[entry] = value = products[colours[column], i]
            error += value * probe[column]
            size += abs(value)
        agrees &= abs(error) <= 0.5 * slack * size
    return agrees
