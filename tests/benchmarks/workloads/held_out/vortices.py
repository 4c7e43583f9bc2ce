"""Vortex blobs fitted to measured velocities: every probe sums over every vortex, then squares its misfit."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

CORE2 = 0.05**2


@njit(parallel=True, fastmath=True)
def induced_velocity(vortices, probes):
    velocity = np.zeros_like(probes)
    for p in prange(probes.shape[0]):
        for v in range(vortices.shape[0]):
            x, y, circulation = vortices[v]
            dx, dy = probes[p, 0] - x, probes[p, 1] - y
            swirl = circulation / (2 * math.pi * (dx * dx + dy * dy + CORE2))
            velocity[p, 0] -= swirl * dy
            velocity[p, 1] += swirl * dx
    return velocity


@njit
def loss(vortices, probes, measured):
    return np.mean((induced_velocity(vortices, probes) - measured) ** 2)


def inputs(rng, scale=1.0):
    n, m = int(2000 * scale**0.5), int(4000 * scale**0.5)
    vortices = np.column_stack([rng.uniform(-1, 1, (n, 2)), rng.normal(0, 0.1, n)])
    return vortices, rng.uniform(-1, 1, (m, 2)), rng.normal(size=(m, 2))


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(vortices, probes, measured):
    chunks, n, m = get_num_threads(), vortices.shape[0], probes.shape[0]
    x, y, strength = vortices[:, 0].copy(), vortices[:, 1].copy(), vortices[:, 2] / (2 * math.pi)
    partial = np.zeros((chunks, 3, n))
    total = 0.0
    for c in prange(chunks):
        inverse, d_x, d_y, d_strength = np.empty(n), partial[c, 0], partial[c, 1], partial[c, 2]
        for p in range(c * m // chunks, (c + 1) * m // chunks):
            px, py, miss_x, miss_y = probes[p, 0], probes[p, 1], -measured[p, 0], -measured[p, 1]
            for v in range(n):
                dx, dy = px - x[v], py - y[v]
                inverse[v] = 1 / (dx * dx + dy * dy + CORE2)
                miss_x -= strength[v] * inverse[v] * dy
                miss_y += strength[v] * inverse[v] * dx
            total += miss_x * miss_x + miss_y * miss_y
            for v in range(n):
                dx, dy = px - x[v], py - y[v]
                turn, swirl = (miss_y * dx - miss_x * dy) * inverse[v], strength[v] * inverse[v]
                d_x[v] += swirl * (2 * turn * dx - miss_y)
                d_y[v] += swirl * (2 * turn * dy + miss_x)
                d_strength[v] += turn
    gradient = partial.sum(axis=0) / m
    gradient[2] /= 2 * math.pi
    return total / (2 * m), gradient.T.copy()
