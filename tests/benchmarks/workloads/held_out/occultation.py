"""Sunlight through the limb of an atmosphere: rays march through a small interpolated table that all threads share."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

PLANET, TOP, SAMPLES = 6371.0, 100.0, 200


@njit
def extinction_at(profile, height):
    position = height / TOP * (profile.size - 1)
    level = min(int(position), profile.size - 2)
    return profile[level] + (position - level) * (profile[level + 1] - profile[level])


@njit
def optical_depth(profile, tangent):
    closest = PLANET + tangent
    ds = math.sqrt((PLANET + TOP) ** 2 - closest**2) / SAMPLES
    depth = 0.0
    for k in range(SAMPLES):
        s = (k + 0.5) * ds
        depth += extinction_at(profile, math.sqrt(closest**2 + s**2) - PLANET) * ds
    return 2 * depth


@njit(parallel=True)
def loss(log_extinction, tangents, transmitted, noise):
    profile = np.exp(log_extinction)
    chi2 = 0.0
    for r in prange(tangents.size):
        chi2 += ((math.exp(-optical_depth(profile, tangents[r])) - transmitted[r]) / noise[r]) ** 2
    return chi2


def inputs(rng, scale=1.0):
    n, heights = int(15_000 * scale), np.linspace(0, TOP, 201)
    log_extinction = math.log(0.01) - heights / 12 + rng.normal(0, 0.1, heights.size)
    tangents = rng.uniform(2, 80, n)
    return log_extinction, tangents, np.exp(-5 * np.exp(-tangents / 10)), rng.uniform(0.01, 0.02, n)


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(log_extinction, tangents, transmitted, noise):
    chunks, n, levels = get_num_threads(), tangents.size, log_extinction.size
    profile, per_km = np.exp(log_extinction), (levels - 1) / TOP
    partial = np.zeros((chunks, levels))
    chi2 = 0.0
    for c in prange(chunks):
        level, fraction, mine = np.empty(SAMPLES, np.int32), np.empty(SAMPLES), np.zeros(levels)
        for r in range(c * n // chunks, (c + 1) * n // chunks):
            closest2 = (PLANET + tangents[r]) ** 2
            ds = math.sqrt((PLANET + TOP) ** 2 - closest2) / SAMPLES
            for k in range(SAMPLES):
                position = (math.sqrt(closest2 + ((k + 0.5) * ds) ** 2) - PLANET) * per_km
                level[k] = min(int(position), levels - 2)
                fraction[k] = position - level[k]
            column = 0.0
            for k in range(SAMPLES):
                column += profile[level[k]] + fraction[k] * (profile[level[k] + 1] - profile[level[k]])
            light = math.exp(-2 * ds * column)
            miss = (light - transmitted[r]) / noise[r]
            chi2 += miss * miss
            w = -4 * ds * light * miss / noise[r]
            for k in range(SAMPLES):
                j, upper = level[k], w * fraction[k]
                mine[j] += w - upper
                mine[j + 1] += upper
        partial[c] = mine
    return chi2, partial.sum(axis=0) * profile
