"""Where Numba fixes an order, of iterations or of operands, the derivative keeps it."""

import sys

import numpy as np
import pytest
from numba import njit, prange

from tests.idioms.support import cases, check
from tests.idioms.support import interpreted as as_python

pytestmark = pytest.mark.usefixtures("interpreted")


@njit(parallel=True)
def comprehension_over_prange(x):
    return np.sum(x * np.array([x[i] ** 2 for i in prange(x.size)]))


@njit(parallel=True)
def prange_with_a_second_exit(x):
    for i in prange(1, x.size):
        assert x[i] < 100
        x[i] *= np.sin(x[i - 1])
    return np.sum(x * x)


@njit(parallel=True, inline="always")
def _scan(v):
    for i in prange(1, v.size):
        v[i] *= np.sin(v[i - 1])


@njit
def prange_inlined_into_serial_code(x):
    _scan(x)
    return np.sum(x * x)


@njit
def _squared(v):
    v[0] *= v[0]
    return v


@njit
def operands_before_a_call_that_overwrites(x):
    rows = np.zeros((2, x.size))
    rows[int(_squared(x)[1])] = x * x
    chosen = np.where(x > 0.3, x * x, _squared(x))
    return rows.sum() + chosen.sum() + (x * x) @ _squared(x) + (x * x).dot(_squared(x))


@njit
def result_without_axes(x):
    return np.where(x[0] > 0, x[1] * x[2], x[3])


@pytest.mark.slow
@pytest.mark.parametrize("name", cases(sys.modules[__name__]))
def test_gradient(name):
    check(globals()[name], as_python(sys.modules[__name__], name), order=2)
