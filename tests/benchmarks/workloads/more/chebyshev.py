"""Weighted fit of a ratio of Chebyshev series: Clenshaw's recurrence, run backwards over shared coefficients."""

import numpy as np
from numba import njit


@njit
def clenshaw(coefficients, x):
    b1 = b2 = 0.0
    for k in range(coefficients.size - 1, 0, -1):
        b1, b2 = coefficients[k] + 2 * x * b1 - b2, b1
    return coefficients[0] + x * b1 - b2


@njit
def loss(coefficients, x, measured, sigma):
    chi2 = 0.0
    for i in range(x.size):
        model = clenshaw(coefficients[0], x[i]) / (1 + clenshaw(coefficients[1], x[i]) ** 2)
        chi2 += ((model - measured[i]) / sigma[i]) ** 2
    return chi2


def inputs(rng, scale=1.0):
    n, terms = max(8, int(100_000 * scale)), 24
    x = rng.uniform(-1, 1, n)
    measured = 1 / (1 + 25 * x * x) + rng.normal(0, 0.05, n)
    return rng.normal(size=(2, terms)) / np.arange(1, terms + 1), x, measured, rng.uniform(0.5, 1.5, n)


@njit(fastmath=True, error_model="numpy")
def by_hand(coefficients, x, measured, sigma):
    terms = coefficients.shape[1]
    gradient, basis = np.zeros_like(coefficients), np.empty(terms)
    chi2 = 0.0
    for i in range(x.size):
        now, before, twice, p, q = 1.0, x[i], 2 * x[i], 0.0, 0.0
        for k in range(terms):
            basis[k] = now
            p += coefficients[0, k] * now
            q += coefficients[1, k] * now
            now, before = twice * now - before, now
        inverse, precision = 1 / (1 + q * q), 1 / sigma[i]
        residual = (p * inverse - measured[i]) * precision
        chi2 += residual * residual
        d_p = 2 * residual * precision * inverse
        d_q = -2 * d_p * p * q * inverse
        for k in range(terms):
            gradient[0, k] += d_p * basis[k]
            gradient[1, k] += d_q * basis[k]
    return chi2, gradient
