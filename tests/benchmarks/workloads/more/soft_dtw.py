"""Barycentre of time series under soft dynamic time warping: one dynamic-programming table for each series."""

import math

import numpy as np
from numba import get_num_threads, njit, prange


@njit
def softmin(a, b, c, gamma):
    low = min(a, b, c)
    total = math.exp((low - a) / gamma) + math.exp((low - b) / gamma) + math.exp((low - c) / gamma)
    return low - gamma * math.log(total)


@njit
def soft_dtw(x, y, gamma):
    n, m = x.shape[0], y.shape[0]
    table = np.full((n + 1, m + 1), np.inf)
    table[0, 0] = 0.0
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            cost = 0.0
            for d in range(x.shape[1]):
                cost += (x[i - 1, d] - y[j - 1, d]) ** 2
            table[i, j] = cost + softmin(table[i - 1, j], table[i, j - 1], table[i - 1, j - 1], gamma)
    return table[n, m]


@njit(parallel=True)
def loss(centre, series, lengths, gamma):
    distances = np.empty(series.shape[0])
    for s in prange(series.shape[0]):
        distances[s] = soft_dtw(centre, series[s, : lengths[s]], gamma) / lengths[s]
    return distances.mean()


def inputs(rng, scale=1.0):
    count, n, longest, dims = max(2, int(30 * scale)), 80, 100, 3
    centre = 0.2 * rng.normal(size=(n, dims)).cumsum(axis=0)
    series = 0.2 * rng.normal(size=(count, longest, dims)).cumsum(axis=1)
    return centre, series, rng.integers(60, longest + 1, count), 1.0


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(centre, series, lengths, gamma):
    chunks, n = get_num_threads(), centre.shape[0]
    count, longest, dims = series.shape
    partial = np.zeros((chunks, n, dims))
    far, inverse = 1e30, 1 / gamma
    total = 0.0
    for chunk in prange(chunks):
        shares, row, mine = np.empty((n, longest, 3)), np.empty(longest), np.zeros((n, dims))
        for s in range(chunk * count // chunks, (chunk + 1) * count // chunks):
            y, m = series[s], lengths[s]
            row[:] = far
            for i in range(n):
                left, corner = far, 0.0 if i == 0 else far
                for j in range(m):
                    cost = 0.0
                    for d in range(dims):
                        cost += (centre[i, d] - y[j, d]) ** 2
                    up = row[j]
                    low = min(up, left, corner)
                    a = math.exp((low - up) * inverse)
                    b = math.exp((low - left) * inverse)
                    c = math.exp((low - corner) * inverse)
                    norm = 1 / (a + b + c)
                    shares[i, j, 0], shares[i, j, 1], shares[i, j, 2] = a * norm, b * norm, c * norm
                    left, corner = cost + low - gamma * math.log(a + b + c), up
                    row[j] = left
            total += row[m - 1] / m
            row[:] = 0.0
            row[m - 1] = 1 / (m * count)
            for i in range(n - 1, -1, -1):
                from_right = diagonal = 0.0
                for j in range(m - 1, -1, -1):
                    e = row[j] + from_right
                    row[j] = e * shares[i, j, 0] + diagonal
                    from_right, diagonal = e * shares[i, j, 1], e * shares[i, j, 2]
                    for d in range(dims):
                        mine[i, d] += 2 * e * (centre[i, d] - y[j, d])
        partial[chunk] = mine
    return total / count, partial.sum(axis=0)
