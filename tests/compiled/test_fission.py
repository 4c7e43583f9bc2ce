"""Scalar loops whose elementary functions get a vector loop. The judge is the same text, run on complex numbers."""

import numpy as np
import pytest

import s2s
from tests.support.modules import jitted

LOOPS = {
    "after a recurrence": """
        def f(p, x):
            h, total = 1.0, 0.0
            for i in range(1, x.shape[0]):
                h = 0.2 + p[0] * x[i - 1, 0] ** 2 + p[1] * h
                total += np.log(h) + x[i, 0] ** 2 / h
            return total
    """,
    "before a recurrence": """
        def f(p, x):
            y, total = 0.0, 0.0
            for i in range(x.shape[0]):
                y = np.exp(-p[0] * x[i, 1] ** 2) * (y + p[1])
                total += y * y
            return total
    """,
    "between inner loops": """
        def f(p, x):
            total = 0.0
            for i in range(x.shape[0]):
                z = 0.0
                for k in range(p.size):
                    z += p[k] * x[i, k]
                total += np.log(1 + np.exp(z)) if i % 3 else z
            return total
    """,
    "between recurrences": """
        def f(p, x):
            u, v = 0.0, 0.0
            for i in range(x.shape[0]):
                u = 0.5 * u + p[0] * x[i, 0]
                v = p[1] * v + np.exp(u) * x[i, 2]
            return v
    """,
}


def complex_step(f, p, x):
    return [f.py_func(p + 1e-30j * unit, x).imag * 1e30 for unit in np.eye(p.size)]


@pytest.mark.parametrize("name", LOOPS)
def test_whole_strips_and_parts_of_one(name):
    f, p = jitted(LOOPS[name]), np.array([0.3, 0.6, -0.4])
    gradient = s2s.value_and_grad(f)
    for n in (1, 2, 31, 32, 33, 101):
        x = np.random.default_rng(n).normal(size=(n, 3))
        value, found = gradient(p, x)
        assert value == pytest.approx(f(p, x), rel=1e-13)
        np.testing.assert_allclose(found, complex_step(f, p, x), rtol=1e-11)
    assert "for strip in" in s2s.source(f, p, x, tuned=True)


def test_a_call_within_the_recurrence():
    f = jitted(LOOPS["between recurrences"].replace("0.5 * u", "0.1 * np.cos(v)"))
    p, x = np.array([0.3, 0.6]), np.random.default_rng(0).normal(size=(70, 3))
    np.testing.assert_allclose(s2s.grad(f)(p, x), complex_step(f, p, x), rtol=1e-11)


def test_nothing_is_written_past_an_iteration_that_raises():
    f = jitted("""
        def f(x, out):
            h, total = 0.0, 0.0
            for i in range(x.size):
                h = 0.5 * h + x[i]
                out[i] = h
                total += 1 / np.log(x[i]) + np.exp(h)
            return total
    """)
    x, out = np.array([2.0, 1.0, 2.0, 2.0]), np.zeros(4)
    with pytest.raises(ZeroDivisionError):
        s2s.grad(f)(x, out)
    np.testing.assert_array_equal(out, [2, 2, 0, 0])


def test_an_index_is_not_followed_past_a_check_that_fails():
    f = jitted("""
        def f(x, counts, where):
            h, total = 0.0, 0.0
            for i in range(counts.size):
                total += h / np.log(counts[i])
                h = 0.5 * h + x[where[i]]
            return total
    """)
    with pytest.raises(ZeroDivisionError):
        s2s.grad(f)(np.ones(1), np.array([2.0, 1.0, 2.0]), np.array([0, 2**40, 0]))


def test_a_range_that_ends_near_the_largest_integer():
    f = jitted("""
        def f(p, start):
            h, total = 1.0, 0.0
            for i in range(start, start + 70):
                h = p * h + i % 3
                total += np.log(h)
            return total
    """)
    start = 2**63 - 72
    assert s2s.grad(f)(0.5, start) == pytest.approx(f.py_func(0.5 + 1e-30j, start).imag * 1e30)
