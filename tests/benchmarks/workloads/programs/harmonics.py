"""Spherical-harmonics encoding in float32, then a weighted sum of squares: bound by memory."""

import numpy as np
from numba import njit, prange

C0, C1, C2, C3, C4 = np.float32([0.2820948, 0.4886025, 1.0925484, 0.3153916, 0.5462742])
ONE, TWO, THREE = np.float32([1, 2, 3])
STEP, TOLERANCE = 1e-2, 5e-3


@njit(parallel=True)
def encode(out, directions):
    for i in prange(directions.shape[1]):
        x, y, z = directions[0, i], directions[1, i], directions[2, i]
        out[0, i] = C0
        out[1, i] = -C1 * y
        out[2, i] = C1 * z
        out[3, i] = -C1 * x
        out[4, i] = C2 * x * y
        out[5, i] = -C2 * y * z
        out[6, i] = C3 * (THREE * z * z - ONE)
        out[7, i] = -C2 * x * z
        out[8, i] = C4 * (x * x - y * y)


@njit(parallel=True)
def loss(directions, weights, out):
    encode(out, directions)
    total = 0.0
    for i in prange(out.shape[1]):
        for k in range(9):
            total += weights[k] * out[k, i] * out[k, i]
    return total


def inputs(rng, scale=1.0):
    n = int(1_000_000 * scale)
    return (
        rng.normal(size=(3, n)).astype(np.float32),
        rng.uniform(size=9).astype(np.float32),
        np.zeros((9, n), np.float32),
    )


@njit(parallel=True, fastmath=True)
def pull_back(gradient, directions, weights, out):
    w = TWO * weights
    total = 0.0
    for i in prange(out.shape[1]):
        x, y, z = directions[0, i], directions[1, i], directions[2, i]
        for k in range(9):
            total += weights[k] * out[k, i] * out[k, i]
        d1, d2, d3, d4 = w[1] * out[1, i], w[2] * out[2, i], w[3] * out[3, i], w[4] * out[4, i]
        d5, d6, d7, d8 = w[5] * out[5, i], w[6] * out[6, i], w[7] * out[7, i], w[8] * out[8, i]
        gradient[0, i] = -C1 * d3 + C2 * (y * d4 - z * d7) + TWO * C4 * x * d8
        gradient[1, i] = -C1 * d1 + C2 * (x * d4 - z * d5) - TWO * C4 * y * d8
        gradient[2, i] = C1 * d2 - C2 * (y * d5 + x * d7) + TWO * THREE * C3 * z * d6
    return total


def by_hand(directions, weights, out):
    encode(out, directions)
    gradient = np.empty_like(directions)
    return pull_back(gradient, directions, weights, out), gradient
