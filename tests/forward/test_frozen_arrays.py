"""A derivative must not see other contents of a global array than the plain function does."""

import numpy as np
import pytest
from numba import njit, prange

import s2s


def looping(weights):
    def energy(x):
        total = 0.0
        for i in prange(x.size):
            total += weights[i] * x[i] ** 2
        return total

    return energy


def folded(weights):
    return lambda x: weights[0] * x[0] ** 2 + weights[1] * x[1] ** 2 + weights[2] * x[2] ** 2


@pytest.mark.slow
@pytest.mark.parametrize(("make", "parallel"), [(looping, False), (folded, False), (looping, True)])
def test_an_array_that_changed_in_place_is_refused(make, parallel):
    weights, x = np.array([1.5, 2.5, 3.5]), np.ones(3)
    energy = njit(parallel=parallel)(make(weights))
    assert energy(x) == 7.5
    force = s2s.grad(energy)
    np.testing.assert_allclose(njit(lambda x: force(x))(x), [3, 5, 7])
    weights[0] = 10.0
    both = s2s.value_and_grad(energy)
    with pytest.raises(s2s.Error, match="`weights`.*changed since Numba froze it"):
        njit(lambda x: both(x))(x)
    energy.recompile()
    np.testing.assert_allclose(njit(lambda x: both(x))(x)[1], [20, 5, 7])


WAYS = {
    "jvp": lambda f, x: s2s.jvp(f, (x,), (np.ones(3),))[1],
    "vjp": lambda f, x: s2s.vjp(f, x)[1](np.ones(3))[0],
    "grad": lambda f, x: s2s.grad(njit(lambda x: f(x)[0] + f(x)[1] + f(x)[2]))(x),
    "plain jvp": lambda f, x: s2s.jvp(lambda x: f(x) + 1, (x,), (np.ones(3),))[1],
    "plain grad": lambda f, x: s2s.grad(lambda x: f(x).sum())(x),
    "plain jacobian": lambda f, x: s2s.jacobian(lambda x: f(x) + 1)(x).diagonal(),
}


@pytest.fixture(scope="module")
def stale():
    weights = np.array([1.5, 2.5, 3.5])
    f = njit(lambda x: weights * x)
    f(np.ones(3))
    weights[0] = 10.0
    return f


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("point", [1.0, 0.0])
def test_every_way_from_python_refuses_it_even_where_the_value_hides_it(stale, way, point):
    with pytest.raises(s2s.Error, match=r"`weights`.*changed since Numba froze it"):
        WAYS[way](stale, np.full(3, point))


@pytest.mark.slow
def test_elements_that_were_never_stored_are_no_sign_of_a_change(monkeypatch):
    weights = np.array([1.5, 2.5, 3.5])

    @njit
    def f(x):
        y = np.empty_like(x)
        y[1], y[2] = weights[1] * x[1], weights[2] * x[2]
        return y

    f(np.ones(3))
    monkeypatch.setattr(np, "empty", lambda shape, dtype=float, order="C": np.full(shape, 99, dtype, order))
    value, pullback = s2s.vjp(f, np.ones(3))
    assert value[0] == 99 and np.array_equal(pullback(np.ones(3))[0], [0, 2.5, 3.5])
