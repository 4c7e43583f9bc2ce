"""Sammon stress of a planar embedding: each thread reads its own point, all the others and a row of distances."""

import math

import numpy as np
from numba import njit, prange


@njit(parallel=True, fastmath=True)
def loss(points, distance):
    n = points.shape[0]
    stress = 0.0
    for i in prange(n):
        row = 0.0
        for j in range(n):
            if j != i:
                dx = points[i, 0] - points[j, 0]
                dy = points[i, 1] - points[j, 1]
                row += (math.sqrt(dx * dx + dy * dy) - distance[i, j]) ** 2 / distance[i, j]
        stress += 0.5 * row
    return stress


def inputs(rng, scale=1.0):
    n = max(4, int(2000 * scale**0.5))
    features = rng.normal(size=(5, n))
    return rng.normal(size=(n, 2)), np.sqrt(sum((f[:, None] - f) ** 2 for f in features))


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(points, distance):
    n = points.shape[0]
    x, y = points[:, 0].copy(), points[:, 1].copy()
    gradient = np.empty_like(points)
    stress = 0.0
    for i in prange(n):
        row = gx = gy = 0.0
        for j in range(n):
            if j != i:
                dx, dy = x[i] - x[j], y[i] - y[j]
                r = math.sqrt(dx * dx + dy * dy)
                gap = r - distance[i, j]
                w = gap / (r * distance[i, j])
                row += w * gap * r
                gx, gy = gx + w * dx, gy + w * dy
        stress += 0.5 * row
        gradient[i, 0], gradient[i, 1] = 2 * gx, 2 * gy
    return stress, gradient
