"""Poisson fit of an absorbed power law and a black body to an X-ray spectrum: five parameters, many channels."""

import math

import numpy as np
from numba import njit, prange


@njit
def flux(energy, params):
    norm, index, glow, temperature, column = params[0], params[1], params[2], params[3], params[4]
    power_law = norm * energy**-index
    black_body = glow * energy**2 / math.expm1(energy / temperature)
    return math.exp(-column / energy**3) * (power_law + black_body)


@njit(parallel=True)
def loss(params, energy, area, background, counts):
    cash = 0.0
    for i in prange(energy.size):
        expected = area[i] * flux(energy[i], params) + background
        cash += expected
        if counts[i] > 0:
            cash += -counts[i] * math.log(expected)
    return 2 * cash


def inputs(rng, scale=1.0):
    n = int(500_000 * scale)
    energy = np.geomspace(0.3, 12, n)
    counts = rng.poisson(4 / (1 + energy))
    return np.array([3.0, 1.7, 2.0, 0.8, 0.1]), energy, rng.uniform(0.8, 1.2, n), 0.05, counts


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(params, energy, area, background, counts):
    norm, index, glow, coldness, column = params[0], params[1], params[2], 1 / params[3], params[4]
    cash = d_norm = d_index = d_glow = d_temperature = d_column = 0.0
    for i in prange(energy.size):
        e = energy[i]
        log_e, opacity = math.log(e), 1 / (e * e * e)
        slope, occupancy = math.exp(-index * log_e), 1 / math.expm1(e * coldness)
        planck, seen = e * e * occupancy, area[i] * math.exp(-column * opacity)
        source = norm * slope + glow * planck
        expected = seen * source + background
        term = expected
        if counts[i] > 0:
            term -= counts[i] * math.log(expected)
        cash += term
        w = seen * (1 - counts[i] / expected)
        d_norm += w * slope
        d_index += w * slope * log_e
        d_glow += w * planck
        d_temperature += w * planck * (1 + occupancy) * e
        d_column += w * source * opacity
    return 2 * cash, 2 * np.array([d_norm, -norm * d_index, d_glow, glow * coldness**2 * d_temperature, -d_column])
