"""A gradient first presumes that nothing is broadcast, and is right either way."""

import numpy as np
import pytest

import s2s
from s2s.compiler.specialised import _TABLES
from tests.support.modules import jitted

PRODUCT = """
    def f(x, y):
        return np.sum(np.sin(x * y) * y)
"""


def expected(x, y):
    gradient = np.cos(x * y) * y * y
    return gradient if gradient.size == x.size else gradient.sum(keepdims=True)


@pytest.mark.parametrize("sizes", [[(5, 5), (1, 5), (5, 1), (0, 0), (1, 1), (5, 5)], [(1, 4), (4, 4), (0, 1)]])
def test_whichever_call_comes_first(sizes):
    gradient, rng = s2s.grad(jitted(PRODUCT)), np.random.default_rng(0)
    for n, m in sizes:
        x, y = rng.normal(size=n), rng.normal(size=m)
        np.testing.assert_allclose(gradient(x, y), expected(x, y))
    with pytest.raises(ValueError, match="unable to broadcast"):
        gradient(np.ones(2), np.ones(3))


def test_shapes_that_differ_where_they_never_meet():
    f = jitted("""
        def f(x, y):
            n, m = x.size, y.size
            return np.sum(x * y) if n == m else np.sum(x * x)
    """)
    x = np.arange(3.0)
    np.testing.assert_allclose(s2s.grad(f)(x, x + 1), x + 1)
    np.testing.assert_allclose(s2s.grad(f)(x, np.ones(4)), 2 * x)


def test_an_array_that_grows_by_broadcasting_in_a_loop():
    f = jitted("""
        def f(x, y):
            for _ in range(3):
                x = x * y
            return np.sum(x)
    """)
    y = np.array([2.0, 3.0])
    np.testing.assert_allclose(s2s.grad(f)(y, y), y**3)
    np.testing.assert_allclose(s2s.grad(f)(np.ones(1), y), [35])


def test_an_argument_is_written_once():
    f = jitted("""
        def f(x, y, calls):
            calls[0] += 1
            return np.sum(x * y)
    """)
    calls = np.zeros(1, int)
    np.testing.assert_allclose(s2s.grad(f)(np.ones(1), np.ones(4), calls), [4])
    assert calls[0] == 1


@pytest.mark.parametrize("column", ["x[:, None]", "x.reshape(-1, 1)", "np.expand_dims(x, 1)", "np.atleast_2d(x).T"])
def test_an_axis_that_is_made_to_be_stretched_needs_no_second_compilation(column):
    f, x = jitted(f"def f(x, y):\n    return np.sum({column} * y + y * x)"), np.arange(3.0)
    np.testing.assert_allclose(s2s.grad(f)(x, x + 1), 6 + 3 * (x + 1))
    assert not any(mode.stretches for _, _, mode, _ in _TABLES[f])
