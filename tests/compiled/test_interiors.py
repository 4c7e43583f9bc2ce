"""Loops whose boundaries get a copy of their own, at every size from nothing to several vectors."""

import numpy as np
import pytest

import s2s
from tests.support.modules import jitted
from tests.support.slopes import slope

pytestmark = pytest.mark.slow

SWEEPS = """
    def f(x, m):
        n = x.size
        u, v = x.copy(), np.zeros(n)
        for _ in range(2):
            for i in range({}):
                {}
            for i in range(n):
                u[i] = 0.5 * u[i] + v[i]
        return np.sum(u * u)
"""
BOUNDARIES = {
    "periodic": ("n", "v[i] = u[(i + 1) % n] * u[(i - 1) % n] - u[(i + n - 2) % n]"),
    "wrapping": ("n", "v[i] = u[i - 1] * u[i] + u[i - 2]"),
    "clamped": ("n", "v[i] = u[min(i + 1, n - 1)] * u[max(i - 1, 0)]"),
    "chosen": ("n", "v[i] = (u[i + 1] if i + 1 < n else u[0]) * (u[i - 1] if i > 0 else 0.3)"),
    "ends": ("n", "v[i] = 0.2 if i == 0 or i == n - 1 else u[i - 1] * u[i + 1]"),
    "another period": ("n", "v[i] = u[(i + 1) % m] * u[i]"),
    "a negative start": ("-2, n", "v[i] = u[(i + 1) % n] * u[i]"),
    "a scatter": ("n", "v[(i + 1) % n] += u[i] * u[i - 1]"),
    "in place": ("n", "u[i] = 0.5 * u[(i + 1) % n] * u[i] + 0.1 * u[i - 1]"),
    "a window": ("n", "for k in range(-2, 3): v[i] += u[min(max(i + k, 0), n - 1)] * u[i] / (k + 4)"),
    "a wide window": ("n", "for k in range(m): v[i] += 0.1 * u[(i + k) % n] * u[i]"),
}


def assert_right(f, x, *rest):
    direction = np.cos(np.arange(x.size)).reshape(x.shape)
    value, gradient = s2s.value_and_grad(f)(x, *rest)
    expected = slope(lambda y: f.py_func(y, *rest), x, direction, 1e-5)
    assert value == pytest.approx(f.py_func(x, *rest), rel=1e-12)
    assert np.sum(gradient * direction) == pytest.approx(expected, rel=1e-6, abs=1e-9)


def wave(*shape):
    return 0.5 * np.sin(np.arange(np.prod(shape)) + 1.0).reshape(shape)


@pytest.mark.parametrize("name", BOUNDARIES)
def test_boundaries_in_one_dimension(name):
    f = jitted(SWEEPS.format(*BOUNDARIES[name]))
    for n in (2, 3, 8, 9, 10, 11, 12, 19, 35):
        for m in (n, n // 2, -n):
            assert_right(f, wave(n), m)


@pytest.mark.parametrize("name", ["periodic", "wrapping", "clamped", "chosen", "ends"])
def test_the_interior_runs_as_vectors(name):
    f = jitted(SWEEPS.format(*BOUNDARIES[name]))
    assert "shifted(" in s2s.source(f, np.ones(3), 3, tuned=True)
    for n in (0,) if name == "wrapping" else (0, 1):
        assert_right(f, wave(n), n)


def test_a_period_of_zero_still_raises():
    f = jitted(SWEEPS.format(*BOUNDARIES["another period"]))
    with pytest.raises(ZeroDivisionError):
        s2s.grad(f)(wave(20), 0)


@pytest.mark.parametrize("outer", ["range", "prange"])
def test_boundaries_in_two_dimensions_with_components(outer):
    text = f"""
        def f(x):
            n, m, _ = x.shape
            total = 0.0
            for i in {outer}(n):
                for j in range(m):
                    for c in range(2):
                        if i + 1 < n:
                            total += (x[i + 1, j, c] - x[i, j, c]) ** 2
                        if j > 0:
                            total += x[i, j - 1, c] * x[i, j, 1 - c] * x[i, (j + 1) % m, c]
            return total
    """
    f = jitted(text, "parallel=True" if outer == "prange" else "")
    for shape in ((0, 3), (1, 1), (1, 20), (3, 0), (2, 9), (2, 10), (5, 27)):
        assert_right(f, wave(*shape, 2))


def test_the_copies_of_a_sum_are_not_taken_for_replays():
    f = jitted("""
        def f(x):
            n, total = x.size, 0.0
            for i in range(n):
                total += np.exp(x[i]) if x[(i + 1) % n] + x[i] > 0.1 else x[i]
            return total
    """)
    assert "lane_sum(" in s2s.source(f, np.ones(3), tuned=True)
    assert_right(f, wave(27))
