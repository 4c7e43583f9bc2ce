"""Heat-source inversion in 3-D from probes read at every step: linear, so the adjoint saves no fields."""

import numpy as np
from numba import njit, prange

ALPHA = 0.12


@njit(parallel=True)
def loss(source, power, probes, measured):
    nx, ny, nz = source.shape
    now, new = np.zeros_like(source), np.zeros_like(source)
    total = 0.0
    for t in range(power.size):
        for i in prange(1, nx - 1):
            for j in range(1, ny - 1):
                for k in range(1, nz - 1):
                    around = now[i - 1, j, k] + now[i + 1, j, k] + now[i, j - 1, k] + now[i, j + 1, k]
                    around += now[i, j, k - 1] + now[i, j, k + 1]
                    new[i, j, k] = now[i, j, k] + ALPHA * (around - 6 * now[i, j, k]) + power[t] * source[i, j, k]
        now, new = new, now
        for p in range(probes.shape[0]):
            total += (now[probes[p, 0], probes[p, 1], probes[p, 2]] - measured[t, p]) ** 2
    return total


def inputs(rng, scale=1.0):
    n, steps, count = 48, max(4, int(100 * scale)), 64
    probes = rng.integers(1, n - 1, (count, 3))
    return rng.uniform(size=(n, n, n)), rng.uniform(0, 0.1, steps), probes, rng.uniform(size=(steps, count))


@njit(parallel=True, fastmath=True, error_model="numpy")
def step(new, now, source, power):
    for i in prange(1, now.shape[0] - 1):
        for j in range(1, now.shape[1] - 1):
            a, b, c, d, row = now[i - 1, j], now[i + 1, j], now[i, j - 1], now[i, j + 1], now[i, j]
            out, s = new[i, j], source[i, j]
            for m in range(now.shape[2] - 2):
                k = m + 1
                around = a[k] + b[k] + c[k] + d[k] + row[m] + row[m + 2]
                out[k] = (1 - 6 * ALPHA) * row[k] + ALPHA * around + power * s[k]


@njit(parallel=True, fastmath=True, error_model="numpy")
def step_back(new, now, gradient, power):
    for i in prange(1, now.shape[0] - 1):
        for j in range(1, now.shape[1] - 1):
            a, b, c, d, row = now[i - 1, j], now[i + 1, j], now[i, j - 1], now[i, j + 1], now[i, j]
            out, g = new[i, j], gradient[i, j]
            for m in range(now.shape[2] - 2):
                k = m + 1
                g[k] += power * row[k]
                out[k] = (1 - 6 * ALPHA) * row[k] + ALPHA * (a[k] + b[k] + c[k] + d[k] + row[m] + row[m + 2])


@njit(fastmath=True, error_model="numpy")
def by_hand(source, power, probes, measured):
    now, new, residual = np.zeros_like(source), np.zeros_like(source), np.empty_like(measured)
    for t in range(power.size):
        step(new, now, source, power[t])
        now, new = new, now
        for p in range(probes.shape[0]):
            residual[t, p] = now[probes[p, 0], probes[p, 1], probes[p, 2]] - measured[t, p]
    now[:] = 0
    gradient = np.zeros_like(source)
    for t in range(power.size - 1, -1, -1):
        for p in range(probes.shape[0]):
            now[probes[p, 0], probes[p, 1], probes[p, 2]] += 2 * residual[t, p]
        step_back(new, now, gradient, power[t])
        now, new = new, now
    return np.sum(residual**2), gradient
