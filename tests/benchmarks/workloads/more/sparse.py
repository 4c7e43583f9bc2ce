"""Huber regression with a CSR matrix: rows of uneven length gather in parallel, so the adjoint scatters."""

import numpy as np
from numba import get_num_threads, njit, prange

DELTA, RIDGE = 1.5, 0.01


@njit(parallel=True)
def matvec(indptr, indices, data, x):
    y = np.zeros(indptr.size - 1)
    for row in prange(y.size):
        for p in range(indptr[row], indptr[row + 1]):
            y[row] += data[p] * x[indices[p]]
    return y


@njit(parallel=True)
def loss(x, indptr, indices, data, measured):
    predicted = matvec(indptr, indices, data, x)
    total = 0.0
    for row in prange(measured.size):
        r = abs(predicted[row] - measured[row])
        if r < DELTA:
            total += 0.5 * r * r
        else:
            total += DELTA * (r - 0.5 * DELTA)
    return total + RIDGE * np.sum(x * x)


def inputs(rng, scale=1.0):
    rows = max(40, int(200_000 * scale))
    columns, counts = rows // 2, rng.integers(4, 28, rows)
    indptr = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    indices = (np.repeat(np.arange(rows) // 2, counts) + rng.integers(-2000, 2000, indptr[-1])) % columns
    data = rng.normal(0, 0.3, indices.size)
    return rng.normal(size=columns), indptr, indices.astype(np.int32), data, rng.normal(size=rows)


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(x, indptr, indices, data, measured):
    chunks = get_num_threads()
    partial, gradient = np.zeros((chunks, x.size)), np.empty_like(x)
    total = 0.0
    for c in prange(chunks):
        mine = partial[c]
        for row in range(c * measured.size // chunks, (c + 1) * measured.size // chunks):
            r = -measured[row]
            for p in range(indptr[row], indptr[row + 1]):
                r += data[p] * x[indices[p]]
            w = min(max(r, -DELTA), DELTA)
            total += w * (r - 0.5 * w)
            for p in range(indptr[row], indptr[row + 1]):
                mine[indices[p]] += w * data[p]
    penalty = 0.0
    for j in prange(x.size):
        g = 2 * RIDGE * x[j]
        for c in range(chunks):
            g += partial[c, j]
        gradient[j] = g
        penalty += x[j] * x[j]
    return total + RIDGE * penalty, gradient
