"""An aquifer's conductivity from heads at wells: over-relaxed Gauss-Seidel sweeps that update one grid in place."""

import numpy as np
from numba import njit


@njit
def harmonic_mean(a, b):
    return 2 * a * b / (a + b)


@njit
def relax(head, kx, ky, recharge, omega):
    for i in range(1, head.shape[0] - 1):
        for j in range(1, head.shape[1] - 1):
            north, south, west, east = ky[i - 1, j], ky[i, j], kx[i, j - 1], kx[i, j]
            inflow = north * head[i - 1, j] + south * head[i + 1, j] + west * head[i, j - 1] + east * head[i, j + 1]
            head[i, j] += omega * ((inflow + recharge[i, j]) / (north + south + west + east) - head[i, j])


@njit
def loss(log_k, guess, recharge, wells, measured, omega, prior, sweeps):
    k = np.exp(log_k)
    kx, ky = harmonic_mean(k[:, :-1], k[:, 1:]), harmonic_mean(k[:-1, :], k[1:, :])
    head = guess.copy()
    for _ in range(sweeps):
        relax(head, kx, ky, recharge, omega)
    misfit = 0.0
    for w in range(wells.shape[0]):
        misfit += (head[wells[w, 0], wells[w, 1]] - measured[w]) ** 2
    return misfit + prior * np.mean(log_k**2)


def inputs(rng, scale=1.0):
    n, count = 64, 40
    guess = np.tile(np.linspace(10, 0, n), (n, 1))
    wells = rng.integers(1, n - 1, (count, 2))
    measured = guess[wells[:, 0], wells[:, 1]] + rng.normal(0, 0.5, count)
    recharge = rng.uniform(0, 0.004, (n, n))
    return rng.normal(0, 0.7, (n, n)), guess, recharge, wells, measured, 1.7, 0.1, max(3, int(150 * scale))


@njit(fastmath=True, error_model="numpy")
def sweep(log_k, guess, recharge, wells, measured, omega, prior, heads):
    ny, nx = log_k.shape
    k = np.exp(log_k)
    kx, ky = harmonic_mean(k[:, :-1], k[:, 1:]), harmonic_mean(k[:-1, :], k[1:, :])
    step = np.zeros((ny, nx))
    step[1:-1, 1:-1] = omega / (ky[:-1, 1:-1] + ky[1:, 1:-1] + kx[1:-1, :-1] + kx[1:-1, 1:])
    westward, row = np.zeros((ny, nx)), np.empty(nx)
    westward[:, 1:] = step[:, 1:] * kx
    heads[0] = guess
    # Each row is a vectorisable pass followed by a first-order recurrence.
    for t in range(heads.shape[0] - 1):
        old, new = heads[t], heads[t + 1]
        for j in range(nx):
            new[0, j], new[ny - 1, j] = old[0, j], old[ny - 1, j]
        for i in range(1, ny - 1):
            for m in range(nx - 2):
                j = m + 1
                inflow = ky[i - 1, j] * new[i - 1, j] + ky[i, j] * old[i + 1, j] + kx[i, j] * old[i, j + 1]
                row[j] = (1 - omega) * old[i, j] + step[i, j] * (inflow + recharge[i, j])
            value = old[i, 0]
            new[i, 0], new[i, nx - 1] = value, old[i, nx - 1]
            for j in range(1, nx - 1):
                value = row[j] + westward[i, j] * value
                new[i, j] = value
    adjoint, misfit = np.zeros((ny, nx)), 0.0
    for w in range(wells.shape[0]):
        residual = heads[-1, wells[w, 0], wells[w, 1]] - measured[w]
        misfit += residual * residual
        adjoint[wells[w, 0], wells[w, 1]] += 2 * residual
    d_kx, d_ky, d_inflow = np.zeros_like(kx), np.zeros_like(ky), np.zeros(nx)
    for t in range(heads.shape[0] - 2, -1, -1):
        old, new = heads[t], heads[t + 1]
        for i in range(ny - 2, 0, -1):
            carry = 0.0
            for j in range(nx - 2, 0, -1):
                carry = adjoint[i, j] + westward[i, j + 1] * carry
                row[j] = carry
            for m in range(nx - 2):
                j = m + 1
                d_inflow[j] = step[i, j] * row[j]
            for m in range(nx - 2):
                j = m + 1
                adjoint[i, j] = (1 - omega) * row[j] + kx[i, m] * d_inflow[m]
                adjoint[i - 1, j] += ky[i - 1, j] * d_inflow[j]
                adjoint[i + 1, j] += ky[i, j] * d_inflow[j]
            for m in range(nx - 2):
                j = m + 1
                row[j] = old[i, j] + (new[i, j] - old[i, j]) / omega
                d_ky[i - 1, j] += d_inflow[j] * (new[i - 1, j] - row[j])
                d_ky[i, j] += d_inflow[j] * (old[i + 1, j] - row[j])
            row[0] = row[nx - 1] = 0.0
            for j in range(nx - 1):
                d_kx[i, j] += d_inflow[j] * (old[i, j + 1] - row[j]) + d_inflow[j + 1] * (new[i, j] - row[j + 1])
    d_kx, d_ky = 0.5 * d_kx * kx * kx, 0.5 * d_ky * ky * ky
    gradient = np.zeros((ny, nx))
    gradient[:, :-1] += d_kx
    gradient[:, 1:] += d_kx
    gradient[:-1] += d_ky
    gradient[1:] += d_ky
    return misfit + prior * np.mean(log_k**2), gradient / k + 2 * prior / log_k.size * log_k


workspace = {}


def by_hand(log_k, guess, recharge, wells, measured, omega, prior, sweeps):
    shape = (sweeps + 1, *log_k.shape)
    if shape not in workspace:
        workspace[shape] = np.empty(shape)
    return sweep(log_k, guess, recharge, wells, measured, omega, prior, workspace[shape])
