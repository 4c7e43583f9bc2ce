"""Random draws as functions of their parameters. Each takes from the stream just what Numba's own does.

Inside its own definition, the name of a function means Numba's: here a draw with constant parameters.
"""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from s2s.rules.arrays.registry import implements


def _location_and_scale(draw: Any) -> None:
    @implements(draw, inline=True)
    def shifted(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return loc + scale * (draw(0.0, 1.0) if size is None else draw(0.0, 1.0, size))


def _scale(draw: Any) -> None:
    @implements(draw, inline=True)
    def scaled(scale: Any = 1.0, size: Any = None) -> Any:
        return scale * (draw(1.0) if size is None else draw(1.0, size))


_draw: Any
for _draw in (np.random.normal, np.random.laplace, np.random.logistic, np.random.gumbel):
    _location_and_scale(_draw)
for _draw in (random.gauss, random.normalvariate):
    _location_and_scale(_draw)
for _draw in (np.random.exponential, np.random.rayleigh):
    _scale(_draw)


@implements(np.random.uniform, inline=True)
def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return low + (high - low) * (np.random.random() if size is None else np.random.random(size))


@implements(np.random.lognormal, inline=True)
def lognormal(mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return np.exp(np.random.normal(mean, sigma, size))


@implements(np.random.gamma, inline=True)
def gamma(shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return scale * (np.random.gamma(shape, 1.0) if size is None else np.random.gamma(shape, 1.0, size))


@implements(random.uniform, inline=True)
def python_uniform(a: Any, b: Any) -> Any:
    return a + (b - a) * random.random()


@implements(random.expovariate, inline=True)
def expovariate(lambd: Any) -> Any:
    return random.expovariate(1.0) / lambd


@implements(random.lognormvariate, inline=True)
def lognormvariate(mu: Any, sigma: Any) -> Any:
    return np.exp(random.gauss(mu, sigma))
