"""Compiled functions called from plain Python."""

import collections

import numpy as np
import pytest
from numba import guvectorize, njit, vectorize

import s2s

X = np.array([0.3, 1.1, 0.7, 1.6])
Pair = collections.namedtuple("Pair", "values scale")


@njit
def stretch(out, x, k=2.0):
    for i in range(out.size):
        out[i] = np.sin(out[i]) + k * x[i] * x[i]


@njit
def several(pair):
    made = pair.values * pair.scale
    return made, made[1:], pair.values[::2], made[0] * pair.scale, 3


def through_a_constant_buffer(x):
    buffer = np.ones(4)
    stretch(buffer, x)
    stretch(buffer, buffer[::-1].copy(), k=float(x[0]))
    return buffer


def results_that_are_views(x):
    made, tail, view, scalar, count = several(Pair(x, x[1]))
    tail *= view[0]
    view *= made[:2]
    return made * x * scalar * count


def overlapping_arguments(x):
    stretch(x[1:], x[:-1])
    return x


@pytest.mark.slow
@pytest.mark.parametrize("f", [through_a_constant_buffer, results_that_are_views, overlapping_arguments])
def test_jitted(check, f):
    check(f, X, order=0)


@vectorize
def ramp(x, k):
    return k * x * x if x > 1 else k


@guvectorize(["void(float64[:], float64, float64[:], float64[:], float64[:])"], "(n),(),()->(n),()")
def decay(x, k, start, out, total):
    total[0] = start[0]
    for i in range(x.size):
        total[0] = k * total[0] + x[i]
        out[i] = total[0] ** 2


def ufuncs(x):
    out = np.empty((2, 4))
    ramp(x, x[:2, None], out=out)
    return ramp(x[1], 2.0), *decay(out, x[0], x[2:]), *decay(x, 0.5, 1.0)


@pytest.mark.slow
def test_vectorized(check):
    check(ufuncs, X, order=0)


def test_active_data_frozen_into_a_kernel_is_refused():
    def f(t):
        return njit(lambda: 2 * t)()

    with pytest.raises(s2s.Error, match="Numba takes as constant"):
        s2s.vjp(f, 1.0)
