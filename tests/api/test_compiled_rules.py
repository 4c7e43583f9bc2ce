"""Custom rules and `stop_gradient` inside compiled code."""

import collections

import numpy as np
import pytest
from numba import njit, prange
from numpy.testing import assert_allclose

import s2s

pytestmark = pytest.mark.slow

X = np.array([0.5, 1.5, 2.25])
Pair = collections.namedtuple("Pair", "values scale")


def test_rule_replaces_the_derivative_even_when_given_late():
    @njit
    def snap(x, step=1.0):
        return np.floor(x / step) * step

    @njit
    def f(x):
        total = 0.0
        for i in range(x.size):
            total += snap(x[i] * x[i]) * x[i]
        return total

    gradient = s2s.grad(f)
    assert_allclose(gradient(X), [0, 2, 5])
    s2s.defvjp(snap, lambda x, step: (snap(x, step), None), lambda _, g: (g, None))
    assert_allclose(gradient(X), np.array([0, 2, 5]) + 2 * X * X)
    assert s2s.grad(snap)(0.3) == 1


@njit
def solve(pair):
    x = np.ones_like(pair.values)
    for _ in range(50):
        x = 0.5 * (x + pair.scale * pair.values / x)
    return x, 50


def solve_forward(pair):
    x, steps = solve(pair)
    return (x, steps), (x, pair)


@njit
def solve_backward(saved, cotangent):
    x, pair = saved
    g = 100 * cotangent[0] / (2 * x)  # a hundred times too large, to show that it is used
    return (Pair(g * pair.scale, np.sum(g * pair.values)),)


s2s.defvjp(solve, solve_forward, solve_backward)


def test_trees_and_arrays_that_are_overwritten_later():
    @njit
    def f(x, k):
        root, steps = solve(Pair(x, k))
        x[:] = 0
        root *= steps
        return root.sum()

    dx, dk = s2s.grad(f, (0, 1))(X.copy(), 4.0)
    assert_allclose([*dx, dk], [*(5000 / np.sqrt(X)), 1250 * np.sqrt(X).sum()])


def test_shared_argument_in_a_parallel_loop():
    @njit(parallel=True)
    def f(x):
        total = 0.0
        for i in prange(500):
            total += solve(Pair(x, 1.0 + i % 1))[0][0]
        return total

    assert_allclose(s2s.grad(f)(X), [25000 / np.sqrt(0.5), 0, 0])


def test_function_that_overwrites_its_argument():
    @njit
    def stretch(a, k):
        a *= k

    def forward(a, k):
        before = a.copy()
        stretch(a, k)
        return None, (before, k)

    def backward(saved, _, after):
        return after * saved[1], np.sum(after * saved[0])

    @njit
    def f(a, k):
        stretch(a[1:], k)
        return np.sum(a * a)

    s2s.defvjp(stretch, forward, lambda saved, g: (None, None))
    with pytest.raises(s2s.Error, match="(?s)forward rule of `stretch`, overwrites `a`.*writes="):
        s2s.grad(f)(X.copy(), 3.0)
    s2s.defvjp(stretch, forward, backward, writes=(0,))
    da, dk = s2s.grad(f, (0, 1))(X.copy(), 3.0)
    assert_allclose([*da, dk], [1, 27, 40.5, 6 * (X[1:] @ X[1:])])


BAD = {
    "returns a": lambda x, g: g * x,
    "wrong shape": lambda x, g: (g * x[1:],),
    "gives a array.float32": lambda x, g: (x.astype(np.float32),),
    "cannot be compiled": lambda x, g: (open(x),),
}


@pytest.mark.parametrize("words", BAD)
def test_wrong_result_names_the_rule(words):
    inner = njit(lambda x: x.sum())
    s2s.defvjp(inner, lambda x: (inner(x), x), BAD[words])
    with pytest.raises(s2s.Error, match=rf"test_compiled_rules.py:\d+: .*backward rule.*{words}"):
        s2s.grad(njit(lambda x: 2 * inner(x)))(X)


def test_stop_gradient():
    @njit
    def f(x, k):
        held = s2s.stop_gradient(Pair(x, k))
        x *= held.values
        return np.sum(x * held.values) * k * s2s.stop_gradient(k)

    value, (dx, dk) = s2s.value_and_grad(f, (0, 1))(X.copy(), 2.0)
    assert_allclose([value, *dx, dk], [f(X.copy(), 2.0), *(4 * X * X), 2 * np.sum(X**3)])
