"""Periodic and clamped indices in parallel loops, and loops over constant tables."""

import numpy as np
import pytest

import s2s
from tests.compiled.test_interiors import assert_right, wave
from tests.hunt import races
from tests.support.modules import jitted

pytestmark = pytest.mark.slow

STENCIL = """
    def f(x):
        n, total = x.size, 0.0
        for row in prange({}):
            i = np.int64(row)
            total += x[i] * np.sin(x[{}] - 0.5 * x[{}])
        return total
"""
STREAM = """
    def f(x):
        n, y = x.shape[0], np.zeros(x.shape)
        for row in prange(n):
            i = np.int64(row)
            for k in range(3):
                y[{}] = (C[k] + W[k]) * x[i, k] * x[i, k] + x[i, 0] * C[k]
        return np.sum(np.sin(y) * x)
"""
TABLES = {"C": np.array([-1, 0, 2]), "W": np.array([0.5, 0.0, 2.0])}


@pytest.mark.parametrize(
    ("parts", "in_place"),
    [
        (("n", "(i + 1) % n", "(i - 2) % n"), True),
        (("n - 1", "(i + n - 1) % n", "i + 1"), True),
        (("n", "min(i + 2, n - 1)", "max(i - 1, 0)"), True),
        (("n", "min(max(i - 2, 0), n - 1)", "(i + 1) % n"), True),
        (("n", "(i + 1) % n", "i % 5"), False),
        (("n", "(i + 1) % (n - 9)", "i"), False),
        (("n", "min(i + 1, n - 9)", "i"), False),
        (("n", "max(i - 1, 9)", "i"), False),
        (("n", "(i + n // 2) % n", "i"), False),
    ],
)
def test_threads_share_the_shadow_of_a_stencil_only_if_it_is_narrow(interpreted, parts, in_place):
    f = jitted(STENCIL.format(*parts), "parallel=True")
    with races.watched():
        assert ("d_x_copies" not in s2s.source(f, np.ones(20), tuned=True)) == in_place
        for n in (10, 13, 19, 24, 25):
            assert_right(f, wave(n))


@pytest.mark.parametrize(
    ("index", "owned"),
    [
        ("(i + C[k]) % n, k", True),
        ("(C[k] - i) % n, k", True),
        ("(i + C[k]) % n, 0", False),
        ("(2 * i + C[k]) % n, k", False),
        ("(i + C[k]) % (n - 1), k", False),
        ("(i + C[i % 3]) % n, k", False),
    ],
)
def test_a_rotated_store_needs_no_atomics(index, owned):
    f = jitted(STREAM.format(index), "parallel=True", **TABLES)
    assert ("atomic_take" not in s2s.source(f, np.ones((3, 3)), tuned=True)) == owned
    for n in (1, 2, 11, 24) if owned else ():
        assert_right(f, wave(n, 3))


@pytest.mark.parametrize("kind", [np.int64, np.int8])
def test_a_loop_over_a_table_is_unrolled(kind):
    f = jitted(STREAM.format("(i + C[k]) % n, k"), C=TABLES["C"].astype(kind), W=TABLES["W"].astype(np.float32))
    assert "C = np.array" not in s2s.source(f, np.ones((3, 3)), tuned=True)
    for n in (1, 2, 11, 24):
        assert_right(f, wave(n, 3))


def test_a_table_too_large_to_be_frozen_is_read_at_each_call():
    table = np.zeros(200_000, np.int64)
    f = jitted(STREAM.format("(i + C[k]) % n, k"), C=table, W=TABLES["W"])
    assert "= C[" in s2s.source(f, np.ones((3, 3)), tuned=True)
