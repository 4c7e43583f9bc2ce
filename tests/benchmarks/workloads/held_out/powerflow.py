"""Power mismatch at the buses of an AC grid: a nonlinear sum over neighbour lists of uneven length."""

import math
from collections import namedtuple

import numpy as np
from numba import njit

Grid = namedtuple("Grid", "first neighbour conductance susceptance")


@njit
def injection(bus, voltage, angle, grid):
    active = reactive = 0.0
    for line in range(grid.first[bus], grid.first[bus + 1]):
        other = grid.neighbour[line]
        g, b = grid.conductance[line], grid.susceptance[line]
        shift = angle[bus] - angle[other]
        active += g * voltage[bus] - voltage[other] * (g * math.cos(shift) + b * math.sin(shift))
        reactive -= b * voltage[bus] + voltage[other] * (g * math.sin(shift) - b * math.cos(shift))
    return voltage[bus] * active, voltage[bus] * reactive


@njit
def loss(state, grid, scheduled, is_generator):
    voltage, angle = state[0], state[1]
    total = 0.0
    for bus in range(voltage.size):
        p, q = injection(bus, voltage, angle, grid)
        total += (p - scheduled[bus, 0]) ** 2
        if is_generator[bus]:
            total += 100 * (voltage[bus] - 1) ** 2
        else:
            total += (q - scheduled[bus, 1]) ** 2
    return total


def inputs(rng, scale=1.0):
    n = max(300, int(80_000 * scale))
    start = np.concatenate([np.arange(n), rng.integers(0, n, n)])
    end = (start + rng.integers(1, 200, start.size)) % n
    source, target = np.concatenate([start, end]), np.concatenate([end, start])
    order = np.argsort(source, kind="stable")
    g, b = np.tile(rng.uniform(0.5, 2, start.size), 2), np.tile(rng.uniform(-10, -4, start.size), 2)
    grid = Grid(np.searchsorted(source[order], np.arange(n + 1)), target[order], g[order], b[order])
    state = np.stack([rng.uniform(0.95, 1.05, n), rng.normal(0, 0.1, n)])
    return state, grid, rng.normal(size=(n, 2)), rng.uniform(size=n) < 0.15


@njit(fastmath=True, error_model="numpy")
def by_hand(state, grid, scheduled, is_generator):
    first, neighbour, conductance, susceptance = grid
    gradient = np.zeros_like(state)
    voltage, angle, d_voltage, d_angle = state[0], state[1], gradient[0], gradient[1]
    saved = np.empty((np.diff(first).max(), 2))
    total = 0.0
    for bus in range(voltage.size):
        v, begin, degree = voltage[bus], first[bus], first[bus + 1] - first[bus]
        own_g = own_b = active = reactive = 0.0
        for k in range(degree):
            other, g, b = neighbour[begin + k], conductance[begin + k], susceptance[begin + k]
            shift = angle[bus] - angle[other]
            c, s = math.cos(shift), math.sin(shift)
            saved[k, 0], saved[k, 1] = g * c + b * s, g * s - b * c
            own_g, own_b = own_g + g, own_b + b
            active += voltage[other] * saved[k, 0]
            reactive += voltage[other] * saved[k, 1]
        miss_p, miss_q = v * (own_g * v - active) - scheduled[bus, 0], 0.0
        if is_generator[bus]:
            total += 100 * (v - 1) ** 2
            d_voltage[bus] += 200 * (v - 1)
        else:
            miss_q = -v * (own_b * v + reactive) - scheduled[bus, 1]
        total += miss_p * miss_p + miss_q * miss_q
        d_voltage[bus] += 2 * (miss_p * (2 * own_g * v - active) - miss_q * (2 * own_b * v + reactive))
        d_angle[bus] += 2 * v * (miss_p * reactive - miss_q * active)
        for k in range(degree):
            other = neighbour[begin + k]
            d_voltage[other] -= 2 * v * (miss_p * saved[k, 0] + miss_q * saved[k, 1])
            d_angle[other] -= 2 * v * voltage[other] * (miss_p * saved[k, 1] - miss_q * saved[k, 0])
    return total, gradient
