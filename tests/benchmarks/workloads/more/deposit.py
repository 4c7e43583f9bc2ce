"""Particles deposited on a periodic grid, then a misfit of the power spectrum: a scatter whose adjoint gathers."""

import math

import numpy as np
from numba import njit


@njit
def deposit(position, charge, cells):
    density = np.zeros(cells)
    for p in range(position.size):
        s = position[p] * cells
        i = int(math.floor(s + 0.5))
        f = s - i
        density[(i - 1) % cells] += charge[p] * 0.5 * (0.5 - f) ** 2
        density[i % cells] += charge[p] * (0.75 - f * f)
        density[(i + 1) % cells] += charge[p] * 0.5 * (0.5 + f) ** 2
    return density


@njit
def loss(position, charge, spectrum, cells):
    density = deposit(position, charge, cells)
    total = 0.0
    for m in range(spectrum.size):
        re = im = 0.0
        for i in range(cells):
            phase = 2 * math.pi * (m + 1) * i / cells
            re += density[i] * math.cos(phase)
            im -= density[i] * math.sin(phase)
        total += ((re * re + im * im) / position.size - spectrum[m]) ** 2
    return total


def inputs(rng, scale=1.0):
    n = max(16, int(800_000 * scale))
    return rng.uniform(size=n), rng.uniform(0.5, 1.5, n), 2 / np.arange(1, 33), 512


@njit(fastmath=True, error_model="numpy")
def pull_back(gradient, position, charge, spectrum, cells):
    density = deposit(position, charge, cells)
    angle = 2 * math.pi / cells * np.arange(cells)
    cos, sin, padded = np.cos(angle), np.sin(angle), np.zeros(cells + 2)
    total = 0.0
    for m in range(spectrum.size):
        re = im = 0.0
        for i in range(cells):
            k = (m + 1) * i % cells
            re += density[i] * cos[k]
            im -= density[i] * sin[k]
        residual = (re * re + im * im) / position.size - spectrum[m]
        total += residual * residual
        w = 4 * residual * cells / position.size
        for i in range(cells):
            k = (m + 1) * i % cells
            padded[i + 1] += w * (re * cos[k] - im * sin[k])
    padded[0], padded[cells + 1] = padded[cells], padded[1]
    for p in range(position.size):
        s = position[p] * cells
        i = int(math.floor(s + 0.5))
        f, k = s - i, i % cells
        gradient[p] = charge[p] * ((f - 0.5) * padded[k] - 2 * f * padded[k + 1] + (f + 0.5) * padded[k + 2])
    return total


def by_hand(position, charge, spectrum, cells):
    gradient = np.empty_like(position)
    return pull_back(gradient, position, charge, spectrum, cells), gradient
