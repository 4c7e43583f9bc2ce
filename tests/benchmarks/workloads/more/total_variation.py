"""Robust total-variation inpainting as whole-array NumPy: shifted slices, a mask and several temporaries."""

import math

import numpy as np
from numba import njit

EPSILON = 1e-3


@njit
def loss(image, noisy, known, weight):
    down = image[1:, :-1] - image[:-1, :-1]
    across = image[:-1, 1:] - image[:-1, :-1]
    variation = np.sqrt(down**2 + across**2 + EPSILON).sum()
    residual = np.where(known, image - noisy, 0.0)
    return np.sum(residual**2 / (1 + residual**2)) + weight * variation


def inputs(rng, scale=1.0):
    n = max(8, int(800 * scale**0.5))
    y, x = np.mgrid[:n, :n]
    clean = (x // 40 + y // 30) % 3 / 2
    return clean + rng.normal(0, 0.1, (n, n)), clean + rng.normal(0, 0.3, (n, n)), rng.uniform(size=(n, n)) < 0.7, 0.2


@njit(fastmath=True, error_model="numpy")
def pull_back(gradient, image, noisy, known, weight):
    n, m = image.shape
    d_down, d_across = np.zeros(m), np.zeros(m + 1)
    misfit = variation = 0.0
    for i in range(n):
        row, g = image[i], gradient[i]
        for j in range(m):
            residual = (row[j] - noisy[i, j]) * known[i, j]
            inverse = 1 / (1 + residual * residual)
            misfit += residual * residual * inverse
            g[j] = 2 * residual * inverse * inverse + d_down[j]
        if i == n - 1:
            break
        below = image[i + 1]
        for j in range(m - 1):
            down, across = below[j] - row[j], row[j + 1] - row[j]
            length = math.sqrt(down * down + across * across + EPSILON)
            variation += length
            w = weight / length
            d_down[j], d_across[j + 1] = w * down, w * across
        for j in range(m):
            g[j] += d_across[j] - d_across[j + 1] - d_down[j]
    return misfit + weight * variation


def by_hand(image, noisy, known, weight):
    gradient = np.empty_like(image)
    return pull_back(gradient, image, noisy, known, weight), gradient
