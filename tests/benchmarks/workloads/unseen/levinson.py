"""Log prediction error of a batch of Levinson-Durbin recursions: serial updates that overwrite a filter in place."""

import math

import numpy as np
from numba import njit


@njit
def levinson(a, r):
    a[0], error = 1.0, r[0]
    for m in range(1, r.size):
        acc = r[m]
        for j in range(1, m):
            acc += a[j] * r[m - j]
        k = -acc / error
        for j in range(1, m // 2 + 1):
            a[j], a[m - j] = a[j] + k * a[m - j], a[m - j] + k * a[j]
        a[m] = k
        error *= 1 - k * k
    return error


@njit
def loss(correlations):
    total = 0.0
    for b in range(correlations.shape[0]):
        a = np.zeros(correlations.shape[1])
        total += math.log(levinson(a, correlations[b]))
    return total


def inputs(rng, scale=1.0):
    frames = rng.normal(size=(max(2, int(6000 * scale)), 161))
    frames = frames[:, 1:] + 0.5 * frames[:, :-1]
    return (np.column_stack([np.sum(frames[:, lag:] * frames[:, : 160 - lag], axis=1) / 160 for lag in range(33)]),)


@njit(fastmath=True, error_model="numpy")
def sweep(gradient, correlations):
    n = correlations.shape[1]
    a = np.empty(n)
    total = 0.0
    for b in range(correlations.shape[0]):
        error = levinson(a, correlations[b])
        total += math.log(error)
        # The error is a'Ra at its minimum over a, so only R's own change counts.
        w = 2 / error
        for lag in range(n):
            shifted, acc = a[lag:], 0.0
            for j in range(n - lag):
                acc += a[j] * shifted[j]
            gradient[b, lag] = w * acc
        gradient[b, 0] *= 0.5
    return total


def by_hand(correlations):
    gradient = np.empty_like(correlations)
    return sweep(gradient, correlations), gradient
