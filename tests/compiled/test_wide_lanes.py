"""Outer loops with more than eight lanes, and rows that lanes copy. The answers come from the complex step."""

import numpy as np
import pytest

import s2s
from tests.support.modules import jitted

pytestmark = pytest.mark.slow

CLUSTERS = """
    def f(points, centres, rows, columns):
        total = 0.0
        for i in prange(rows):
            weight, row = 1.0, {row}
            for k in range(centres.shape[0]):
                distance = 0.0
                for d in range({start}, columns):
                    distance += (points[row, d] - centres[k, d]) ** 2
                weight += np.exp(-distance)
            total += np.log(weight)
        return total
"""
BLUR = """
    def f(image, weights):
        total = 0.0
        for i in range(image.shape[0]):
            for j in range({columns}):
                y = 0.0
                for k in range(weights.size):
                    y = 0.5 * y + weights[k] * image[i, j + k]
                total += y * y
        return total
"""


def check(f, *args, argnums=(0, 1)):
    rng = np.random.default_rng(1)
    for position, gradient in zip(argnums, s2s.grad(f, argnums=argnums)(*args), strict=True):
        direction = rng.normal(size=args[position].shape)
        moved = [arg + 0j if k in argnums else arg for k, arg in enumerate(args)]
        moved[position] += 1e-30j * direction
        assert np.sum(gradient * direction) == pytest.approx(np.imag(f.py_func(*moved)) / 1e-30, rel=1e-11, abs=1e-13)


@pytest.mark.parametrize(
    ("row", "start", "order", "options"),
    [("i", 0, "C", "parallel=True"), ("i - 2", 1, "C", ""), ("i * 7 % rows", 0, "C", ""), ("i", 0, "F", "")],
)
def test_rows_that_are_used_again(row, start, order, options):
    f, rng = jitted(CLUSTERS.format(row=row, start=start), options), np.random.default_rng(0)
    for rows, columns in (0, 3), (2, 0), (7, 2), (32, 3), (33, 1), (71, 3):
        points, centres = rng.normal(size=(max(rows, 2), 3)).copy(order), rng.normal(size=(4, 3))
        check(f, points, centres, rows, columns)
    text = s2s.source(f, points, centres, 1, 1, argnums=1, tuned=True)
    assert ("points_rows" in text) == (order == "C")


def test_rows_that_the_loop_never_reads_need_not_exist():
    f = jitted(CLUSTERS.format(row="i * 10**9", start=0))
    check(f, np.ones((1, 3)), np.ones((0, 3)), 40, 3)


def test_a_row_that_the_iteration_changes_is_read_afresh():
    f = jitted("""
        def f(a, w):
            total = 0.0
            for i in range(a.shape[0]):
                for k in range(w.size):
                    for d in range(a.shape[1]):
                        a[i, d] = np.sin(a[i, d] * w[k])
                        total += a[i, d]
            return total
    """)
    a, w = np.random.default_rng(0).normal(size=(37, 3)), np.array([0.7, 1.3])
    first, second = np.sin(a * w[0]), np.cos(np.sin(a * w[0]) * w[1])
    expected = [np.sum((1 + second * w[1]) * np.cos(a * w[0]) * a), np.sum(second * first)]
    np.testing.assert_allclose(s2s.grad(f, argnums=1)(a, w), expected)


@pytest.mark.parametrize("columns", ["image.shape[1] - 2", "1, image.shape[1] - 2, 2", "image.shape[1] - 3, -1, -1"])
def test_a_nested_loop_leaves_what_fills_no_wide_vector_to_narrow_ones(columns):
    f, rng = jitted(BLUR.format(columns=columns)), np.random.default_rng(0)
    for width in 1, 3, 12, 34, 35, 66, 77, 141:
        check(f, rng.normal(size=(2, width)), rng.normal(size=3))
