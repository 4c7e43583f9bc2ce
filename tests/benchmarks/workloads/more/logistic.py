"""Penalised logistic regression on wide data: few samples, and every thread reads one long weight vector."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

SMOOTHING = 1e-4


@njit(fastmath=True)
def softplus(z):
    if z > 0:
        return z + math.log1p(math.exp(-z))
    return math.log1p(math.exp(z))


@njit(parallel=True, fastmath=True)
def loss(theta, features, labels, lasso, ridge):
    intercept, weights = theta[0], theta[1:]
    total = 0.0
    for i in prange(features.shape[0]):
        z = intercept
        for j in range(features.shape[1]):
            z += features[i, j] * weights[j]
        total += softplus(z) - labels[i] * z
    penalty = lasso * np.sum(np.sqrt(weights**2 + SMOOTHING)) + 0.5 * ridge * np.sum(weights**2)
    return total / features.shape[0] + penalty


def inputs(rng, scale=1.0):
    samples, genes = max(4, int(500 * scale)), 20_000
    theta = rng.normal(size=genes + 1) / math.sqrt(genes)
    return theta, rng.normal(size=(samples, genes)), rng.integers(0, 2, samples), 1e-3, 1e-2


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(theta, features, labels, lasso, ridge):
    chunks = get_num_threads()
    samples, genes = features.shape
    weights = theta[1:]
    partial = np.empty((chunks, genes))
    total = d_intercept = 0.0
    for c in prange(chunks):
        mine = partial[c]
        mine[:] = 0.0
        for i in range(c * samples // chunks, (c + 1) * samples // chunks):
            row, z = features[i], theta[0]
            for j in range(genes):
                z += row[j] * weights[j]
            total += softplus(z) - labels[i] * z
            error = (0.5 + 0.5 * math.tanh(0.5 * z) - labels[i]) / samples
            d_intercept += error
            for j in range(genes):
                mine[j] += error * row[j]
    gradient = np.empty(genes + 1)
    gradient[0] = d_intercept
    penalty = 0.0
    for j in range(genes):
        w = weights[j]
        root = math.sqrt(w * w + SMOOTHING)
        penalty += lasso * root + 0.5 * ridge * w * w
        gradient[j + 1] = lasso * w / root + ridge * w
    for c in range(chunks):
        for j in range(genes):
            gradient[j + 1] += partial[c, j]
    return total / samples + penalty, gradient
