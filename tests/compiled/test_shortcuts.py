"""Code that is skipped, and views that are never made, must not change the value, the errors or the effects."""

import numpy as np
import pytest

import s2s
from tests.support.modules import jitted
from tests.support.slopes import slopes

WEIGHTED = """
    def f(x, w, k):
        total = 0.0
        for i in range(x.size):
            if w[i] > 0:
                y = math.exp(w[i]) * math.sin(w[i]) / w[i]
            else:
                y = -0.0
            EXTRA
            total += y * x[k[i]]
        return total
"""
X, W, K = np.array([1.0, 2.0, 3.0]), np.array([1.0, 0.0, 0.0]), np.array([0, 2, 1])


def test_a_zero_that_skips_the_reverse_keeps_its_sign(interpreted):
    f = jitted(WEIGHTED.replace("EXTRA", "total += math.atan2(y, -1.0)"))
    assert s2s.value_and_grad(f)(X, W, K)[0] == pytest.approx(f.py_func(X, W, K))


def test_bounds_are_checked_where_the_reverse_is_skipped(interpreted):
    f = jitted(WEIGHTED.replace("EXTRA", "w[3 * i]"), "boundscheck=True")
    with pytest.raises(IndexError):
        s2s.grad(f)(X, W, K)


def test_an_adjoint_that_may_be_zero_can_meet_a_vector():
    f = jitted(
        """
        def f(x, w, k):
            total = 0.0
            for i in range(x.size):
                inner = 0.0
                for j in range(w.size):
                    inner += x[k[i]] / (4.0 + w[j] ** 2) * x[i]
                total += w[i] * (inner if x[k[i]] > 0.3 else 0.0)
            return total
        """,
        "error_model='numpy'",
    )
    (x, w), k = np.random.default_rng(0).normal(size=(2, 11)), np.arange(11)[::-1].copy()
    np.testing.assert_allclose(s2s.grad(f)(x, w, k), slopes(lambda x: f.py_func(x, w, k), x), rtol=1e-6, atol=1e-9)


def test_a_slice_s_step_of_zero_raises(interpreted):
    f = jitted("""
        def f(x, other):
            return x[:: other.size][1] ** 2
    """)
    assert list(s2s.grad(f)(X, np.zeros(2))) == [0, 0, 6]
    with pytest.raises(ValueError, match="step"):
        s2s.grad(f)(X, np.zeros(0))


def test_a_write_through_the_bytes_of_an_array_is_made(interpreted):
    f = jitted("""
        def f(x, counts):
            np.frombuffer(counts, np.uint8)[0] += 1
            return x * counts[0]
    """)
    counts = np.array([2], np.int8)
    assert s2s.grad(f)(1.0, counts) == 3 and counts[0] == 3
