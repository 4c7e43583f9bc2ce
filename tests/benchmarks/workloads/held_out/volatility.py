"""Threshold GARCH likelihood of many return series: a batch of serial recurrences, each filling an array."""

import math

import numpy as np
from numba import njit


@njit
def conditional_variance(shocks, floor, reaction, leverage, memory):
    variance = np.empty(shocks.size)
    variance[0] = floor / (1 - reaction - 0.5 * leverage - memory)
    for t in range(1, shocks.size):
        gain = reaction + leverage if shocks[t - 1] < 0 else reaction
        variance[t] = floor + gain * shocks[t - 1] ** 2 + memory * variance[t - 1]
    return variance


@njit
def loss(params, returns):
    total = 0.0
    for asset in range(returns.shape[0]):
        drift, floor, reaction, leverage, memory = params[asset]
        shocks = returns[asset] - drift
        variance = conditional_variance(shocks, floor, reaction, leverage, memory)
        total += 0.5 * np.sum(np.log(variance) + shocks**2 / variance)
    return total


def inputs(rng, scale=1.0):
    n = max(2, int(400 * scale))
    params = rng.uniform([-0.05, 0.03, 0.02, 0.04, 0.75], [0.05, 0.1, 0.06, 0.1, 0.85], (n, 5))
    return params, rng.standard_t(6, (n, 2000))


@njit(fastmath=True, error_model="numpy")
def by_hand(params, returns):
    days = returns.shape[1]
    gradient, variance = np.empty_like(params), np.empty(days)
    total = 0.0
    for asset in range(returns.shape[0]):
        drift, floor, reaction, leverage, memory = params[asset]
        series, lifetime = returns[asset], 1 / (1 - reaction - 0.5 * leverage - memory)
        now = floor * lifetime
        for t in range(days):
            shock, variance[t] = series[t] - drift, now
            total += 0.5 * math.log(now)
            now = floor + (reaction * shock + leverage * min(shock, 0.0)) * shock + memory * now
        d_next = d_drift = d_floor = d_reaction = d_leverage = d_memory = 0.0
        for t in range(days - 1, -1, -1):
            shock, inverse = series[t] - drift, 1 / variance[t]
            fall, surprise = min(shock, 0.0), shock * shock * inverse
            total += 0.5 * surprise
            d_drift -= shock * inverse + 2 * d_next * (reaction * shock + leverage * fall)
            d_floor += d_next
            d_reaction += d_next * shock * shock
            d_leverage += d_next * fall * fall
            d_memory += d_next * variance[t]
            d_next = memory * d_next + 0.5 * inverse * (1 - surprise)
        w, row = d_next * variance[0] * lifetime, gradient[asset]
        row[0], row[1] = d_drift, d_floor + d_next * lifetime
        row[2], row[3], row[4] = d_reaction + w, d_leverage + 0.5 * w, d_memory + w
    return total, gradient
