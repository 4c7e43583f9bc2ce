"""Monte Carlo price of an Asian call from given normals: the vega of every date, through a kinked payoff."""

import math

import numpy as np
from numba import get_num_threads, njit, prange


@njit(parallel=True, fastmath=True)
def loss(volatility, normals, spot, strike, rate, maturity):
    paths, dates = normals.shape
    dt = maturity / dates
    payoff = np.empty(paths)
    for p in prange(paths):
        price, running = spot, 0.0
        for t in range(dates):
            sigma = volatility[t]
            price *= math.exp((rate - 0.5 * sigma**2) * dt + sigma * math.sqrt(dt) * normals[p, t])
            running += price
        payoff[p] = max(running / dates - strike, 0.0)
    return math.exp(-rate * maturity) * payoff.mean()


def inputs(rng, scale=1.0):
    paths, dates = max(16, int(25_000 * scale)), 64
    return rng.uniform(0.15, 0.35, dates), rng.normal(size=(paths, dates)), 100.0, 98.0, 0.03, 1.0


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(volatility, normals, spot, strike, rate, maturity):
    chunks, (paths, dates) = get_num_threads(), normals.shape
    dt = maturity / dates
    root, factor = math.sqrt(dt), math.exp(-rate * maturity) / paths
    partial = np.empty((chunks, dates))
    total = 0.0
    for c in prange(chunks):
        prices, mine = np.empty(dates), np.zeros(dates)
        for p in range(c * paths // chunks, (c + 1) * paths // chunks):
            price, running = spot, 0.0
            for t in range(dates):
                sigma = volatility[t]
                price *= math.exp((rate - 0.5 * sigma * sigma) * dt + sigma * root * normals[p, t])
                prices[t] = price
                running += price
            if running / dates > strike:
                total += running / dates - strike
                for t in range(dates):
                    mine[t] += running * (root * normals[p, t] - volatility[t] * dt)
                    running -= prices[t]
        partial[c] = mine
    return factor * total, factor / dates * partial.sum(axis=0)
