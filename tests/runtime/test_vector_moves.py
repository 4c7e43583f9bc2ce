"""Lanes that lie apart, and conversions of whole vectors. The answers come from NumPy's indexing, a lane at a time."""

import numpy as np
import pytest
from numba import njit

from s2s import runtime
from s2s.runtime import beside, each, first_lanes, gather, gather_run, ramp, scatter, scatter_add

MASKS = [[1] * 8, [0, 1, 1, 0, 1, 0, 0, 1], [0] * 8]
ROWS = [[5, 0, 3, 3, 8, 1, 2, 4], [5, -1, 3, 3, -9, 1, 2, 4]]


def cases(dtype):
    """A lane that is not in the mask has an index far outside the array."""
    rng = np.random.default_rng(0)
    for mask in np.array(MASKS, dtype=bool):
        for rows in ROWS:
            for columns in rng.integers(1, 4, 8), rng.integers(-2, 2, 8):
                a = rng.integers(1, 99, (9, 7)).astype(dtype)
                yield mask, a, np.where(mask, rows, 10**12), np.where(mask, columns, -(10**12))


@pytest.mark.parametrize("order", "CF")
def test_an_index_beside_another(jit, order):
    @jit
    def move(mask, a, rows, columns, out):
        lanes, every = ramp(0, 1), first_lanes(8)
        active, i, j = gather(every, mask, lanes), gather(every, rows, lanes), gather(every, columns, lanes)
        scatter(active, out, gather(active, a, i, beside(j, -1)), lanes)
        scatter_add(active, a, 0.5, i, beside(j, 2))

    for mask, a, rows, columns in cases(float):
        out, after, a = np.zeros(8), a.copy(), a.copy(order)
        expected = a[rows[mask], columns[mask] - 1]
        np.add.at(after, (rows[mask], columns[mask] + 2), 0.5)
        move(mask, a, rows, columns, out)
        assert (out[mask].tolist(), a.tolist()) == (expected.tolist(), after.tolist())


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "count"), [(np.float64, 2), (np.float32, 2), (np.float32, 4)])
def test_runs_of_neighbours(jit, dtype, count):
    store, add = runtime.scatter_run, runtime.scatter_add_run

    @jit
    def move(mask, a, rows, columns, out, sums):
        lanes, every = ramp(0, 1), first_lanes(8)
        active, i, j = gather(every, mask, lanes), gather(every, rows, lanes), gather(every, columns, lanes)
        fields = gather_run(active, a, count, i, j)
        store(active, out, fields, lanes, 1)
        add(active, sums, fields, i, j)

    for mask, a, rows, columns in cases(dtype):
        out, sums, after = np.zeros((8, 6), dtype), np.ones_like(a), np.ones_like(a)
        index, expected = (rows[mask, None], columns[mask, None] + np.arange(count)), out.copy()
        expected[mask, 1 : 1 + count] = a[index]
        np.add.at(after, index, a[index])
        move(mask, a, rows, columns, out, sums)
        assert (out.tolist(), sums.tolist()) == (expected.tolist(), after.tolist())


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rows_through_a_tile(jit, dtype):
    fill, store, add = runtime.rows_to_lanes, runtime.lanes_to_rows, runtime.add_lanes_to_rows

    @jit
    def move(mask, a, rows, start, count, tile, out, sums):
        lanes, every = ramp(0, 1), first_lanes(8)
        active, i = gather(every, mask, lanes), gather(every, rows, lanes)
        fill(active, tile, count, a, i, start)
        store(active, tile, count, out, lanes, start)
        add(active, tile, count, sums, i, start)

    for mask, a, rows, _ in cases(dtype):
        for start, count in (0, 7), (1, 4), (2, 3), (3, 9), (8, 2), (0, 0):
            out, sums, after = np.zeros((8, 7), dtype), np.ones_like(a), np.ones_like(a)
            piece, expected = slice(start, start + count), out.copy()
            expected[mask, piece] = a[rows[mask], piece]
            np.add.at(after, rows[mask], expected[mask])
            move(mask, a, rows, start, count, np.full((9, 8), np.nan, dtype), out, sums)
            assert (out.tolist(), sums.tolist()) == (expected.tolist(), after.tolist())


def test_conversions_hold_over_the_whole_range(jit):
    @jit
    def convert(floats, integers, to_integers, to_floats):
        for first in range(0, floats.size, 8):
            active, i = first_lanes(8), ramp(first, 1)
            scatter(active, to_integers, each(np.int64, gather(active, floats, i)), i)
            scatter(active, to_floats, each(np.float64, gather(active, integers, i)), i)

    rng = np.random.default_rng(0)
    floats = rng.uniform(-1, 1, 63 * 16) * 2.0 ** np.repeat(np.arange(63), 16)
    integers = rng.integers(-(2**63), 2**63, floats.size) >> np.repeat(np.arange(63), 16)
    integers[:4] = -(2**63), 2**63 - 1, 0, -1
    for given in floats, floats.astype(np.float32):
        to_integers, to_floats = np.empty_like(integers), np.empty_like(floats)
        convert(given, integers, to_integers, to_floats)
        assert to_integers.tolist() == [int(x) for x in given]
        assert to_floats.tolist() == [float(k) for k in integers.tolist()]


def test_a_nan_becomes_the_integer_that_scalar_code_gives():
    @njit
    def convert(floats, out):
        scatter(first_lanes(8), out, each(np.int64, gather(first_lanes(8), floats, ramp(0, 1))), ramp(0, 1))
        return int(floats[0]), int(floats[1])

    out = np.empty(8, np.int64)
    assert convert(np.array([np.nan, -np.inf] * 4), out) == tuple(out[:2])
