"""Each term of a loss fuses with its reverse, where its adjoint is known beforehand."""

import numpy as np
import pytest

import s2s
from tests.support.modules import jitted
from tests.support.slopes import slopes

TERMS = """
    def f(x, w):
        y, a = x.copy(), 0.0
        for i in range(y.size):
            a += math.erf(y[i] * w[0])
        b = {start}
        {between}
        for i in range(1, y.size):
            b += y[i] * y[i - 1]
        return {result}
"""


@pytest.mark.parametrize(
    ("start", "between", "result", "fused"),
    [
        ("0.0", "", "a + b", True),
        ("2 * a", "", "b / 3 - a", True),
        ("0.0", "", "w[1] * a + math.sin(b)", True),
        ("0.0", "", "a * x[0] + b", True),
        ("0.0", "", "a * b", False),
        ("a", "", "b * b", False),
        ("0.0", "y[0] = 2.0", "a + b", False),
        ("0.0", "y[0] += x[-1] ** 2", "a + b", False),
        ("0.0", "y[0] = a", "b", False),
        ("0.0", "for i in range(2): b += a * x[0]", "a + b", False),
        ("a", "for i in range(2): b *= x[0]", "b", False),
        ("0.0", "if x[0] > 0: b = math.exp(a)", "a + b", False),
    ],
)
def test_an_earlier_term_fuses_if_its_adjoint_needs_nothing_that_comes_later(start, between, result, fused):
    f, w = jitted(TERMS.format(start=start, between=between, result=result)), np.array([0.7, 1.3])
    text = s2s.source(f, w, w)
    assert (text.index("exp(-") < text.index("range(1, ")) is fused
    for size in (1, 2, 5):
        x = np.linspace(0.3, 1.1, size)
        by_x, by_w = s2s.grad(f, argnums=(0, 1))(x, w)
        np.testing.assert_allclose(by_x, slopes(lambda x: f(x, w), x), rtol=1e-6, atol=1e-9)
        np.testing.assert_allclose(by_w, slopes(lambda w, x=x: f(x, w), w), rtol=1e-6, atol=1e-9)


def test_the_terms_of_an_iteration_that_is_replayed():
    f = jitted("""
        def f(x):
            state = 0.5
            for t in range(3):
                total = state
                for i in range(x.size):
                    total += math.sin(x[i] * state)
                for i in range(x.size):
                    total -= x[i] ** 2 * t
                state = total / 4
            return state * state
    """)
    x = np.linspace(0.3, 1.1, 4)
    np.testing.assert_allclose(s2s.grad(f)(x), slopes(f, x), rtol=1e-6)


def test_a_term_of_weight_zero_adds_nothing_at_a_singular_point():
    f = jitted("""
        def f(x, weight):
            return weight * np.sum(np.sqrt(x)) + np.sum(x * x)
    """)
    assert s2s.grad(f)(np.array([0.0, 4.0]), 0.0).tolist() == [0.0, 8.0]
