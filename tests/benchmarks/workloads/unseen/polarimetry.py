"""Stokes parameters of two antenna voltages in float32, then a weighted misfit: bound by memory."""

import numpy as np
from numba import njit, prange

TWO = np.float32(2)
STEP, TOLERANCE = 1e-2, 5e-3


@njit(parallel=True)
def detect(stokes, voltages):
    for i in prange(voltages.shape[0]):
        xr, xi, yr, yi = voltages[i, 0], voltages[i, 1], voltages[i, 2], voltages[i, 3]
        xx, yy = xr * xr + xi * xi, yr * yr + yi * yi
        stokes[i, 0] = xx + yy
        stokes[i, 1] = xx - yy
        stokes[i, 2] = TWO * (xr * yr + xi * yi)
        stokes[i, 3] = TWO * (xr * yi - xi * yr)


@njit(parallel=True)
def loss(voltages, observed, weights, stokes):
    detect(stokes, voltages)
    total = 0.0
    for i in prange(stokes.shape[0]):
        for k in range(4):
            miss = stokes[i, k] - observed[i, k]
            total += weights[i] * miss * miss
    return total


def inputs(rng, scale=1.0):
    n = max(4, int(1_000_000 * scale))
    voltages, observed = rng.normal(size=(n, 4)).astype(np.float32), rng.normal(size=(n, 4)).astype(np.float32)
    return voltages, observed, rng.uniform(size=n).astype(np.float32), np.zeros((n, 4), np.float32)


@njit(parallel=True, fastmath=True)
def pull_back(gradient, voltages, observed, weights, stokes):
    total = 0.0
    for i in prange(stokes.shape[0]):
        xr, xi, yr, yi = voltages[i, 0], voltages[i, 1], voltages[i, 2], voltages[i, 3]
        s, q = stokes[i, 0] - observed[i, 0], stokes[i, 1] - observed[i, 1]
        u, v = stokes[i, 2] - observed[i, 2], stokes[i, 3] - observed[i, 3]
        total += weights[i] * (s * s + q * q + u * u + v * v)
        w = TWO * TWO * weights[i]
        gradient[i, 0] = w * ((s + q) * xr + u * yr + v * yi)
        gradient[i, 1] = w * ((s + q) * xi + u * yi - v * yr)
        gradient[i, 2] = w * ((s - q) * yr + u * xr - v * xi)
        gradient[i, 3] = w * ((s - q) * yi + u * xi + v * xr)
    return total


def by_hand(voltages, observed, weights, stokes):
    detect(stokes, voltages)
    gradient = np.empty_like(voltages)
    return pull_back(gradient, voltages, observed, weights, stokes), gradient
