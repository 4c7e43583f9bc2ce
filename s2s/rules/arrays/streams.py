"""The draws of an `np.random.Generator` as functions of their parameters, like those of `draws`."""

from __future__ import annotations

from typing import Any

import numpy as np


def normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return loc + scale * rng.normal(0.0, 1.0, size)


def laplace(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return loc + scale * rng.laplace(0.0, 1.0, size)


def logistic(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return loc + scale * rng.logistic(0.0, 1.0, size)


def uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return low + (high - low) * rng.uniform(0.0, 1.0, size)


def exponential(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return scale * rng.exponential(1.0, size)


def rayleigh(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return scale * rng.rayleigh(1.0, size)


def gamma(rng: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return scale * rng.gamma(shape, 1.0, size)


def lognormal(rng: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return np.exp(rng.normal(mean, sigma, size))


def permutation(rng: Any, x: Any) -> Any:
    return rng.permutation(x) if np.isscalar(x) else x[rng.permutation(len(x))]


def shuffle(rng: Any, x: Any) -> None:
    x[:] = x[rng.permutation(len(x))]


METHODS: dict[str, Any] = {
    method.__name__: method
    for method in (normal, laplace, logistic, uniform, exponential, rayleigh, gamma, lognormal, permutation, shuffle)
}
