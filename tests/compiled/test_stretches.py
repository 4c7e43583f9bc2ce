"""Time loops that run again a stretch at a time, and those that must not."""

import numpy as np
import pytest

import s2s
from s2s.backends.cpu import stretches
from tests.support.modules import jitted

IN_PLACE = """
    def f(x, steps):
        u, flux, total, gain = x.copy(), np.zeros(x.size), 0.0, x[0]
        for t in {}:
            for i in range(1, u.size):
                flux[i] = u[i] * u[i - 1]
            for i in range(u.size - 1):
                u[i] += 0.1 * gain * (flux[i + 1] - flux[i]) * u[i] + 0.001 * t
            gain = 0.9 * gain + 0.1 * u[1]
            total += u[2] ** 2
        return total + np.sum(u * u) + flux[1]
"""
SWAPPING = """
    def f(x, steps):
        old, now, new = x.copy(), x * x, np.zeros(x.size)
        for _ in range(steps):
            for i in range(1, x.size - 1):
                new[i] = 0.5 * old[i] + 0.3 * x[i] * now[i - 1] * now[i + 1]
            {}
        return np.sum(now * now) + old[1]
"""
RAGGED = """
    def f(x, steps):
        u = x.copy()
        for level in range(min(steps, x.size - 1), 0, -1):
            for k in range(level):
                u[k] = 0.5 * u[k] * u[k + 1] + 0.4
        return u[0] + u[1]
"""
SCALED = """
    def f(x, steps):
        u, k, both = x.copy(), np.full(x.size, 0.5), np.ones(x.size + 1)
        {}
        for _ in range(steps):
            for i in range(u.size):
                u[i] = 0.4 * u[i] * u[i] + k[i] * {}
        {}
        return np.sum(u * u) + k[0]
"""
SHOTS = """
    def f(x, steps):
        total = 0.0
        for shot in range(3):
            u = x / (shot + 1)
            for _ in range(steps):
                for i in range(u.size - 1):
                    u[i] = 0.5 * u[i] * u[i + 1] + 0.4 * x[i]
            total += np.sum(u * u)
        return total
"""
REPLAYED = {
    "within a loop": SHOTS,
    "in place": IN_PLACE.format("range(steps)"),
    "from an offset": IN_PLACE.format("range(3, steps + 3)"),
    "downwards": IN_PLACE.format("range(steps, 0, -1)"),
    "rotating": SWAPPING.format("old, now, new = now, new, old"),
    "ragged": RAGGED,
    "state changed later": SCALED.format("", "x[i]", "u[0] = u[1]"),
}
LEFT_ALONE = {
    "strided": IN_PLACE.format("range(0, 2 * steps, 2)"),
    "merging": SWAPPING.format("old, now, new = now, new, now"),
    "fresh": SWAPPING.format("old, now, new = now, new, np.zeros(x.size)"),
}
ENTANGLED = {
    "input changed later": SCALED.format("", "0.5", "k[:] = 3.0"),
    "overlapping": SCALED.format("u, k = both[1:], both[:-1]; u[:] = x", "0.1", ""),
    "perhaps the same": SCALED.format("k = u if steps % 2 else k", "0.1", ""),
}
X = np.linspace(0.3, 0.9, 12)


@pytest.fixture(autouse=True)
def short_stretches(monkeypatch):
    for name, value in {"MOST_WORK_PER_BYTE": 1e9, "LEAST_STEP": 0, "LEAST_TOTAL": 0, "USUAL_STRETCH": 0}.items():
        monkeypatch.setattr(stretches, name, value)
    monkeypatch.setattr(stretches, "STATES_IN_A_STRETCH", 1)


def is_replayed(f):
    return "copy_into" in s2s.source(f, X, 1, tuned=True)


def check(f):
    for steps in (0, 1, 2, 3, 4, 7, 12):
        slopes = [(f.py_func(X + h, steps) - f.py_func(X - h, steps)) / 2e-6 for h in 1e-6 * np.eye(X.size)]
        value, gradient = s2s.value_and_grad(f)(X, steps)
        assert value == pytest.approx(f.py_func(X, steps))
        np.testing.assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("name", REPLAYED)
def test_a_replayed_loop_is_right_for_any_number_of_steps(name):
    f = jitted(REPLAYED[name])
    assert is_replayed(f)
    check(f)


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_a_loop_that_would_run_differently_is_left_alone(name):
    assert not is_replayed(jitted(LEFT_ALONE[name]))


@pytest.mark.slow
@pytest.mark.parametrize("name", ENTANGLED)
def test_a_loop_whose_input_changes_under_it_is_right(name):
    check(jitted(ENTANGLED[name]))


def test_a_loop_that_draws_is_left_alone():
    assert not is_replayed(jitted(SCALED.format("", "np.random.random()", "")))


def test_a_costly_step_is_left_alone(monkeypatch):
    monkeypatch.undo()
    assert is_replayed(jitted(SCALED.format("", "x[i]", "")))
    assert not is_replayed(jitted(SCALED.format("", "math.exp(math.sin(x[i]))", "")))


@pytest.mark.slow
def test_an_argument_ends_as_the_primal_leaves_it_and_an_error_comes_through():
    f = jitted("""
        def f(u, steps):
            for t in range(steps):
                for i in range(u.size):
                    u[i] *= u[i]
                if t == 9:
                    raise ValueError("too long")
            return u.sum()
    """)
    assert is_replayed(f)
    u = X.copy()
    np.testing.assert_allclose(s2s.grad(f)(u, 7), 128 * X**127)
    np.testing.assert_allclose(u, X**128)
    with pytest.raises(ValueError, match="too long"):
        s2s.grad(f)(X.copy(), 20)
