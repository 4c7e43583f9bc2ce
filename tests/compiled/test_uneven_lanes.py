"""Outer loops that run as vectors although their inner loops end at different times."""

import numpy as np
import pytest

import s2s
from s2s.compiler.pipeline import Mode
from s2s.compiler.specialised import Gradients
from tests.support.modules import jitted

pytestmark = pytest.mark.slow

ROOTS = """
    def f(a):
        total = 0.0
        for i in prange(a.size):
            x = a[i]
            while abs(x * x - a[i]) > 1e-13 * a[i]:
                x = 0.5 * (x + a[i] / x)
            total += x
        return total
"""
WALKS = """
    def f(x, w, ends):
        total = 0.0
        for i in range(x.size):
            y = x[i]
            for k in range({bounds}):
                y = np.sin(y * w[k % 5]) + 0.3 * y
                if {leaves}:
                    break
                if ends[i] % 2:
                    n = 0
                    while n < ends[i] - k:
                        y, n = y * np.cos(y), n + 3
            total += y * y
        return total
"""


def test_newton_steps_for_each_element():
    f = jitted(ROOTS, "parallel=True")
    assert "push_lanes" in s2s.source(f, np.ones(1), tuned=True)
    for size in (0, 1, 8, 13, 3001):
        a = np.random.default_rng(size).permutation(np.geomspace(2, 1e12, size))
        value, gradient = s2s.value_and_grad(f)(a)
        assert value == pytest.approx(np.sqrt(a).sum(), rel=1e-13)
        np.testing.assert_allclose(gradient, 0.5 / np.sqrt(a), rtol=1e-9)


@pytest.mark.parametrize(
    ("bounds", "leaves"),
    [
        ("ends[i]", "False"),
        ("i + 1, 12", "False"),
        ("i - 2, 12", "k > ends[i] + 4"),
        ("9", "y > 0.7"),
        ("ends[i], 1, -2", "k == i"),
        ("i - 7, ends[i], 3", "y < -0.9"),
        ("i % 2, 2**63 - 1, 3", "k > ends[i]"),
    ],
)
def test_bounds_and_exits_that_differ(bounds, leaves):
    f, rng = jitted(WALKS.format(bounds=bounds, leaves=leaves)), np.random.default_rng(0)
    gradient = Gradients(f, (0, 1), False, Mode(vectors="wherever possible"))
    for size in (3, 8, 27):
        x, w, ends = rng.normal(size=size), rng.normal(size=5), rng.integers(-2, 9, size)
        value, (d_x, d_w) = gradient((x, w, ends))
        assert value == pytest.approx(f(x, w, ends), rel=1e-13)
        u, v = rng.normal(size=size), rng.normal(size=5)
        expected = (f(x + 1e-6 * u, w + 1e-6 * v, ends) - f(x - 1e-6 * u, w - 1e-6 * v, ends)) / 2e-6
        assert d_x @ u + d_w @ v == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("bounds", "test"), [("i", "True"), ("i + 1, n", "True"), ("i + 1, n", "wanted[i]")])
def test_each_pair_once_in_any_dimension(bounds, test):
    f = jitted(f"""
        def f(x, wanted):
            total, n = 0.0, x.shape[0]
            for i in range(n):
                if {test}:
                    for j in range({bounds}):
                        total += np.exp(-np.sum((x[i] - x[j]) ** 2))
            return total
    """)
    gradient = Gradients(f, 0, False, Mode(vectors="wherever possible"))
    for n in (0, 1, 8, 21):
        x, wanted = np.random.default_rng(n).normal(size=(n, 3)), (np.arange(n) % 5 > 1) | (test == "True")
        gaps, below = x[:, None] - x, np.tri(n, k=-1)
        terms = np.exp(-np.sum(gaps**2, -1)) * (below if bounds == "i" else below.T) * wanted[:, None]
        np.testing.assert_allclose(gradient((x, wanted))[1], -2 * np.einsum("ij,ijk->ik", terms + terms.T, gaps))
    assert test != "True" or "lane_max" in s2s.source(f, x, wanted, tuned=True)


def test_a_lane_that_has_left_raises_nothing():
    f = jitted("""
        def f(x, counts):
            total = 0.0
            for i in range(x.size):
                y = x[i]
                for k in range(counts[i]):
                    y = np.sqrt(1 + y * y) / (counts[i] - k)
                total += y
            return total
    """)
    x, counts = np.linspace(1, 2, 19), np.arange(19) % 2
    assert "lane_max" in s2s.source(f, x, counts, tuned=True)
    np.testing.assert_allclose(s2s.grad(f)(x, counts), np.where(counts, x / np.sqrt(1 + x * x), 1))


def test_each_iteration_chooses_the_size_of_its_array():
    f = jitted("""
        def f(x, counts):
            total = 0.0
            for i in range(x.size):
                powers = np.zeros(counts[i])
                for k in range(counts[i]):
                    powers[k] = np.sin(x[i] * k)
                for k in range(counts[i]):
                    total += powers[k] * powers[k // 2]
            return total
    """)
    x, counts = np.linspace(1, 2, 19), np.arange(19) % 3 * 2
    gradient = Gradients(f, (0,), False, Mode(vectors="wherever possible"))
    expected = [
        sum(np.imag(np.sin(z * k) * np.sin(z * (k // 2))) for k in range(n))
        for z, n in zip(x + 1e-30j, counts, strict=True)
    ]
    np.testing.assert_allclose(gradient((x, counts))[1][0], np.array(expected) / 1e-30)
    with pytest.raises(ValueError, match="negative dimensions"):
        gradient((x, np.where(np.arange(19) == 3, -1, counts)))
