"""Loops that run as vectors although their iterations share, or might share, memory."""

import numpy as np
import pytest

import s2s
from tests.support.modules import jitted
from tests.support.slopes import slope

pytestmark = pytest.mark.slow

LEVELS = """
    def f(x, levels, turns):
        u = np.empty((3, x.size + 1))
        for k in range(3):
            u[k, 0], u[k, 1:] = 0.1, x * (k + 1)
        for n in range(turns.shape[0]):
            new, old = turns[n, 0], turns[n, 1]
            {names}
            for j in range(1, x.size - 1):
                {new}j] = 0.3 * {old}j - 1] * {old}j + 1] + 0.2 * {new}j] + {old}j]
                levels[n, j] = {new}j]
        return np.sum(u * u)
"""
VIEWS = LEVELS.format(names="a, b = u[new, 1:] if n % 2 else u[new], u[old]", new="a[", old="b[")
ROWS = LEVELS.format(names="", new="u[new, ", old="u[old, ")
TREE = """
    def f(x, first):
        v, p = x.copy(), x[0]
        for level in range(x.size - {reach}, 0, -1):
            for j in range(max(first, 0), level):
                v[j] = max(p * v[j + {reach}] + 0.4 * v[j] * v[j + 1], -0.9 * x[j])
        return np.sum(v * v)
"""


def assert_right(f, x, *rest):
    direction = np.cos(np.arange(x.size))
    value, gradient = s2s.value_and_grad(f)(x, *rest)
    assert value == pytest.approx(f.py_func(x, *rest), rel=1e-12)
    assert gradient @ direction == pytest.approx(slope(lambda y: f.py_func(y, *rest), x, direction, 1e-6), rel=1e-6)


@pytest.mark.parametrize(("text", "test"), [(VIEWS, "overlap("), (ROWS, " == ")], ids=["views", "rows"])
def test_levels_that_take_turns_are_vectors_only_while_they_differ(text, test):
    f, turns = jitted(text), np.array([[0, 1], [2, 0], [1, 1], [-1, 2], [0, -3], [1, 2]])
    tuned = s2s.source(f, np.ones(3), np.ones((6, 3)), turns, tuned=True)
    assert "shifted(" in tuned and test in tuned
    for size in (2, 9, 10, 29):
        assert_right(f, 0.1 * np.sin(np.arange(size) + 1.0), np.zeros((6, size)), turns)


@pytest.mark.parametrize("reach", [1, 3])
def test_a_sweep_in_place_and_its_reverse_are_vectors(reach):
    f = jitted(TREE.format(reach=reach))
    assert "shifted(" in s2s.source(f, np.ones(3), 0, tuned=True)
    for size, first in ((3, 0), (9 + reach, 0), (30, 0), (30, 5)):
        assert_right(f, 0.5 * np.sin(np.arange(size) + 1.0), first)


@pytest.mark.parametrize(
    "body",
    [
        "v[j + 1] = 0.5 * v[j] * x[j] + v[j + 1]",
        "v[j] = v[j] * x[j]; w[j] = v[j] * v[j + 1]; v[j + 1] += w[j]",
        "v[j] = v[j] * x[j]; w[j] = v[j] * v[j + 1]",
    ],
)
def test_what_an_iteration_hands_to_the_next_is_kept(body):
    f = jitted(f"""
        def f(x):
            v, w = x.copy(), np.zeros(x.size)
            for j in range(x.size - 1):
                {body}
            return np.sum(v * v + w * x)
    """)
    assert_right(f, 0.9 * np.sin(np.arange(27) + 1.0))
