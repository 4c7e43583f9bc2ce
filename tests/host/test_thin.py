"""A thin wrapper takes a short way to its gradient. One that does more has its effects undone, and is recorded."""

import functools
import math

import numpy as np
import pytest
from numba import njit

import s2s
from s2s.api import gradients

X = np.array([0.3, 1.1, 0.7, 1.6])
DATA = np.array([0.5, -1.0, 2.0, 0.25])
CALLS = 0


@njit
def misfit(x, data, power=2):
    total = 0.0
    for i in range(x.size):
        total += (np.sin(x.flat[i]) - data[i]) ** power
    return total


@njit
def with_scratch(x, k, scratch):
    for i in range(x.size):
        scratch[i] += k * x[i] ** 2
    return scratch.sum() * scratch[0]


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("S2S_DISABLE_JIT", "1")


@pytest.fixture
def never_recorded(monkeypatch):
    monkeypatch.setattr(gradients, "value_and_gradient", None)
    monkeypatch.setattr(gradients.Derivative, "_forwarded", lambda *args: None)


def differences(f, x):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(f(x + step) - f(x - step)) / 2e-6 for step in steps], x.shape)


class Model:
    weight = 0.5

    def __init__(self):
        self.scratch, self.history, self.calls = np.ones(4), [], 0

    def penalty(self, x):
        return self.weight * np.sum((x[1:] - x[:-1]) ** 2)

    def __call__(self, x):
        self.calls += 1
        self.scratch.fill(0.5)
        value = with_scratch(np.asarray(x, dtype=float), x[2], self.scratch) + self.penalty(x)
        self.history.append(value)
        return value


def unpacking(x):
    a, b, _, c = x
    return math.log(misfit(x[::-1], DATA, power=4)) * a / b - (-c) ** 2


THIN = [
    Model(),
    unpacking,
    functools.partial(misfit, data=DATA),
    lambda x: misfit(np.exp(x * DATA), DATA) / len(x) + 0.1 * (x @ x) + x.dot(DATA),
    lambda x: float(misfit(x, x)) + misfit(x.reshape(2, 2)[1], DATA) * np.maximum(x, x[2] + 0.1).sum(),
    lambda x: misfit(x, X) + np.sum(X * x.copy()),
]


@pytest.mark.parametrize("f", THIN)
def test_a_thin_wrapper_is_not_recorded(f, never_recorded):
    for _ in range(2):
        value, gradient = s2s.value_and_grad(f)(X)
        assert value == pytest.approx(f(X))
        np.testing.assert_allclose(gradient, differences(f, X), rtol=1e-6, atol=1e-8)


def test_gradients_mirror_their_arguments(never_recorded):
    def f(k, m, unused):
        return misfit(m.ravel("K")[1:], DATA) * k, "aux"

    m = np.asfortranarray(X.reshape(2, 2))
    (dk, dm, zero), aux = s2s.grad(f, (0, 1, 2), has_aux=True)(np.float64(2), m, X.astype(np.float32))
    assert aux == "aux" and type(dk) is np.float64 and zero.dtype == np.float32 and not zero.any()
    assert dk == pytest.approx(f(1, m, 0)[0])
    np.testing.assert_allclose(dm, differences(lambda m: f(2, np.asfortranarray(m), 0)[0], m), atol=1e-8)


def test_a_zero_adjoint_adds_zero(never_recorded):
    assert not s2s.grad(lambda x: 0 * np.sum(np.sqrt(x)) + np.sum(0 * np.sqrt(x)))(np.zeros(2)).any()


@pytest.mark.parametrize("late", [False, True])
def test_effects_happen_once(late, capsys, monkeypatch):
    """The second call turns out, after all its effects, to need the derivative of the scratch array."""
    monkeypatch.setitem(globals(), "CALLS", 0)
    scratch, tally, log, count = np.zeros(4), np.zeros(2), {}, 0

    def f(x, more):
        global CALLS
        nonlocal count
        CALLS, count = CALLS + 1, count + 1
        tally[0] += 1
        scratch[:] = scratch + 1
        value = with_scratch(x, 1.0, scratch)
        log["values"] = log["values"] + 1 if count > 1 else 1
        print(f"call {count}")
        return value + scratch[1] if more else value

    gradient = s2s.grad(f)
    gradient(X, False)
    before = scratch.copy()
    found = gradient(X, late)
    assert CALLS == count == tally[0] == log["values"] == 2 and capsys.readouterr().out == "call 1\ncall 2\n"
    np.testing.assert_allclose(scratch, 2 * (1 + X**2))
    expected = differences(lambda x: (s := before + 1 + x**2).sum() * s[0] + late * s[1], X)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_overwriting_an_argument_by_another_name_is_refused():
    x = X.copy()

    def f(y):
        x[:] = 0
        return misfit(y, DATA)

    with pytest.raises(s2s.Error, match="shares"):
        s2s.grad(f)(x)


def test_a_jitted_function_that_captures_an_active_number_is_refused():
    k = 1.0
    kernel = njit(lambda x: x[0] * k)

    def f(x):
        nonlocal k
        k = x[1]
        return kernel(x)

    with pytest.raises(s2s.Error, match="closure"):
        s2s.grad(f)(X)
