"""`grad` and `value_and_grad` of plain Python."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import s2s

X = np.array([0.5, 1.5])


def energy(x, k=2.0, *, power=2):
    return k * np.sum(x**power)


def test_keywords_and_defaults():
    assert_allclose(s2s.grad(energy)(X, power=3), 6 * X**2)
    assert s2s.grad(energy, 1)(X) == s2s.grad(energy, -1)(X, 5.0) == s2s.grad(energy, 1)(k=1.0, x=X) == 2.5


def test_aux():
    def f(x):
        return energy(x), {"double": 2 * x}

    (value, aux), (gradient,) = s2s.value_and_grad(f, (0,), has_aux=True)(X)
    assert_allclose([value, *aux["double"], *gradient], [5, 1, 3, 2, 6])
    assert_allclose(s2s.grad(f, has_aux=True)(X)[0], [2, 6])
    with pytest.raises(s2s.Error, match="needs a pair"):
        s2s.grad(energy, has_aux=True)(X)
    with pytest.raises(s2s.Error, match="needs a real scalar"):
        s2s.grad(f)(X)


def test_pickled_and_called_from_threads():
    gradient = pickle.loads(pickle.dumps(s2s.grad(energy)))
    with ThreadPoolExecutor(4) as pool:
        for k, got in enumerate(pool.map(gradient, [X] * 200, range(200))):
            assert_allclose(got, 2 * k * X)


def test_gradient_of_a_function_that_calls_grad():
    force = s2s.grad(energy)
    assert_allclose(s2s.grad(lambda x: np.sum(force(x, power=3) ** 2))(X), 144 * X**3)


def test_result_that_does_not_depend_on_the_argument():
    assert list(s2s.grad(lambda x: 1)(X)) == [0, 0]


@pytest.mark.parametrize("argument", [3, np.arange(3), {"n": 3}, None])
def test_an_argument_without_floats_is_refused_before_the_call(argument):
    calls = []

    def f(n, x):
        calls.append(n)
        return x

    for attempt in (
        lambda: s2s.grad(f)(argument, 1.0),
        lambda: s2s.vjp(f, argument, 1.0, argnums=(0, 1)),
        lambda: s2s.jvp(f, (argument, 1.0), (argument,), argnums=0),
    ):
        with pytest.raises(s2s.Error, match=r"(?s)test_gradients.py:\d+: argument 0 .* holds no floats"):
            attempt()
    assert not calls
