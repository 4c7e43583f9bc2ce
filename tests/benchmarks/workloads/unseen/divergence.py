"""Kullback-Leibler divergence of a normalised power spectrum from a reference, as whole-array NumPy."""

import numpy as np
from numba import njit


@njit
def loss(amplitude, reference):
    power = amplitude**2
    p = power / np.sum(power)
    return np.sum(p * np.log(p / reference))


def inputs(rng, scale=1.0):
    n = max(4, int(800_000 * scale))
    reference = rng.uniform(0.5, 1.5, n)
    return rng.uniform(0.2, 2, n), reference / reference.sum()


@njit(fastmath=True, error_model="numpy")
def slope_into(out, amplitude, reference):
    norm, total = 0.0, 0.0
    for i in range(amplitude.size):
        norm += amplitude[i] ** 2
    inverse = 1 / norm
    for i in range(amplitude.size):
        p = amplitude[i] ** 2 * inverse
        out[i] = np.log(p / reference[i])
        total += p * out[i]
    for i in range(amplitude.size):
        out[i] = 2 * inverse * amplitude[i] * (out[i] - total)
    return total


def by_hand(amplitude, reference):
    gradient = np.empty_like(amplitude)
    return slope_into(gradient, amplitude, reference), gradient
