"""Derivatives of derivatives, in each order of the two modes."""

import math

import numpy as np
import pytest
from numba import njit, prange

import s2s
from tests.support.slopes import slope


@njit
def smooth(x):
    return np.sum(np.sin(x) * x[::-1])


@njit
def overwriting(x):
    y = x.copy()
    for step in range(3):
        for i in range(1, y.size):
            y[i] = math.sin(y[i] * y[i - 1]) + 0.1 * step
    return np.sum(y * x)


@njit
def ragged(x):
    total = 0.0
    for i in range(x.size):
        t = x[i]
        while abs(t) > 0.05:
            t = 0.5 * t * math.cos(x[i - 1] * t)
        total = math.sin(total) + t * x[i]
    return total


@njit
def swapping(x):
    old, new = x.copy(), np.empty_like(x)
    for _ in range(3):
        for i in range(x.size):
            new[i] = math.tanh(old[i] * old[i - 1] + x[i])
        old, new = new, old
    return np.sum(old**2)


@njit
def nest(x, depth):
    return x[0] if depth == 0 else math.sin(nest(x, depth - 1) * x[depth])


@njit
def recursive(x):
    return nest(x, 3) ** 2


@njit(parallel=True)
def threaded(x):
    y, same = np.zeros_like(x), np.zeros(1)
    for i in prange(x.size):
        t = x[i]
        for _ in range(i + 1):
            t = math.sin(t * x[0]) + x[i - 1]
        y[i] = t
        same[0] = x[1] ** 2
    return np.sum(y**2) * same[0]


@njit
def masked(x):
    return np.sum(np.where(x > 0.5, np.sqrt(x - 0.5), 0.0) ** 3 * x)


PROGRAMS = [smooth, overwriting, ragged, swapping, recursive, threaded, masked]
X, V = np.array([0.9, 0.3, 0.7, 1.3]), np.array([0.4, -1.0, 0.3, 0.8])


@pytest.mark.slow
@pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)
def test_every_way_to_a_hessian_product(f):
    gradient = s2s.grad(f)
    want = pytest.approx(slope(gradient, X, V), rel=1e-6, abs=1e-8)

    @njit
    def inside(x, v):
        return np.sum(gradient(x) * v)

    assert s2s.hvp(f, (X,), (V,))[0] == want
    assert s2s.jvp(gradient, (X,), (V,))[1] == want
    assert s2s.jvp(lambda x: 1 * gradient(x), (X,), (V,))[1] == want
    assert s2s.grad(lambda x: np.sum(gradient(x) * V))(X) == want
    assert s2s.grad(lambda x: s2s.jvp(f, (x,), (V,))[1])(X) == want
    assert s2s.grad(inside)(X, V) == want
    assert s2s.grad(lambda v: np.sum(s2s.vjp(f, X)[1](v[0])[0] * V))(V)[0] == pytest.approx(gradient(X) @ V)


@pytest.mark.slow
@pytest.mark.parametrize("f", [ragged, swapping], ids=lambda f: f.__name__)
def test_third_order(f):
    gradient = s2s.grad(f)

    @njit
    def steepness(x):
        return np.sum(gradient(x) ** 2)

    second = s2s.grad(steepness)

    @njit
    def along(x, v):
        return np.sum(second(x) * v)

    want = pytest.approx(slope(second, X, V), rel=1e-6, abs=1e-8)
    assert s2s.hvp(steepness, (X,), (V,))[0] == want
    assert s2s.grad(along)(X, V) == want


@pytest.mark.parametrize("wrap", [njit, lambda f: f], ids=["compiled", "plain"])
def test_perturbations_are_not_confused(wrap):
    add, times = wrap(lambda x, y: x + y), wrap(lambda x, y: x * y)

    def reverse(f, x, y):
        return s2s.grad(f, 1)(x, y)

    def forward(f, x, y):
        return s2s.jvp(f, (x, y), (1.0,), argnums=1)[1]

    for inner in (reverse, forward):
        for f, want in ((lambda x: x * inner(add, x, x), 1.0), (lambda x: x * inner(times, x, x), 6.0)):  # noqa: B023
            assert s2s.grad(f)(3.0) == want
            assert s2s.jvp(f, (3.0,), (1.0,))[1] == want


def test_a_residual_of_zero_keeps_its_curvature():
    @njit
    def misfit(x):
        return np.sum((np.sqrt(x) - 2.0) ** 2)

    x = np.full(2, 4.0)
    assert s2s.hvp(misfit, (x,), (np.ones(2),))[0] == pytest.approx(1 / 8)
    assert s2s.grad(lambda x: s2s.grad(misfit)(x).sum())(x) == pytest.approx(1 / 8)


@pytest.mark.slow
@pytest.mark.usefixtures("machine_code")
def test_tapes_in_machine_code():
    gradient = s2s.grad(ragged)
    want = pytest.approx(slope(gradient, X, V), rel=1e-6, abs=1e-8)
    assert s2s.hvp(ragged, (X,), (V,))[0] == want
    assert s2s.grad(lambda x: gradient(x) @ V)(X) == want
