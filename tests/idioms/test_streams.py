"""Draws from an `np.random.Generator` with active parameters."""

import numpy as np
import pytest
from numba import njit

import s2s
from tests.idioms.support import ALONG, POINT, slope


@njit
def draws(x, rng):
    total = rng.normal(x[0], x[1]) * rng.uniform(high=x[2]) + rng.normal(scale=x[3], size=(2, 2)).sum() ** 2
    total += rng.laplace(x[0], x[1]) * rng.logistic(x[2], x[3]) + rng.exponential(x[4], 3).sum() * rng.rayleigh(x[5])
    rng.shuffle(x)
    return total + rng.gamma(2.0, x[0]) * rng.lognormal(x[1], x[2]) + rng.permutation(x * x)[0]


@pytest.mark.slow
def test_the_gradient_is_that_of_the_same_draws():
    ours, theirs = np.random.default_rng(1), np.random.default_rng(1)
    value, gradient = s2s.value_and_grad(draws)(POINT.copy(), ours)
    assert value == pytest.approx(draws.py_func(POINT.copy(), theirs))
    assert ours.random() == theirs.random()
    assert gradient @ ALONG == pytest.approx(slope(lambda x: draws.py_func(x, np.random.default_rng(1))))
