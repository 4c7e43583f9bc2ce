"""Burgers' equation by finite volumes, updated in place: a minmod limiter and an upwind flux, all branches."""

import numpy as np
from numba import njit

CFL = 0.3


@njit
def minmod(a, b):
    if a * b <= 0:
        return 0.0
    return a if abs(a) < abs(b) else b


@njit
def godunov(left, right):
    if left > 0 and left + right > 0:
        return 0.5 * left * left
    if right < 0:
        return 0.5 * right * right
    return 0.0


@njit
def loss(start, target, steps):
    n = start.size
    u, slope, flux = start.copy(), np.zeros(n), np.zeros(n)
    for _ in range(steps):
        for i in range(1, n - 1):
            slope[i] = minmod(u[i] - u[i - 1], u[i + 1] - u[i])
        for i in range(1, n - 2):
            flux[i] = godunov(u[i] + 0.5 * slope[i], u[i + 1] - 0.5 * slope[i + 1])
        for i in range(2, n - 2):
            u[i] -= CFL * (flux[i] - flux[i - 1])
    return np.sum((u - target) ** 2) / n


def inputs(rng, scale=1.0):
    x = np.linspace(0, 2 * np.pi, 4000)
    start = 0.1 + sum(np.sin(k * x + rng.uniform(0, 6)) / k for k in (2, 5, 11))
    return start + 0.01 * rng.normal(size=x.size), 0.5 * np.sin(2 * x), max(3, int(500 * scale))


@njit(fastmath=True, error_model="numpy")
def limit(slope, u):
    for i in range(u.size - 2):
        slope[i + 1] = minmod(u[i + 1] - u[i], u[i + 2] - u[i + 1])


@njit(fastmath=True, error_model="numpy")
def sweep(start, target, history):
    steps, n = history.shape[0] - 1, start.size
    slope, flux = np.zeros(n), np.zeros(n)
    history[0] = start
    for t in range(steps):
        u, new = history[t], history[t + 1]
        limit(slope, u)
        for i in range(n - 3):
            flux[i + 1] = godunov(u[i + 1] + 0.5 * slope[i + 1], u[i + 2] - 0.5 * slope[i + 2])
        new[0], new[1], new[n - 2], new[n - 1] = u[0], u[1], u[n - 2], u[n - 1]
        for i in range(n - 4):
            new[i + 2] = u[i + 2] - CFL * (flux[i + 2] - flux[i + 1])
    residual = history[steps] - target
    d_u = 2 / n * residual
    d_flux, d_left, d_right, d_behind, d_ahead = flux, np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n)
    for t in range(steps - 1, -1, -1):
        u = history[t]
        limit(slope, u)
        for i in range(n - 5):
            d_flux[i + 2] = CFL * (d_u[i + 3] - d_u[i + 2])
        d_flux[1], d_flux[n - 3] = CFL * d_u[2], -CFL * d_u[n - 3]
        for i in range(n - 3):
            left, right, w = u[i + 1] + 0.5 * slope[i + 1], u[i + 2] - 0.5 * slope[i + 2], d_flux[i + 1]
            from_left = (left > 0) & (left + right > 0)
            d_left[i + 1] = w * left if from_left else 0.0
            d_right[i + 2] = 0.0 if from_left else w * min(right, 0.0)
        for i in range(n - 2):
            a, b = u[i + 1] - u[i], u[i + 2] - u[i + 1]
            w = 0.5 * (d_left[i + 1] - d_right[i + 1]) * (a * b > 0)
            d_behind[i + 1] = w if abs(a) < abs(b) else 0.0
            d_ahead[i + 1] = 0.0 if abs(a) < abs(b) else w
        for i in range(n - 2):
            k = i + 1
            d_u[k] += d_left[k] + d_right[k] + d_behind[k] - d_behind[i + 2] + d_ahead[i] - d_ahead[k]
        d_u[0] -= d_behind[1]
        d_u[n - 1] += d_ahead[n - 2]
    return np.sum(residual**2) / n, d_u


workspace = {}


def by_hand(start, target, steps):
    shape = (steps + 1, start.size)
    if shape not in workspace:
        workspace[shape] = np.empty(shape)
    return sweep(start, target, workspace[shape])
