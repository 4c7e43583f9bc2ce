"""Descent time of a bead on a wire, with a penalty on bending, as whole-array NumPy on shifted slices."""

import math

import numpy as np
from numba import njit

GRAVITY = 9.81


@njit
def loss(depth, x, stiffness):
    rise = np.diff(depth)
    length = np.sqrt(np.diff(x) ** 2 + rise**2)
    speed = np.sqrt(2 * GRAVITY * depth)
    time = np.sum(2 * length / (speed[:-1] + speed[1:]))
    return time + stiffness * np.sum((rise[1:] - rise[:-1]) ** 2)


def inputs(rng, scale=1.0):
    n = int(1_000_000 * scale)
    x = np.cumsum(rng.uniform(0.5, 1.5, n))
    return 1 + np.sqrt(x) + rng.uniform(0, 0.5, n), x, 0.01


@njit(fastmath=True, error_model="numpy")
def sweep(gradient, depth, x, stiffness):
    total = carried = 0.0
    before = math.sqrt(2 * GRAVITY * depth[0])
    for i in range(depth.size - 1):
        run, rise = x[i + 1] - x[i], depth[i + 1] - depth[i]
        length, after = math.sqrt(run * run + rise * rise), math.sqrt(2 * GRAVITY * depth[i + 1])
        slowness = 1 / (before + after)
        time = 2 * length * slowness
        total += time
        d_rise, d_speed = 2 * slowness * rise / length, -GRAVITY * time * slowness
        gradient[i] = carried - d_rise + d_speed / before
        carried, before = d_rise + d_speed / after, after
    gradient[-1] = carried
    back = here = 0.0
    for i in range(depth.size - 2):
        ahead = depth[i] - 2 * depth[i + 1] + depth[i + 2]
        total += stiffness * ahead * ahead
        gradient[i] += 2 * stiffness * (back - 2 * here + ahead)
        back, here = here, ahead
    gradient[-2] += 2 * stiffness * (back - 2 * here)
    gradient[-1] += 2 * stiffness * here
    return total


def by_hand(depth, x, stiffness):
    gradient = np.empty_like(depth)
    return sweep(gradient, depth, x, stiffness), gradient
