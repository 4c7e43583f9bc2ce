"""The compiled loops that colour a pattern, given in compressed rows and columns, and that check its probe."""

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


@njit(nogil=True)
def reproduces(products: Array, weights: tuple[Array, ...], slack: float, start: int, stop: int) -> bool:
    """Whether the last product is clearly the weighted sum of the others. The tuple makes the inner loop unroll."""
    doubts = 0
    for i in range(uintp(start), uintp(stop)):
        error, size = -products[len(weights), i], 0.0
        for k in range(len(weights)):
            term = products[k, i] * weights[k][i]
            error += term
            size += abs(term)
        doubts |= not abs(error) <= slack * size
    return not doubts
