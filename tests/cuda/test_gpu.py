"""`pytest -m gpu`: the same checks on real hardware."""

from importlib.util import find_spec

import numba
import numpy as np
import pytest
from numba import cuda

import s2s
from s2s import cuda_adapter
from tests.cuda import derived, host_programs
from tests.cuda.cases import Problem
from tests.cuda.table import CASES

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:.*(Grid size|Host array used)")]


@pytest.fixture(autouse=True)
def gpu():
    if numba.config.ENABLE_CUDASIM:
        pytest.skip("the simulator is on: run `pytest -m gpu`, with NUMBA_ENABLE_CUDASIM unset")
    if find_spec("numba_cuda") is None:
        pytest.skip("numba-cuda is not installed: pip install 's2s-ad[cuda]'")
    if not cuda_adapter.module().is_available():  # which also lets numba-cuda load under NumPy 2.5
        pytest.skip("Numba finds no GPU")


@pytest.mark.parametrize("name", CASES)
def test_derivatives(name):
    problem = Problem(CASES[name], 1000 if name.startswith("single") else 100_000)
    on_cpu = Problem(CASES[name], 1000 if name.startswith("single") else 100_000, s2s.kernel(CASES[name].kernel))
    problem.agree([problem.loss(*problem.point)], on_cpu.loss(*problem.point))
    problem.check_gradient()
    small = Problem(CASES[name], 64)
    small.check_tangent()
    small.check_hvp()


@pytest.mark.parametrize("name", host_programs.WITH_NUMBA)
def test_host_code_with_numba_arrays(name):
    host_programs.check(host_programs.WITH_NUMBA[name])


@pytest.mark.parametrize("name", host_programs.WITH_CUPY)
def test_host_code_with_cupy_arrays(name):
    pytest.importorskip("cupy")
    host_programs.check(host_programs.WITH_CUPY[name])


def test_numba_arrays_as_arguments():
    host_programs.check_device_arguments(cuda.to_device, lambda d: d.copy_to_host())


def test_cupy_arrays_as_arguments():
    cupy = pytest.importorskip("cupy")
    host_programs.check_device_arguments(cupy.asarray, cupy.asnumpy)
    host_programs.check_a_name_is_not_trusted(cupy)


def test_a_kernel_calls_derivatives():
    out, x = np.zeros(2), np.array([0.3, 0.8])
    derived.forces[1, 2](out, x)
    np.testing.assert_allclose(out, 3 * x * x + np.cos(x))
