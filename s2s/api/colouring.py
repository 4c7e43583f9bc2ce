"""The loops over a sparse pattern, which is given in compressed rows: `starts` and `columns`.

`products` has a row for each colour, and `places` gives for each entry its flat position there.
"""

from __future__ import annotations

import numpy as np
from numba import njit

from s2s.runtime import scratch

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


@njit(nogil=True)
def picked(products: Array, places: Array) -> Array:
    """`products[places]`. Its memory is the pool's, since fresh pages would cost several times the whole Jacobian."""
    data = scratch(len(places), products.dtype)
    for entry in range(len(places)):
        data[entry] = products[places[entry]]
    return data


@njit(nogil=True)
def copied(array: Array) -> Array:
    """Likewise in the pool's memory."""
    copy = scratch(len(array), array.dtype)
    for k in range(len(array)):
        copy[k] = array[k]
    return copy


@njit(nogil=True)
def reproduces(products: Array, weights: tuple[Array, ...], slack: float) -> bool:
    """Whether the last product is clearly the weighted sum of the others. The tuple makes the inner loop unroll."""
    doubts = 0
    for i in range(products.shape[1]):
        error, size = -products[len(weights), i], 0.0
        for k in range(len(weights)):
            term = products[k, i] * weights[k][i]
            error += term
            size += abs(term)
        doubts |= not abs(error) <= slack * size
    return not doubts
