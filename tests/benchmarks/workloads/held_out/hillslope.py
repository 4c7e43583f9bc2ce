"""Soil creep on a rising landscape: a nonlinear stencil in time, with fluxes on cell faces and an update in place."""

import numpy as np
from numba import njit, prange

DT, UPLIFT, STEEP = 0.1, 0.01, 0.5


@njit
def creep(drop, left, right):
    return 0.5 * (left + right) * drop * (1 + STEEP * drop * drop)


@njit(parallel=True)
def advance(height, mobility, south, east):
    rows, columns = height.shape
    for i in prange(rows - 1):
        for j in range(columns - 1):
            south[i, j] = creep(height[i, j] - height[i + 1, j], mobility[i, j], mobility[i + 1, j])
            east[i, j] = creep(height[i, j] - height[i, j + 1], mobility[i, j], mobility[i, j + 1])
    for i in prange(1, rows - 1):
        for j in range(1, columns - 1):
            height[i, j] += DT * (UPLIFT + south[i - 1, j] - south[i, j] + east[i, j - 1] - east[i, j])


@njit
def loss(mobility, initial, surveyed, steps):
    height, south, east = initial.copy(), np.zeros_like(initial), np.zeros_like(initial)
    for _ in range(steps):
        advance(height, mobility, south, east)
    return np.sum((height - surveyed) ** 2)


def inputs(rng, scale=1.0):
    shape = (200, 300)
    hills = 5 * np.outer(np.sin(np.linspace(0, 3 * np.pi, shape[0])), np.sin(np.linspace(0, 5 * np.pi, shape[1])))
    initial, surveyed = hills + rng.uniform(0, 0.5, shape), hills + rng.uniform(0, 0.5, shape)
    return rng.uniform(0.2, 0.8, shape), initial, surveyed, max(3, int(80 * scale))


@njit(parallel=True, fastmath=True)
def step(new, old, mobility):
    for i in prange(1, old.shape[0] - 1):
        up, row, down, out = old[i - 1], old[i], old[i + 1], new[i]
        m_up, m, m_down = mobility[i - 1], mobility[i], mobility[i + 1]
        for j in range(old.shape[1] - 2):
            k = j + 1
            gain = creep(up[k] - row[k], m[k], m_up[k]) + creep(down[k] - row[k], m[k], m_down[k])
            gain += creep(row[j] - row[k], m[k], m[j]) + creep(row[j + 2] - row[k], m[k], m[j + 2])
            out[k] = row[k] + DT * (UPLIFT + gain)
        out[0], out[-1] = row[0], row[-1]


@njit(fastmath=True)
def face(drop, mobility, jump):
    """What one face adds to the adjoints of a cell's height and mobility."""
    w, bend = 0.5 * DT * jump, STEEP * drop * drop
    return w * mobility * (1 + 3 * bend), w * drop * (1 + bend)


@njit(parallel=True, fastmath=True)
def step_back(earlier, later, h, m, gradient):
    for i in prange(1, h.shape[0] - 1):
        up, row, down, m_up, m_row, m_down = h[i - 1], h[i], h[i + 1], m[i - 1], m[i], m[i + 1]
        a_up, a, a_down, out, g = later[i - 1], later[i], later[i + 1], earlier[i], gradient[i]
        for j in range(h.shape[1] - 2):
            k = j + 1
            h1, m1 = face(row[k] - up[k], m_row[k] + m_up[k], a_up[k] - a[k])
            h2, m2 = face(row[k] - down[k], m_row[k] + m_down[k], a_down[k] - a[k])
            h3, m3 = face(row[k] - row[j], m_row[k] + m_row[j], a[j] - a[k])
            h4, m4 = face(row[k] - row[j + 2], m_row[k] + m_row[j + 2], a[j + 2] - a[k])
            out[k] = a[k] + h1 + h2 + h3 + h4
            g[k] += m1 + m2 + m3 + m4
        g[0] += face(row[0] - row[1], 0.0, a[1])[1]
        g[-1] += face(row[-1] - row[-2], 0.0, a[-2])[1]
    for j in range(1, h.shape[1] - 1):
        gradient[0, j] += face(h[0, j] - h[1, j], 0.0, later[1, j])[1]
        gradient[-1, j] += face(h[-1, j] - h[-2, j], 0.0, later[-2, j])[1]


workspace = {}


def by_hand(mobility, initial, surveyed, steps):
    shape = (steps + 1, *initial.shape)
    if shape not in workspace:
        workspace[shape] = np.empty(shape)
    saved = workspace[shape]
    saved[:, 0], saved[:, -1], saved[0] = initial[0], initial[-1], initial
    for t in range(steps):
        step(saved[t + 1], saved[t], mobility)
    miss = saved[steps] - surveyed
    later, earlier, gradient = np.pad(2 * miss[1:-1, 1:-1], 1), np.zeros_like(miss), np.zeros_like(miss)
    for t in range(steps - 1, -1, -1):
        step_back(earlier, later, saved[t], mobility, gradient)
        later, earlier = earlier, later
    return np.sum(miss**2), gradient
