import itertools
import math
import operator

import numpy as np
import pytest
from numba import njit

from s2s import runtime
from s2s.runtime import any_lane, each, first_lanes, gather, lane_sum, ramp, scatter, scatter_add
from s2s.runtime.vector_type import LANES

SPECIAL = [0.0, -0.0, 1.0, -2.5, 0.3, 3e7, np.inf, -np.inf, np.nan]
UNARY = [abs, np.sign, np.sqrt, np.floor, np.rint, operator.not_, math.atan, runtime.exp, runtime.log, runtime.sin]
BINARY = [max, min, np.maximum, np.minimum, operator.ne, operator.le, operator.truediv, runtime.scale, runtime.product]


def in_lanes(function, arity, dtype, other):
    """Results as vectors and as scalars, for every pair of special values."""
    one = (
        njit(inline="always")(lambda a, b: function(a))
        if arity == 1
        else njit(inline="always")(lambda a, b: function(a, b))
    )
    many = (lambda a, b: each(function, a)) if arity == 1 else (lambda a, b: each(function, a, b))
    many = njit(inline="always")(many)

    @njit(error_model="numpy")
    def both(x, y, out):
        for first in range(0, x.size, LANES):
            active, i = first_lanes(x.size - first), ramp(first, 1)
            scatter(active, out, many(gather(active, x, i), gather(active, y, i)), 0, i)
        for k in range(x.size):
            out[1, k] = one(x[k], y[k])

    x, y = np.array(list(itertools.product(SPECIAL, SPECIAL))).T
    out = np.empty((2, x.size))
    both(
        x.astype(dtype),
        np.nan_to_num(y, posinf=9, neginf=-9).astype(other) if other is np.int32 else y.astype(other),
        out,
    )
    return out


@pytest.mark.slow
@pytest.mark.parametrize("function", UNARY + BINARY, ids=lambda function: function.__name__)
def test_a_lane_gets_the_bits_of_scalar_code(function):
    mixed = [(np.float32, np.int32)] if function in (max, operator.le) else []
    for dtypes in [(np.float64, np.float64), (np.float32, np.float32), *mixed]:
        np.testing.assert_array_equal(*in_lanes(function, 1 if function in UNARY else 2, *dtypes))


@pytest.mark.parametrize("layout", ["C", "F", "A"])
def test_loads_and_stores_touch_only_the_lanes_of_the_mask(jit, layout):
    @jit
    def move(a, table, out):
        active = first_lanes(5)
        row, column = gather(active, a, 1, ramp(-2, 1)), gather(active, a, ramp(0, 1), -1)
        scatter(active & (row > 7.0), out, row - column, ramp(1, 1))
        scatter_add(active, out, gather(active, a, 0, ramp(0, 1)), gather(active, table, ramp(0, 1)))
        return lane_sum(row), any_lane(active & (column > 99.0))

    a = np.arange(30.0).reshape(5, 6)
    a = {"C": a, "F": np.asfortranarray(a), "A": np.repeat(a, 2, axis=1)[:, ::2]}[layout]
    out = np.zeros(8)
    assert move(a, np.array([7, 7, -1, 0, 7]), out) == (10 + 11 + 6 + 7 + 8, False)
    np.testing.assert_array_equal(out, [3, 10 - 5, 11 - 11, 0, 0, 8 - 29, 0, 0 + 1 + 2 + 4])


@pytest.mark.parametrize(("ours", "numpy"), [(runtime.first_largest, np.argmax), (runtime.first_smallest, np.argmin)])
def test_the_first_extreme_is_numpy_s(ours, numpy):
    search, rng = njit(lambda x: ours(x)), np.random.default_rng(0)
    for size in (1, 7, 8, 9, 31, 32, 33, 100, 259):
        for choices in (SPECIAL, SPECIAL[:-1], [0.0] * 30 + [1.0, -1.0, np.nan], rng.normal(size=200)):
            x = rng.choice(choices, size)
            assert search(x) == numpy(x)
    with pytest.raises(ValueError, match="empty sequence"):
        search(np.empty(0))
