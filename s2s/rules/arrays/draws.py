"""Random draws as functions of their parameters. Each takes from the stream just what Numba's own does.

Inside its own definition, the name of a function means Numba's: here a draw with constant parameters.
"""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from s2s.rules.arrays.registry import implements, inlined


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


@implements(np.random.weibull)
def weibull(a: Any, size: Any = None) -> Any:
    return (np.random.weibull(1.0) if size is None else np.random.weibull(1.0, size)) ** (1.0 / a)


@implements(np.random.power)
def power(a: Any, size: Any = None) -> Any:
    if a <= 0:
        raise ValueError("power(): a <= 0")
    return (np.random.power(1.0) if size is None else np.random.power(1.0, size)) ** (1.0 / a)


@implements(np.random.pareto)
def pareto(a: Any, size: Any = None) -> Any:
    return 1.0 / (1.0 - (np.random.random() if size is None else np.random.random(size))) ** (1.0 / a) - 1


@inlined
def _each(draw: Any, size: Any) -> Any:
    if size is None:
        return draw()
    out = np.empty(size)
    for index in np.ndindex(out.shape):
        out[index] = draw()
    return out


@implements(np.random.triangular)
def triangular(left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    def draw() -> Any:
        if right == left:
            return 1.0 * left
        u, share = np.random.random(), (mode - left) / (right - left)
        if u > share:
            return right + (left - right) * np.sqrt((1.0 - u) * (1.0 - share))
        return left + (right - left) * np.sqrt(u * share)

    return _each(draw, size)


@implements(np.random.permutation)
def permutation(x: Any) -> Any:
    return np.random.permutation(x) if np.isscalar(x) else x[np.random.permutation(len(x))]


@implements(np.random.shuffle, inline=True)
def shuffle(x: Any) -> None:
    if x.dtype.kind in ("f", "c"):
        x[:] = x[np.random.permutation(len(x))]
    else:
        np.random.shuffle(x)


@implements(np.random.choice)
def choice(a: Any, size: Any = None, replace: bool = True) -> Any:
    return np.random.choice(a, size, replace) if np.isscalar(a) else a[np.random.choice(len(a), size, replace)]
