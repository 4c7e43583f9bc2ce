"""Rainfall-runoff calibration of many catchments: each thread overwrites two stores in a long loop with a branch."""

import math

import numpy as np
from numba import get_num_threads, njit, prange


@njit(parallel=True)
def loss(params, rain, gauged):
    total = 0.0
    for i in prange(rain.shape[0]):
        capacity, drying, recession = params[i, 0], params[i, 1], params[i, 2]
        soil, river = 0.5 * capacity, 0.0
        for t in range(rain.shape[1]):
            if rain[i, t] > 0:
                excess = rain[i, t] * math.tanh(soil / capacity)
                soil += rain[i, t] - excess
                river += excess
            soil -= drying * soil
            flow = recession * river
            river -= flow
            total += (flow - gauged[i, t]) ** 2
    return total


def inputs(rng, scale=1.0):
    shape = (max(4, int(1000 * scale)), 730)
    params = rng.uniform([80, 0.01, 0.1], [300, 0.05, 0.5], (shape[0], 3))
    return params, rng.exponential(8, shape) * (rng.uniform(size=shape) < 0.4), rng.uniform(0, 3, shape)


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(params, rain, gauged):
    chunks, n, days = get_num_threads(), rain.shape[0], rain.shape[1]
    gradient = np.empty_like(params)
    total = 0.0
    for c in prange(chunks):
        saved = np.empty((days, 4))
        for i in range(c * n // chunks, (c + 1) * n // chunks):
            inverse, drying, recession = 1 / params[i, 0], params[i, 1], params[i, 2]
            soil, river = 0.5 * params[i, 0], 0.0
            for t in range(days):
                wetness, slope = soil * inverse, 0.0
                if rain[i, t] > 0:
                    share = math.tanh(wetness)
                    slope = rain[i, t] * (1 - share * share) * inverse
                    soil += rain[i, t] * (1 - share)
                    river += rain[i, t] * share
                saved[t, 0], saved[t, 1], saved[t, 2], saved[t, 3] = wetness, slope, soil, river
                total += (recession * river - gauged[i, t]) ** 2
                soil, river = soil * (1 - drying), river * (1 - recession)
            d_soil = d_river = d_capacity = d_drying = d_recession = 0.0
            for t in range(days - 1, -1, -1):
                d_flow = 2 * (recession * saved[t, 3] - gauged[i, t]) - d_river
                d_recession += d_flow * saved[t, 3]
                d_river += d_flow * recession
                d_drying -= d_soil * saved[t, 2]
                d_soil *= 1 - drying
                w = (d_river - d_soil) * saved[t, 1]
                d_soil += w
                d_capacity -= w * saved[t, 0]
            gradient[i, 0], gradient[i, 1], gradient[i, 2] = d_capacity + 0.5 * d_soil, d_drying, d_recession
    return total, gradient
