"""Portable kernels that `@njit` code launches."""

import numpy as np
import pytest
from numba import njit

import s2s
from tests.cuda.test_portable import add_terms, skipping, spread, square, sum_of_squares


@s2s.kernel
def scale(out, x, factor=2.0):
    i = s2s.global_index()
    out[i] = factor * x[i]


@s2s.kernel
def add_up(total, group, x):
    value = x[s2s.global_index()]
    if value > -5:
        s2s.atomic.add(total, group, value)


@s2s.kernel
def highest(top, x):
    s2s.atomic.max(top, 0, x[s2s.global_index()])


@njit
def chain(x, n):
    y, total = np.empty_like(x), np.zeros(1)
    scale(y, x, ndrange=n)
    scale(y, y, factor=x[0], ndrange=n, group=2)
    sum_of_squares(total, y, ndrange=n, group=4)
    return total[0]


@pytest.mark.slow
def test_a_plain_call_and_its_gradient():
    x = np.arange(1.0, 8.0)
    value, gradient = s2s.value_and_grad(chain)(x, x.size)
    assert value == chain(x, x.size) == chain.py_func(x, x.size) == 4 * x @ x
    np.testing.assert_allclose(gradient, 8 * x + [8 * x @ x, *[0] * 6])


def test_tangent_and_second_order(interpreted):
    x, v = np.array([2.0, 3.0]), np.array([0.0, 1.0])
    assert s2s.jvp(chain, (x, 2), (v,)) == (16 * 13, 32 * 3)
    np.testing.assert_allclose(s2s.hvp(chain, (x, 2), (v,))[0], [16 * 2 * 3, 32])


def test_launches_fuse_and_keep_their_effects(interpreted):
    @njit
    def loss(x, out, w):
        total = np.zeros(2)
        spread(out, x, ndrange=out.shape)
        add_terms(total, w, out, 2.0, ndrange=out.shape)
        return total[1]

    args = x, out, w = np.array([[1.0, 2.0], [3.0, 4.0]]), np.zeros((2, 2)), np.array([0.5, 2.0])
    np.testing.assert_allclose(s2s.grad(loss)(*args), 4 * w[:, None] * x**3)
    np.testing.assert_array_equal(out, x**2)
    source = s2s.source(loss, *args, tuned=True)
    assert source.count("run_chunks(") == 1 and "atomic_add" not in source and "d_out[" not in source


@njit
def summed(x, total, place):
    own = total.copy()
    add_up(own, place, x, ndrange=x.size)
    return own.sum()


@pytest.mark.parametrize("place", [1, -1])
def test_a_sum_that_comes_to_zero_has_a_derivative(place, interpreted):
    np.testing.assert_array_equal(s2s.grad(summed)(np.array([1.0, -1.0, -9.0]), np.zeros(2), place), [1, 1, 0])


def test_a_sum_that_no_thread_adds_to_needs_no_element(interpreted):
    assert s2s.value_and_grad(summed)(np.array([-9.0]), np.ones(2), 7) == (2, 0)


@pytest.mark.slow
def test_a_sum_into_an_array_that_the_launch_reads(interpreted):
    @s2s.kernel
    def twice(total, x):
        for _ in range(2):
            s2s.atomic.add(total, 0, x[0])

    @njit
    def plain(total, x):
        twice(total, x, ndrange=1)
        return total[0]

    x = np.array([3.0])
    assert s2s.value_and_grad(njit(lambda x: plain(x, x)))(x.copy()) == (12, 4)
    assert [plain(np.zeros(1), x), plain(x, x)] == [6, 12]


@njit
def launching(kernel, x, ndrange, group):
    kernel(x, ndrange=ndrange, group=group)
    return x.sum()


@pytest.mark.parametrize(
    ("kernel", "ndrange", "group", "error", "words"),
    [
        (square, 5, None, IndexError, "`x`.*axis 0"),
        (square, -1, None, s2s.Error, "`ndrange` of `square`"),
        (square, 2.0, None, s2s.Error, "`ndrange` of `square`"),
        (square, 4, 0, s2s.Error, "`group` of `square`"),
        (square, 4, 2048, s2s.Error, "at most 1024"),
        (square, 4, (2, 2), s2s.Error, "2 axes"),
        (skipping, 4, None, s2s.Error, "no default"),
        (skipping, 4, 4, s2s.Error, r"(?s)skip a barrier.*if x\[i\] > 0"),
    ],
)
def test_a_bad_launch(kernel, ndrange, group, error, words, interpreted):
    with pytest.raises(error, match=words):
        s2s.grad(launching, 1)(kernel, np.array([1.0, -1.0, 1.0, 1.0]), ndrange, group)


def test_an_atomic_maximum_is_refused():
    @njit
    def loss(x):
        highest(top := np.zeros(1), x, ndrange=x.size)
        return top[0]

    with pytest.raises(s2s.Error, match=r"(?s)any atomic on floats.*atomic.max.*plain Python"):
        s2s.grad(loss)(np.ones(2))
