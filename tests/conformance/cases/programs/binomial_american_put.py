"""An American put on a binomial tree, rolled back through one vector with an early-exercise maximum at each node."""

from collections import namedtuple
from math import exp, sqrt

import numpy as np
from numba import njit

ARGNUMS = (0, 1)
Market = namedtuple("Market", "spot rate dividend volatility")


@njit
def american_put(market, strike, maturity, steps):
    dt = maturity / steps
    up = exp(market.volatility * sqrt(dt))
    chance = (exp((market.rate - market.dividend) * dt) - 1 / up) / (up - 1 / up)
    discount = exp(-market.rate * dt)
    prices = market.spot * up ** np.arange(-steps, steps + 1, 2)
    values = np.maximum(strike - prices, 0.0)
    for level in range(steps, 0, -1):
        for node in range(level):
            prices[node] *= up
            hold = discount * (chance * values[node + 1] + (1 - chance) * values[node])
            values[node] = max(hold, strike - prices[node])
    return values[0]


def loss(market, strikes, maturities):
    return sum(
        american_put(market, strike, maturity, 15) for strike, maturity in zip(strikes, maturities, strict=False)
    )


def inputs(rng):
    return Market(50.0, 0.06, 0.01, rng.uniform(0.2, 0.4)), rng.uniform(45, 56, 3), (0.5, 1.0, 2.0)
