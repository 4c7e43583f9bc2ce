"""Values that pass from one iteration to the next in a register, and slices that are seldom broadcast."""

import numpy as np
import pytest

import s2s
from tests.compiled.test_interiors import assert_right, wave
from tests.support.modules import jitted

pytestmark = pytest.mark.slow

SWEEP = """
    def f(x, row):
        y = x.copy()
        z = y[row]
        for i in range(1, x.shape[0]):
            for j in range(1, x.shape[1] - 1):
                {}
        return np.sum(y * y * x)
"""


@pytest.mark.parametrize(
    ("body", "carried"),
    [
        ("y[i, j] += 0.5 * y[i, j - 1] * y[i - 1, j] + 0.2 * y[i, j + 1]", True),
        ("y[i, j + 1] = 0.5 * x[i, j] + y[i, j - 1]; y[i - 1, j] *= y[i, j]", True),
        ("y[i, j] = np.sin(y[i, j - 1]); y[row, j] *= 0.5", False),
        ("y[i, j] = np.sin(y[i, j - 1]); z[j] *= 0.5", False),
        ("y[i, j - 1] *= x[i, j]; y[i, j] += np.sin(y[i, j - 1]); y[i, j - x.shape[1]] *= 0.5", False),
        ("y[i, j] = np.sin(y[i, j - 1])\n                if x[i, j] > 0: y[i, j] = x[i, j]", False),
    ],
)
def test_a_recurrence_sees_every_store(body, carried):
    f = jitted(SWEEP.format(body))
    assert not carried or "y_last" in s2s.source(f, np.ones((2, 2)), 1, tuned=True)
    for width in (0, 2, 3, 4, 12):
        assert_right(f, wave(3, width), 1)


def test_a_carried_value_is_rounded_as_its_array_would():
    f = jitted("""
        def f(x):
            y = np.ones(x.size, np.float32)
            for j in range(1, x.size):
                y[j] = y[j - 1] * x[j] + 1e-9
            return np.float64(y[-1])
    """)
    x = 1 + wave(30)
    value, gradient = s2s.value_and_grad(f)(x)
    assert value == f(x)
    np.testing.assert_allclose(gradient[1:], np.prod(x[1:]) / x[1:], rtol=1e-5)


def test_shifted_slices_merge_their_additions_unless_they_are_broadcast():
    f = jitted("""
        def f(x, w):
            u, y = x.copy(), np.zeros(w.size)
            for _ in range(2):
                y += w * (u[1:] - u[:-1]) ** 2
                u *= np.cos(u)
            return np.sum(y * y)
    """)
    assert "shifted(" in s2s.source(f, np.ones(3), np.ones(2), tuned=True)
    for n, m in ((1, 0), (2, 1), (2, 20), (9, 8), (21, 20)):
        assert_right(f, wave(n), wave(m) + 1)
