"""Wind inversion from a tracer plume: Lax-Wendroff advection in time over two buffers that swap."""

import numpy as np
from numba import njit, prange

MIXING = 0.05


@njit(parallel=True)
def advect(new, old, u, v, source):
    for i in prange(1, old.shape[0] - 1):
        for j in range(1, old.shape[1] - 1):
            slope_x, slope_y = 0.5 * (old[i + 1, j] - old[i - 1, j]), 0.5 * (old[i, j + 1] - old[i, j - 1])
            bend_x = old[i + 1, j] - 2 * old[i, j] + old[i - 1, j]
            bend_y = old[i, j + 1] - 2 * old[i, j] + old[i, j - 1]
            spread = (MIXING + 0.5 * u[i, j] ** 2) * bend_x + (MIXING + 0.5 * v[i, j] ** 2) * bend_y
            new[i, j] = old[i, j] - u[i, j] * slope_x - v[i, j] * slope_y + spread + source[i, j]


@njit
def loss(wind, source, observed, steps):
    old, new = np.zeros_like(source), np.zeros_like(source)
    for _ in range(steps):
        advect(new, old, wind[0], wind[1], source)
        old, new = new, old
    return np.sum((old - observed) ** 2)


def inputs(rng, scale=1.0):
    shape = (192, 256)
    wind = rng.uniform(0.05, 0.25, (2, *shape))
    return wind, rng.uniform(0, 0.02, shape), rng.uniform(size=shape), max(3, int(150 * scale))


@njit(parallel=True, fastmath=True)
def step_back(earlier, now, state, u, v, d_u, d_v):
    for i in prange(1, now.shape[0] - 1):
        up, row, down, before = now[i - 1], now[i], now[i + 1], earlier[i]
        s_up, s, s_down, gu, gv = state[i - 1], state[i], state[i + 1], d_u[i], d_v[i]
        u_up, u_row, u_down, v_row = u[i - 1], u[i], u[i + 1], v[i]
        for j in range(now.shape[1] - 2):
            k = j + 1
            gu[k] += row[k] * (u_row[k] * (s_down[k] - 2 * s[k] + s_up[k]) - 0.5 * (s_down[k] - s_up[k]))
            gv[k] += row[k] * (v_row[k] * (s[j + 2] - 2 * s[k] + s[j]) - 0.5 * (s[j + 2] - s[j]))
        for j in range(now.shape[1] - 2):
            k = j + 1
            along = u_up[k] * (u_up[k] - 1) * up[k] + u_down[k] * (u_down[k] + 1) * down[k]
            across = v_row[j] * (v_row[j] - 1) * row[j] + v_row[j + 2] * (v_row[j + 2] + 1) * row[j + 2]
            mixed = MIXING * (up[k] + down[k] + row[j] + row[j + 2] - 4 * row[k])
            before[k] = (1 - u_row[k] ** 2 - v_row[k] ** 2) * row[k] + 0.5 * (along + across) + mixed


@njit
def sweep(wind, source, observed, states):
    steps = states.shape[0] - 1
    for t in range(steps):
        advect(states[t + 1], states[t], wind[0], wind[1], source)
    residual = states[steps] - observed
    adjoint, earlier, gradient = np.zeros_like(source), np.zeros_like(source), np.zeros_like(wind)
    adjoint[1:-1, 1:-1] = 2 * residual[1:-1, 1:-1]
    for t in range(steps - 1, -1, -1):
        step_back(earlier, adjoint, states[t], wind[0], wind[1], gradient[0], gradient[1])
        adjoint, earlier = earlier, adjoint
    return np.sum(residual**2), gradient


workspace = {}


def by_hand(wind, source, observed, steps):
    shape = (steps + 1, *source.shape)
    if shape not in workspace:
        workspace[shape] = np.zeros(shape)
    return sweep(wind, source, observed, workspace[shape])
