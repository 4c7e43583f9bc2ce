"""Lanes that lie apart: long rows, records of fields, and interpolation. The answers come from the complex step."""

import numpy as np
import pytest

import s2s
from tests.compiled.test_wide_lanes import check
from tests.support.modules import jitted

pytestmark = pytest.mark.slow

FILTERS = """
    def f(signals, gains):
        out, total = np.zeros_like(signals), 0.0
        for b in range(signals.shape[0]):
            y = gains[b]
            for t in {}:
                y = 0.5 * np.sin(y * signals[b, t]) + signals[b, t - 1]
                out[b, t] = y
        for b in range(signals.shape[0]):
            for t in range(signals.shape[1]):
                total += out[signals.shape[0] - 1 - b, t] ** 2 * (t + b)
        return total
"""
SPRINGS = """
    def f(points, rest, ends):
        total = 0.0
        for e in range(ends.shape[0]):
            a, b = ends[e, 0], ends[e, 1]
            dx, dy, dz = {0} - {1}, {2} - {3}, {4} - {5}
            total += np.log(1 + np.exp(np.sqrt(dx * dx + dy * dy + dz * dz + 1) - rest[e]))
        return total
"""
SAMPLES = """
    def f(image, weights, places):
        total = 0.0
        for k in range(places.shape[0]):
            x, y = places[k, 0], places[k, 1]
            i, j = {0}(x), {0}(y)
            fx, fy = x - i, y - j
            top = (1 - fy) * image[i, j] + fy * image[i, j + 1]
            bottom = (1 - fy) * image[i + 1, j] + fy * image[i + 1, j + 1]
            total += np.exp(weights[k] * ((1 - fx) * top + fx * bottom))
        return total
"""
EDGES = """
    def f(field, lengths, cells):
        total = 0.0
        for e in range(cells.shape[0]):
            left, right = cells[e, 0], cells[e, 1]
            for k in range(field.shape[1]):
                total += ((field[right, k] - field[left, k]) / lengths[e]) ** 2
        return total
"""


@pytest.mark.parametrize("span", ["range(1, signals.shape[1])", "range(signals.shape[1] - 1, 0, -1)"])
def test_long_rows_go_through_tiles(span):
    f, rng = jitted(FILTERS.format(span)), np.random.default_rng(0)
    for rows, columns in (0, 5), (3, 1), (8, 65), (33, 66), (37, 135):
        check(f, args := rng.normal(size=(rows, columns)), rng.normal(size=rows))
    assert "rows_to_lanes" in s2s.source(f, args, args[:, 0].copy(), tuned=True)


@pytest.mark.parametrize(("form", "shape"), [("points[{}, {}]", (30, 3)), ("points[3 * {} + {}]", 90)])
def test_the_fields_of_a_record_move_together(form, shape):
    f = jitted(SPRINGS.format(*(form.format(end, k) for k in range(3) for end in "ab")))
    rng = np.random.default_rng(0)
    for count, lowest in (0, 0), (5, 0), (43, 0), (43, -30):
        args = rng.normal(size=shape), rng.normal(size=count), rng.integers(lowest, 30, (count, 2), dtype=np.int32)
        check(f, *args)
    assert "gather_run" in s2s.source(f, *args, tuned=True)


@pytest.mark.parametrize("whole", ["int", "math.floor"])
def test_interpolation_on_both_sides_of_zero(whole):
    f, rng = jitted(SAMPLES.format(whole)), np.random.default_rng(0)
    for count, lowest in (3, 0), (45, 0), (45, -5):
        args = rng.normal(size=(7, 6)), 0.3 * rng.normal(size=count), rng.uniform(lowest, 5, (count, 2))
        check(f, *args)
    assert "beside" in s2s.source(f, *args, tuned=True)


def test_rows_behind_a_table_are_asked_for_early():
    f, rng = jitted(EDGES), np.random.default_rng(0)
    for count in 0, 3, 40:
        args = rng.normal(size=(5000, 17)), rng.uniform(1, 2, count), rng.integers(-5000, 5000, (count, 2))
        check(f, *args)
    assert "prefetch" in s2s.source(f, *args, tuned=True)
