"""Adjoints of sliding windows, whose loops are interchanged in tiles."""

import numpy as np
import pytest

import s2s
from tests.support.modules import jitted
from tests.support.slopes import slope

pytestmark = pytest.mark.slow

FILTER = """
    def f(x, h, n):
        m, y, total = h.size, np.zeros(n), 0.0
        for j in {loop}(n):
            acc, gain = 0.0, {gain}
            for k in range(m):
                {step}
            y[j] = acc
        for j in range(1, n):
            total += np.sin(y[j]) * y[j - 1]
        return total
"""
TAP = "acc += gain * h[k] * x[j + k]"


def assert_right(f, x, h, *others):
    rng = np.random.default_rng(1)
    d_x, d_h = s2s.grad(f, (0, 1))(x, h, *others)
    v, w = rng.normal(size=x.shape), rng.normal(size=h.shape)
    assert np.sum(d_x * v) == pytest.approx(slope(lambda x: f(x, h, *others), x, v, 1e-5), rel=1e-6, abs=1e-7)
    assert np.sum(d_h * w) == pytest.approx(slope(lambda h: f(x, h, *others), h, w, 1e-5), rel=1e-6, abs=1e-7)


def is_tiled(f, *args):
    return ", 1024):" in s2s.source(f, *args, argnums=(0, 1), tuned=True)


@pytest.mark.parametrize(
    ("loop", "gain", "step", "tiled"),
    [
        ("range", "1.0", TAP, True),
        ("prange", "np.cos(0.1 * j)", TAP, True),
        ("range", "1.0", "acc += h[k] * x[j - k]", True),  # wraps round at the start
        ("range", "1.0", "acc += np.tanh(h[k] * x[j + k]) * x[j]", True),
        ("range", "2.0 if j % 3 else -1.0", "if h[k] * x[j + k] > 0: " + TAP, True),
        ("range", "x[j]", TAP, False),  # the gain's adjoint is a sum over the window
        ("range", "1.0", "acc = 0.5 * acc + h[k] * x[j + k]", False),
        ("range", "1.0", "acc += h[k] * x[2 * j + k]", False),
    ],
)
def test_a_filter(loop, gain, step, tiled):
    f = jitted(FILTER.format(loop=loop, gain=gain, step=step), f"parallel={loop == 'prange'}")
    rng = np.random.default_rng(0)
    assert is_tiled(f, np.ones(9), np.ones(3), 2) is tiled
    for n, m in ((0, 3), (5, 0), (3, 9), (10, 9), (1024, 1), (1025, 5), (4200, 3)):
        assert_right(f, rng.normal(size=2 * n + m), 0.3 * rng.normal(size=m), n)


@pytest.mark.parametrize(
    "row", ["r = i + a", "r = i + a - 1\n                        if r < 0: continue", "r = max(i - a, 0)"]
)
def test_an_image(row):
    f = jitted(f"""
        def f(x, h):
            total = 0.0
            for i in range(x.shape[0] - h.shape[0] + 1):
                for j in range(x.shape[1] - h.shape[1] + 1):
                    acc = 0.0
                    for a in range(h.shape[0]):
                        {row}
                        for b in range(h.shape[1]):
                            acc += h[a, b] * x[r, j + b]
                    total += np.sin(acc)
            return total
    """)
    rng = np.random.default_rng(0)
    assert is_tiled(f, np.ones((3, 3)), np.ones((2, 2)))
    for shape in ((3, 4), (4, 6), (5, 30), (4, 1100)):
        assert_right(f, rng.normal(size=shape), 0.3 * rng.normal(size=(3, 4)))


def test_a_filter_that_overwrites_its_signal():
    f = jitted("""
        def f(x, h):
            y = x.copy()
            for j in range(y.size - h.size):
                acc = 0.0
                for k in range(h.size):
                    acc += h[k] * y[j + k]
                y[j] = acc
            return np.sum(y * y * x)
    """)
    rng = np.random.default_rng(0)
    assert_right(f, rng.normal(size=1100), 0.3 * rng.normal(size=5))
