"""Marginal likelihood of a Gaussian process over independent data sets: a Matern kernel factorised in place."""

import math

import numpy as np
from numba import njit


@njit
def covariance(x, lengths, signal, noise):
    n = x.shape[0]
    k = np.empty((n, n))
    for i in range(n):
        for j in range(i):
            r2 = 0.0
            for d in range(x.shape[1]):
                r2 += ((x[i, d] - x[j, d]) / lengths[d]) ** 2
            r = math.sqrt(5 * r2)
            k[i, j] = k[j, i] = signal * (1 + r + r * r / 3) * math.exp(-r)
        k[i, i] = signal + noise
    return k


@njit
def cholesky(a):
    for i in range(a.shape[0]):
        for j in range(i + 1):
            s = a[i, j]
            for k in range(j):
                s -= a[i, k] * a[j, k]
            if i == j:
                a[i, i] = math.sqrt(s)
            else:
                a[i, j] = s / a[j, j]


@njit
def solve_lower(lower, b):
    z = b.copy()
    for i in range(z.size):
        for k in range(i):
            z[i] -= lower[i, k] * z[k]
        z[i] /= lower[i, i]
    return z


@njit
def loss(log_params, x, y):
    params = np.exp(log_params)
    total = 0.5 * y.size * math.log(2 * math.pi)
    for b in range(x.shape[0]):
        k = covariance(x[b], params[2:], params[0], params[1])
        cholesky(k)
        z = solve_lower(k, y[b])
        total += 0.5 * np.sum(z * z) + np.sum(np.log(np.diag(k)))
    return total


def inputs(rng, scale=1.0):
    sets, n, dims = max(1, round(10 * scale)), 128, 4
    x = rng.uniform(-2, 2, (sets, n, dims))
    y = np.sin(x).sum(axis=2) + 0.2 * rng.normal(size=(sets, n))
    return np.log(np.concatenate([[1.5, 0.05], rng.uniform(0.8, 2.0, dims)])), x, y


@njit(fastmath=True, error_model="numpy")
def dot(a, b):
    total = 0.0
    for k in range(a.size):
        total += a[k] * b[k]
    return total


@njit(fastmath=True, error_model="numpy")
def by_hand(log_params, x, y):
    sets, n, dims = x.shape
    params = np.exp(log_params)
    signal, noise = params[0], params[1]
    kernel, slope, lower, upper = np.empty((n, n)), np.empty((n, n)), np.empty((n, n)), np.empty((n, n))
    z, alpha, pivot, gradient = np.empty(n), np.empty(n), np.empty(n), np.zeros(dims + 2)
    total = 0.5 * y.size * math.log(2 * math.pi)
    for b in range(sets):
        u = x[b] / params[2:]
        for i in range(n):
            for j in range(i):
                r2 = 0.0
                for d in range(dims):
                    r2 += (u[i, d] - u[j, d]) ** 2
                r = math.sqrt(5 * r2)
                decay = signal * math.exp(-r)
                kernel[i, j], slope[i, j] = (1 + r + r * r / 3) * decay, 5 / 3 * (1 + r) * decay
            for j in range(i):
                lower[i, j] = (kernel[i, j] - dot(lower[i, :j], lower[j, :j])) * pivot[j]
            pivot[i] = 1 / math.sqrt(signal + noise - dot(lower[i, :i], lower[i, :i]))
            z[i] = (y[b, i] - dot(lower[i, :i], z[:i])) * pivot[i]
            total += 0.5 * z[i] * z[i] - math.log(pivot[i])
        # upper is the transposed inverse of lower; the kernel's adjoint is (inverse(K) - alpha alpha') / 2.
        for i in range(n):
            upper[i, i] = pivot[i]
            for j in range(i):
                upper[j, i] = -dot(lower[i, j:i], upper[j, j:i]) * pivot[i]
        for i in range(n):
            row = upper[i, i:]
            alpha[i] = dot(row, z[i:])
            w = 0.5 * (dot(row, row) - alpha[i] * alpha[i])
            gradient[0] += w * signal
            gradient[1] += w * noise
            for j in range(i):
                w = dot(row, upper[j, i:]) - alpha[i] * alpha[j]
                gradient[0] += w * kernel[i, j]
                w *= slope[i, j]
                for d in range(dims):
                    gradient[d + 2] += w * (u[i, d] - u[j, d]) ** 2
    return total, gradient
