"""Indices that might wrap round: some are proved not to, and others are tested before their loop."""

import numpy as np
import pytest

import s2s
from tests.compiled.test_interiors import assert_right, wave
from tests.support.modules import jitted

pytestmark = pytest.mark.slow

LOOP = """
    def f(x, a, b):
        n, y, total = x.size, x.copy(), 0.0
        for j in range({}):
            {}
        return total + np.sum(y * y * x)
"""


@pytest.mark.parametrize(
    ("bounds", "body"),
    [
        ("a, b", "total += x[j] * x[j - 1]"),
        ("a, b", "y[j] = x[j] * x[j + 1] + j"),
        ("b", "y[a + j] = x[a + j - 1] * x[a + j + 1] + x[j] * x[b - 1 - j]"),
        ("b", "y[a - j] += x[2 * j + a] * x[j]"),
        ("b", "y[a + j] = 0.5 * y[j] * y[a + j + 1] + x[j]"),
        ("b", "if j + a > 0: y[a + j] *= x[a + j - 1]"),
    ],
)
def test_an_index_may_start_on_either_side_of_zero(bounds, body):
    f = jitted(LOOP.format(bounds, body))
    for a in (-12, -1, 0, 1, 3, 19):
        for b in (-3, 0, 1, 8, 19):
            assert_right(f, wave(60), a, b)


def test_a_flat_stencil_runs_as_vectors():
    f = jitted("""
        def f(x, rows, width):
            y = np.zeros(x.size)
            for _ in range(2):
                for i in range(rows):
                    for j in range(1, width - 1):
                        k = i * width + j
                        y[k] = 0.5 * y[k] + x[k - 1] * x[k + 1] + x[k - width] * x[k + width]
            return np.sum(y * y)
    """)
    assert "shifted(" in s2s.source(f, np.ones(3), 1, 1, tuned=True)
    for width in (1, 3, 10, 21):
        assert_right(f, wave(5 * width), 4, width)


@pytest.mark.parametrize(
    ("inner", "index", "proved"),
    [
        ("i + 1", "i - j", True),
        ("min(i + 1, 4)", "i - j", True),
        ("max(i - 3, 0), i", "j - i + 3", True),
        ("i, -1, -1", "i - j", True),
        ("i + 2", "i - j", False),
        ("max(i + 1, 4)", "i - j", False),
        ("min(i - 3, 0), i", "j - i + 3", False),
        ("i + 1, -1, -1", "i - j", False),
    ],
)
def test_the_bounds_of_a_loop_limit_a_difference(inner, index, proved):
    f = jitted(f"""
        def f(x):
            y = x.copy()
            for i in range(x.size - 2):
                for j in range({inner}):
                    y[i] = 0.5 * y[i] + x[{index}] * y[i - 1]
            return np.sum(y * y)
    """)
    assert not proved or f"x[unsigned({index})]" in s2s.source(f, np.ones(3), tuned=True)
    assert_right(f, wave(23))


@pytest.mark.parametrize("kind", [np.int32, np.uint32, np.int8])
def test_narrow_bounds(kind):
    f = jitted("""
        def f(x, starts):
            total = 0.0
            for g in range(starts.size - 1):
                row = 0.0
                for p in range(starts[g], starts[g + 1]):
                    row += x[p] * x[p + 1] * p
                total += np.sin(0.1 * row)
            return total
    """)
    assert_right(f, wave(40), np.array([0 if kind is np.uint32 else -5, 3, 3, 22, 20, 38], kind))
