"""An array of zeros that a loop overwrites is zeroed only where the loop does not reach."""

import numpy as np
import pytest
from numba import njit

import s2s
from tests.support.slopes import slopes


def interior(x, stop):
    y = np.zeros(x.size)
    y[0] = y[2] = x[1]
    for i in range(2, stop):
        y[i - 1] = x[i] ** 2
    return y


def sliced(x, stop):
    y = np.zeros(x.size)
    y[1:-1] = x[2:] * x[:-2]
    return y


def reading(x, stop):
    y = np.zeros(x.size)
    for i in range(1, stop):
        y[i - 1] = y[i] + x[i] ** 2
    return y


def skipping(x, stop):
    y = np.zeros(x.size)
    for i in range(stop):
        if i % 2:
            y[i] = x[i] ** 2
    return y


def wrapping(x, stop):
    y = np.zeros(x.size)
    for i in range(stop):
        y[i - 2] = x[i] ** 2
    return y


def leaving(x, stop):
    y = np.zeros(x.size)
    for i in range(stop):
        y[i] = x[i] ** 2
        if x[i] > 2:
            break
    return y


@pytest.mark.parametrize("f", [interior, sliced, reading, skipping, wrapping, leaving])
def test_no_element_is_left_unset(f, monkeypatch):
    monkeypatch.setattr(np, "empty", lambda shape, dtype=float, order="C": np.full(shape, 99, dtype, order))
    x, compiled = np.arange(1.0, 7.0), njit(f)
    for stop in (-3, 0, 2, 4, 6):
        want = slopes(lambda x, stop=stop: f(x, stop), x + 0.5)
        value, tangent = s2s.jvp(compiled, (x + 0.5, stop), (x,))
        assert value == pytest.approx(f(x + 0.5, stop)) and tangent == pytest.approx(want @ x)
        assert s2s.jacobian(compiled)(x + 0.5, stop) == pytest.approx(want)


@pytest.mark.parametrize("f", [interior, sliced])
def test_the_rest_is_not_zeroed(f):
    assert "zeros(n" not in s2s.source(njit(f), np.ones(5), 4, mode=s2s.Forward, tuned=True)
