"""A negative extent raises in the derivative as in the plain call, though the passes remove its array."""

import numpy as np
import pytest
from numba import njit

import s2s

X = np.arange(1.0, 4.0)


@njit
def unused(x, n):
    np.zeros((2, n))
    return np.sum(x * x)


@njit
def unused_in_a_callee(x, n):
    total = 0.0
    for i in range(x.size):
        unused(x, n)
        total += x[i] * x[i]
    return total


@njit
def only_measured(x, n):
    return np.sum(x * x) * np.ones(n).size / 3


@njit
def fused_away(x, n):
    y, total = np.empty(n), 0.0
    for i in range(n):
        y[i] = x[i] * x[i]
    for i in range(n):
        total += y[i]
    return total


@pytest.mark.parametrize("f", [unused, unused_in_a_callee, only_measured, fused_away], ids=lambda f: f.__name__)
def test_a_negative_extent_raises(f):
    gradient = s2s.grad(f)
    np.testing.assert_allclose(gradient(X, 3), 2 * X)
    with pytest.raises(ValueError, match="negative dimensions"):
        gradient(X, -1)


def test_the_check_costs_neither_the_fusion_nor_a_line_where_the_array_stays():
    assert "scratch(" not in s2s.source(fused_away, X, 3, tuned=True)
    assert "negative" not in s2s.source(fused_away, X, 3)
