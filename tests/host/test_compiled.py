"""Compiled functions called from plain Python."""

import collections
import functools

import numpy as np
import pytest
from numba import guvectorize, njit, vectorize

import s2s
from s2s.frontend import functions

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


@njit
def misfit(x, data, k=2.0):
    return k * np.sum(np.sin(x * data))


class Problem:
    def __init__(self):
        self.data = X

    def loss(self, x):
        return misfit(k=2.0, data=self.data, x=x)


WRAPPERS = [
    lambda x: misfit(x, X),
    lambda *args: misfit(*args, X),
    functools.partial(misfit, data=X),
    Problem().loss,
    lambda x: misfit(x, x) / 2,
    lambda x: sum(misfit(np.tile(x, 20), np.tile(X, 20)) for _ in range(10)) / 200,
]


@pytest.mark.slow
@pytest.mark.parametrize("f", WRAPPERS)
def test_wrapper(f):
    np.testing.assert_allclose(s2s.grad(f)(X), 2 * X * np.cos(X * X))


@pytest.mark.slow
def test_argument_that_is_passed_twice():
    np.testing.assert_allclose(s2s.grad(lambda x: misfit(x, x))(X), 4 * X * np.cos(X * X))


@pytest.mark.slow
def test_rebuilt_kernel_is_compiled_once_for_each_constant(monkeypatch):
    def f(x, n):
        @njit
        def power(t):
            return t**n

        @njit
        def kernel(x):
            for i in range(x.size):
                x[i] = power(x[i])

        kernel(x)
        return x.sum()

    lowered, lower = [], functions.specialise
    monkeypatch.setattr(functions, "specialise", lambda *args: lowered.append(args) or lower(*args))
    for n, is_new in [(2, True), (3, True), (2, False), (3, False)]:
        lowered.clear()
        np.testing.assert_allclose(s2s.grad(f)(X.copy(), n), n * X ** (n - 1))
        assert bool(lowered) == is_new


@pytest.mark.slow
def test_source_lists_the_compiled_calls():
    def f(x):
        for _ in range(3):
            stretch(x, X)
        return misfit(x, X) ** 2

    text = s2s.source(f, X)
    assert text.index("piece 1, stretch, 3 times") < text.index("piece 2, misfit") < text.index("def stretch_reverse")
    exec(text, {})


@pytest.mark.slow
def test_source_of_a_plain_numeric_function():
    def f(x):
        return np.sin(x) * x

    namespace = {}
    exec(s2s.source(f, 1.0), namespace)
    np.testing.assert_allclose(namespace["value_and_grad_f"](1.0), [np.sin(1), np.sin(1) + np.cos(1)])


@pytest.mark.slow
def test_large_gradients_are_handed_over():
    def f(x, k):
        return k * misfit(x, data) + misfit(x, x) ** 2 * 0.0 + misfit(x, data)

    data = np.linspace(1, 2, 20_000)
    for k in (3.0, 0.0, -1.0):
        np.testing.assert_allclose(s2s.grad(f)(data / 2, k), (k + 1) * 2 * data * np.cos(data**2 / 2))
    mixed = s2s.grad(lambda x: misfit(x, data) + x.sum())(data / 2)
    np.testing.assert_allclose(mixed, 2 * data * np.cos(data**2 / 2) + 1)


@njit
def tail(a):
    return a[1:]


@pytest.mark.slow
def test_view_that_compiled_code_made_of_a_constant():
    def f(x):
        y = X.copy()
        tail(y)[:] *= x[1:]
        return y.sum()

    np.testing.assert_allclose(s2s.grad(f)(X), [0, *X[1:]])


@njit
def gives_up(a):
    a[0] *= a[1]
    if a[0] > 0:
        raise ValueError("diverged")


@pytest.mark.slow
def test_what_a_kernel_wrote_before_it_raised():
    def f(x, uses_it):
        work = x.copy()
        try:
            gives_up(work)
        except ValueError:
            return work.sum() if uses_it else x.sum()

    np.testing.assert_allclose(s2s.grad(f)(X, False), 1)
    with pytest.raises(s2s.Error, match="raised an exception"):
        s2s.grad(f)(X, True)
    with pytest.raises(s2s.Error, match="raised an exception"):
        s2s.jvp(f, (X, True), (X,))


@pytest.mark.slow
def test_methods_of_a_vectorized_function(check):
    @vectorize(["f8(f8, f8)"])
    def grow(a, b):
        return a * b + a

    check(lambda x: (grow.reduce(x), grow.accumulate(x), grow.outer(x, x)), X, order=0)


def test_a_reduction_starts_from_the_identity(check):
    @vectorize(["f8(f8, f8)"], identity=0)
    def add_square(a, b):
        return a + b * b

    def reductions(x):
        table = np.outer(x, x + 1)
        return add_square.reduce(x), add_square.reduce(table, None), add_square.reduce(table, 1, keepdims=True)

    check(lambda x: (*reductions(x), add_square.reduceat(x, [0, 2]), np.hypot.reduce(-x[:1])), X, order=0)
    np.testing.assert_allclose(s2s.hessian(lambda x: np.hypot.reduce(x))(np.array([0.0, 1.0])), [[1, 0], [0, 0]])
