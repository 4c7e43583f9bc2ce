"""Every kernel of the table against finite differences: in the simulator, and on CPU threads."""

import math

import numpy as np
import pytest

import s2s
from tests.cuda.cases import Problem
from tests.cuda.table import CASES

SIMULATED = [name for name, case in CASES.items() if case.simulated]
QUICK = ("square", "respond", "block_norms")


def mostly_slow(names):
    return [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in names]


@pytest.mark.parametrize("name", mostly_slow(SIMULATED))
def test_gradient_in_the_simulator(name, simulator):
    Problem(CASES[name], 5).check_gradient()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["peaks", "scan", "multiply", "polynomial"])
def test_tangent_and_hvp_in_the_simulator(name, simulator):
    problem = Problem(CASES[name], 3)
    problem.check_tangent()
    problem.check_hvp()


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_cpu_threads_agree_with_the_simulator_and_give_tangents_and_hvps(name, simulator, interpreted):
    case = CASES[name]
    problem = Problem(case, 7, s2s.kernel(case.kernel))
    if case.simulated:
        problem.agree([problem.loss(*problem.point)], Problem(case, 7).loss(*problem.point))
    problem.check_tangent()
    problem.check_hvp()


@pytest.mark.slow
@pytest.mark.parametrize("name", [*list(CASES)[:11], "scan", "softmax", "queue", "polynomial", "same_store"])
def test_gradient_compiled_on_many_cpu_threads(name, monkeypatch):
    monkeypatch.delenv("S2S_DISABLE_JIT", raising=False)
    Problem(CASES[name], 100_000, s2s.kernel(CASES[name].kernel)).check_gradient()


def test_the_first_eleven_cases_are_those_of_the_conformance_groups():
    homes = [case.kernel.py_func.__module__.rpartition(".")[2] for case in CASES.values()]
    assert homes[:12] == ["conformance"] * 11 + ["features"]


def test_libdevice_extremes_pass_over_nan(interpreted):
    from numba.cuda import libdevice

    @s2s.kernel
    def extremes(out, x):
        out[0], out[1], out[2] = libdevice.fmax(x[0], x[1]), libdevice.fmin(x[0], x[1]), libdevice.saturatef(x[0])

    out = np.ones(3)
    extremes(out, np.array([np.nan, 2.0]), ndrange=1)
    assert list(out) == [2, 2, 0]


def test_libdevice_functions_have_their_values(interpreted):
    out, x = CASES["library"].launch(4).args
    s2s.kernel(CASES["library"].kernel)[1, 4](out, x)
    normal = 0.5 * (1 + np.vectorize(math.erf)(x / np.sqrt(2)))
    np.testing.assert_allclose(out, np.sin(x) / np.sqrt(x) + np.cbrt(x) * np.cos(x) + x * x + normal + x % 0.75)


@pytest.mark.parametrize("portable", [False, True])
def test_exactly_one_of_the_threads_that_tie_takes_the_adjoint(portable, simulator, interpreted):
    peaks = CASES["peaks"].kernel
    launch = (s2s.kernel(peaks) if portable else peaks)[2, 3]

    def loss(load):
        launch(record := np.zeros(1), load, np.zeros(6, np.int64))
        return record[0]

    assert sorted(s2s.grad(loss)(np.array([1.0, 3.0, 3.0, 2.0, 3.0, 3.0]))) == [0, 0, 0, 0, 0, 6]


def test_the_adjoint_of_an_adjoint(interpreted):
    square = s2s.kernel(CASES["square"].kernel)

    def loss(x):
        square[1, 3](y := np.sin(x))
        return y.sum()

    x = np.array([0.3, 0.5, 0.9])
    np.testing.assert_allclose(s2s.grad(lambda x: s2s.grad(loss)(x).sum())(x), 2 * np.cos(2 * x))


def test_a_kernel_calls_the_derivative_of_a_device_function(simulator):
    from tests.cuda.derived import forces

    def loss(x):
        forces[1, 2](out := np.zeros(2), x)
        return out.sum()

    x = np.array([0.3, 0.8])
    value, gradient = s2s.value_and_grad(loss)(x)
    np.testing.assert_allclose([loss(x), value], np.sum(3 * x * x + np.cos(x)))
    np.testing.assert_allclose(gradient, 6 * x - np.sin(x))
