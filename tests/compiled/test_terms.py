"""Each term of a loss fuses with its reverse, where its adjoint is known beforehand."""

import numpy as np
import pytest

import s2s
from s2s.differentiate import sweeps
from tests.support.modules import jitted
from tests.support.slopes import slope, slopes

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


FIT = """
    def f(x, shift, data):
        total, rates = 0.0, x[1:]
        for i in range(data.size):
            model = x[0] * shift
            for k in range(rates.size - 1):
                model += math.exp(-rates[k] * data[i])
            total += (model - data[i]) ** 2
        return {result}
"""


@pytest.fixture
def rescales(monkeypatch):
    """The sums that were given an adjoint of one, as gradients were compiled."""
    found, original = [], sweeps.rescaled
    monkeypatch.setattr(sweeps, "rescaled", lambda *args: found.append(args) or original(*args))
    return found


@pytest.mark.parametrize(
    "result",
    [
        "math.sqrt(1 + total / 3)",
        "math.log(1 + total) * x[0] + shift * total",
        "math.sin(total) + np.sum(x * x) * shift",
        "max(total - 1e3, 0.0) ** 2",
        "1e-40 * total * total",
    ],
)
def test_a_function_of_a_sum_scales_the_gradient_afterwards(result, rescales):
    f, x = jitted(FIT.format(result=result)), np.linspace(0.3, 1.1, 4)
    for data in (x[:0], x[:1], x):
        by_x, by_shift = s2s.grad(f, argnums=(0, 1))(x, 0.4, data)
        np.testing.assert_allclose(by_x, slopes(lambda x, data=data: f(x, 0.4, data), x), rtol=1e-6, atol=1e-50)
        np.testing.assert_allclose(by_shift, slope(lambda s, data=data: f(x, s, data), 0.4, 1.0), rtol=1e-6, atol=1e-50)
    assert len(rescales) == 1


def test_an_infinite_factor_reaches_only_what_the_sum_reads(rescales):
    f = jitted(FIT.format(result="math.sqrt(total)"))
    gradient = s2s.grad(f)(np.array([0.0, 0.0, 5.0]), 1.0, np.ones(1))
    assert rescales and np.isnan(gradient[:2]).all() and gradient[2] == 0


@pytest.mark.parametrize(
    ("x", "k"),
    [
        (np.full(4, 0.85, np.float32), np.float32(100)),
        (np.float32([0.9, 0.1]), 100.0),
        (np.full(4, -8.5e9, np.float32), np.float32(1e-8)),
        (np.full(4, 8e-31, np.float32), np.float32(3e31)),
        (np.full(4, 4e-299), 1e300),
    ],
)
def test_a_gradient_in_range_survives_a_factor_that_comes_late(x, k, rescales):
    f = jitted("def f(x, k): return np.sqrt(np.sum(np.exp(k * x)))")
    terms = np.exp(float(k) * x.astype(float))
    np.testing.assert_allclose(s2s.grad(f)(x, k), 0.5 * terms / np.sqrt(terms.sum()) * float(k), rtol=1e-4)
    assert rescales


def test_a_factor_of_zero_hides_an_infinite_partial(rescales):
    f = jitted("""
        def f(x, rounds):
            total = 0.0
            for _ in range(rounds):
                total += math.sqrt(x[0])
            return max(total, 1.0) + x[1]
    """)
    assert s2s.grad(f)(np.zeros(2), 3).tolist() == [0.0, 1.0] and rescales
