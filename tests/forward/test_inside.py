"""Derivatives that compiled code calls."""

import collections
import math
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numba import njit, prange

import s2s
from tests.support.slopes import slope, slopes

X = np.array([0.9, -0.3, 0.7])
Spring = collections.namedtuple("Spring", "stiffness count rest")


@njit
def energy(x, depth=1.5):
    total = 0.0
    for i in range(x.size - 1):
        total += depth * (1 - math.exp(1 - abs(x[i + 1] - x[i]))) ** 2
    return total


force = s2s.grad(energy)


@njit
def integrate(depth, start, steps):
    x, v = start.copy(), np.zeros_like(start)
    for _ in range(steps):
        v -= 0.05 * force(x, depth)
        x += 0.05 * v
    return x


@njit
def misfit(depth, start, seen):
    return np.sum((integrate(depth, start, 20) - seen) ** 2)


@pytest.mark.slow
@pytest.mark.usefixtures("machine_code")
def test_a_potential_is_fitted_through_its_integrator():
    start = np.array([0.0, 1.3, 2.1, 3.4])
    seen, depth, gradient = integrate(1.2, start, 20), 0.8, s2s.grad(misfit)
    assert gradient(depth, start, seen) == pytest.approx(slope(lambda d: misfit(d, start, seen), depth, 1.0), rel=1e-8)
    before, previous = 0.9, gradient(0.9, start, seen)
    for _ in range(12):  # the secant method
        now = gradient(depth, start, seen)
        if abs(now) < 1e-13:
            break
        depth, before, previous = depth - now * (depth - before) / (now - previous), depth, now
    assert depth == pytest.approx(1.2, abs=1e-9)


@pytest.mark.slow
@pytest.mark.usefixtures("machine_code")
def test_in_a_parallel_loop_and_as_an_argument(rng):
    @njit(parallel=True)
    def total(derivative, rows):
        out = 0.0
        for i in prange(rows.shape[0]):
            out += derivative(rows[i], depth=2.0)[0] * force(rows[i])[1]
        return out

    rows = rng.normal(size=(4, 3))
    want = sum(slopes(lambda x: energy(x, 2.0), row)[0] * slopes(energy, row)[1] for row in rows)
    assert total(force, rows) == pytest.approx(want) and total(s2s.grad(energy), rows) == pytest.approx(want)
    assert len(total.signatures) == 1
    assert s2s.grad(total, 1)(force, rows) == pytest.approx(slopes(lambda r: total(force, r), rows), abs=1e-7)


@njit
def spring(p, x):
    return p.stiffness * np.sum((x[: p.count] - p.rest) ** 3), p.count


@njit
def made_inside(x):
    (value, count), (d_p, d_x) = s2s.value_and_grad(spring, (0, 1), has_aux=True)(Spring(x[0], 2, x[1:]), x)
    pushed = s2s.jvp(energy, (x, 2.0), (x,), argnums=0)[1]
    bent = s2s.hvp(energy, (x, 2.0), (x, 1.0))
    return value * count + d_p.stiffness + d_p.rest[0] * d_x[1] + pushed + bent[0][0] * bent[1]


def made_outside(x):
    p = Spring(x[0], 2, x[1:])
    value, d_x = spring(p, x)[0], 3 * x[0] * (x[:2] - x[1:]) ** 2
    pushed, bent = force(x, 2.0) @ x, s2s.hvp(energy, (x, 2.0), (x, 1.0))
    return value * 2 + value / x[0] - d_x[0] * d_x[1] + pushed + bent[0][0] * bent[1]


@pytest.mark.slow
def test_made_inside_a_function_that_is_differentiated():
    value, gradient = s2s.value_and_grad(made_inside)(X)
    assert value == pytest.approx(made_outside(X))
    assert gradient == pytest.approx(slopes(made_outside, X))


@pytest.mark.slow
@pytest.mark.usefixtures("machine_code")
def test_made_inside_a_plain_call():
    assert made_inside(X) == pytest.approx(made_outside(X))


@pytest.mark.slow
@pytest.mark.usefixtures("machine_code")
def test_newton_with_a_jacobian_and_a_hessian():
    @njit
    def residual(x, calls):
        calls[0] += 1
        return np.array([x[0] ** 2 + x[1] - 3.0, x[0] * x[1] * calls[0]])

    @njit
    def both(x, calls):
        return s2s.jacobian(residual)(x, calls), s2s.hessian(energy)(x)

    calls, x = np.zeros(1), np.array([1.0, 3.0])
    jacobian, hessian = both(x, calls)
    assert jacobian == pytest.approx(np.array([[2.0, 1.0], [3.0, 1.0]])) and calls[0] == 1
    assert hessian == pytest.approx(slopes(force, x))


def test_a_custom_rule_applies():
    @njit
    def steps(x):
        return np.floor(x)

    s2s.defvjp(steps, lambda x: (np.floor(x), x), lambda x, d: (d * x,))
    through = s2s.grad(steps)
    assert s2s.value_and_grad(njit(lambda x: through(x) ** 2))(1.5) == (2.25, 3.0)


def test_refusals_name_the_cause():
    def plain(x):
        return x * x

    @njit
    def pair(x):
        return x, x

    @njit
    def scribble(x, y):
        y[0] = 1.0
        return x[0] * y[1]

    of_plain, of_pair, of_scribble = map(s2s.grad, (plain, pair, scribble))
    with pytest.raises(s2s.Error, match=r"test_inside.py:\d+: `.*plain` is not compiled"):
        njit(lambda x: of_plain(x))(1.0)
    with pytest.raises(s2s.Error, match=r"test_inside.py:\d+: a gradient needs a real scalar"):
        njit(lambda x: of_pair(x))(1.0)
    with pytest.raises(s2s.Error, match="`x` and `y` share memory"):
        s2s.grad(njit(lambda x: of_scribble(x, x)[0]))(np.ones(2))
    weighted = s2s.grad(njit(lambda x, weights: weights[0] * x**2))
    assert s2s.grad(njit(lambda x: weighted(x, [3.0])))(1.0) == 6
    with pytest.raises(s2s.Error, match="a list that holds active data"):
        s2s.grad(njit(lambda x: weighted(x, [x])))(1.0)
    with pytest.raises(s2s.Error, match="the tangent of `x` does not mirror it"):
        s2s.grad(njit(lambda x: s2s.jvp(energy, (x, 1.0), (x[1:], 1.0))[1]))(X)


@pytest.mark.slow
@pytest.mark.usefixtures("machine_code")
def test_a_caller_that_froze_a_constant_is_not_served_another():
    scale = 2.0
    derivative = s2s.grad(njit(lambda x: scale * x**3))
    caller = njit(lambda x: derivative(x))
    assert caller(1.0) == 6.0
    scale = 5.0
    with pytest.raises(s2s.Error, match="`scale` has changed"):
        s2s.grad(caller)(1.0)
    assert njit(lambda x: derivative(x))(1.0) == 15.0


def test_it_still_pickles():
    assert pickle.loads(pickle.dumps(force))(X) == pytest.approx(force(X))


@pytest.mark.slow
def test_second_derivatives_of_choclo():
    prism = pytest.importorskip("choclo.prism")
    first = s2s.grad(prism.gravity_pot, (0, 1, 2))
    args = (31.0, -47.0, 55.0, -20.0, 15.0, -30.0, 10.0, -60.0, -5.0, 2670.0)
    hessian = s2s.hessian(prism.gravity_pot, (0, 1, 2))(*args)
    for i, j in zip(*np.triu_indices(3), strict=True):
        want = pytest.approx(getattr(prism, f"gravity_{'enu'[i]}{'enu'[j]}")(*args), rel=1e-9, abs=0)
        assert hessian[i][j] == want and hessian[j][i] == want
        assert s2s.grad(lambda *a, i=i: first(*a)[i], (0, 1, 2))(*args)[j] == want


CACHED = """
import s2s
from numba import njit

slope = s2s.grad(njit(lambda x: x**3))


@njit(cache=True)
def step(x):
    return x - slope(x)


print(step(2.0), sum(step.stats.cache_hits.values()))
"""


@pytest.mark.slow
def test_a_caller_in_numbas_cache_loads_in_another_process(tmp_path):
    (tmp_path / "cached.py").write_text(CACHED)
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    outputs = [subprocess.check_output([sys.executable, tmp_path / "cached.py"], env=env, text=True) for _ in range(2)]
    assert outputs == ["-10.0 0\n", "-10.0 1\n"]
