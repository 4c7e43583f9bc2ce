"""Lotka-Volterra rates fitted to sparse observations: one long RK4 trajectory through helpers returning tuples."""

import numpy as np
from numba import njit


@njit
def rhs(x, y, rates):
    return x * (rates[0] - rates[1] * y), y * (rates[2] * x - rates[3])


@njit
def rk4(x, y, rates, dt):
    ax, ay = rhs(x, y, rates)
    bx, by = rhs(x + 0.5 * dt * ax, y + 0.5 * dt * ay, rates)
    cx, cy = rhs(x + 0.5 * dt * bx, y + 0.5 * dt * by, rates)
    dx, dy = rhs(x + dt * cx, y + dt * cy, rates)
    return x + dt / 6 * (ax + 2 * bx + 2 * cx + dx), y + dt / 6 * (ay + 2 * by + 2 * cy + dy)


@njit
def loss(params, observed, dt, every):
    x, y, rates = params[0], params[1], params[2:]
    total = 0.0
    for t in range(observed.shape[0] * every):
        x, y = rk4(x, y, rates, dt)
        if (t + 1) % every == 0:
            k = t // every
            total += (x - observed[k, 0]) ** 2 + (y - observed[k, 1]) ** 2
    return total


def inputs(rng, scale=1.0):
    params = np.array([2.0, 1.0, 1.1, 0.6, 0.4, 0.9]) * rng.uniform(0.95, 1.05, 6)
    return params, rng.uniform(1, 3, (max(2, int(4000 * scale)), 2)), 1e-3, 50


@njit(fastmath=True, error_model="numpy", inline="always")
def rhs_back(x, y, rates, u, v, sums):
    d_rates = sums[0] + u * x, sums[1] - u * x * y, sums[2] + v * x * y, sums[3] - v * y
    return u * (rates[0] - rates[1] * y) + v * rates[2] * y, v * (rates[2] * x - rates[3]) - u * rates[1] * x, d_rates


@njit(fastmath=True, error_model="numpy")
def by_hand(params, observed, dt, every):
    x, y, rates = params[0], params[1], (params[2], params[3], params[4], params[5])
    path = np.empty((observed.shape[0] * every + 1, 2))
    for t in range(path.shape[0] - 1):
        path[t, 0], path[t, 1] = x, y
        x, y = rk4(x, y, rates, dt)
    path[-1, 0], path[-1, 1] = x, y
    half, third, sixth = dt / 2, dt / 3, dt / 6
    total, u, v, sums = 0.0, 0.0, 0.0, (0.0, 0.0, 0.0, 0.0)
    for k in range(observed.shape[0] - 1, -1, -1):
        end = (k + 1) * every
        rx, ry = path[end, 0] - observed[k, 0], path[end, 1] - observed[k, 1]
        total += rx * rx + ry * ry
        u, v = u + 2 * rx, v + 2 * ry
        for t in range(end - 1, end - every - 1, -1):
            x, y = path[t, 0], path[t, 1]
            fx, fy = rhs(x, y, rates)
            x2, y2 = x + half * fx, y + half * fy
            fx, fy = rhs(x2, y2, rates)
            x3, y3 = x + half * fx, y + half * fy
            fx, fy = rhs(x3, y3, rates)
            u4, v4, sums = rhs_back(x + dt * fx, y + dt * fy, rates, sixth * u, sixth * v, sums)
            u3, v3, sums = rhs_back(x3, y3, rates, third * u + dt * u4, third * v + dt * v4, sums)
            u2, v2, sums = rhs_back(x2, y2, rates, third * u + half * u3, third * v + half * v3, sums)
            u1, v1, sums = rhs_back(x, y, rates, sixth * u + half * u2, sixth * v + half * v2, sums)
            u, v = u + u1 + u2 + u3 + u4, v + v1 + v2 + v3 + v4
    return total, np.array([u, v, sums[0], sums[1], sums[2], sums[3]])
