"""`pytest -m gpu`: the same checks on real hardware."""

import random

import numpy as np
import pytest
from numba import cuda

import s2s
from tests.benchmarks.gpu import on_device
from tests.benchmarks.portable import agree
from tests.cuda import derived, host_programs
from tests.cuda.cases import Problem
from tests.cuda.table import CASES
from tests.cuda.workloads import WORKLOADS
from tests.hunt import kernels
from tests.hunt.cases import Case
from tests.memory.sweep import smallest_ceiling

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:.*(Grid size|Host array used)")]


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


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_against_its_adjoint_by_hand_on_cpu_threads(name):
    workload = WORKLOADS[name]
    args = workload.inputs(np.random.default_rng(0), 0.3)
    gradient = s2s.value_and_grad(workload.portable)
    for _ in range(3):  # a later call takes a shorter way, and gets memory that an earlier one has used
        value, found = gradient(*on_device(args))
        agree((value, found.get()), workload.by_hand(*args))


@pytest.mark.parametrize("seed", range(24))
def test_a_random_kernel_with_barriers(seed):
    case = Case(kernels.program(random.Random(seed)).replace("@njit", ""), kernels.SIZE, "usual", (0, 1, 2, 3), seed)
    (start, along), plain = next(case.points()), case.plain_loss()
    above, below = (plain(*(x + t * v for x, v in zip(start, along, strict=True))) for t in (1e-6, -1e-6))
    gradient = s2s.grad(case.loss(), case.argnums)(*on_device(tuple(start)))
    found = sum(float((g * v).sum()) for g, v in zip(gradient[:3], on_device(along), strict=False))
    assert found + gradient[3] * along[3] == pytest.approx((above - below) / 2e-6, rel=1e-5, abs=1e-6)


def test_a_loop_of_launches_under_a_ceiling():
    workload, args = WORKLOADS["waves"], WORKLOADS["waves"].inputs(np.random.default_rng(0), 0.1)
    args = (*args[:3], 30)
    least = smallest_ceiling(lambda memory: s2s.grad(workload.portable, memory=memory)(*on_device(args)))
    value, found = s2s.value_and_grad(workload.portable, memory=2 * least)(*on_device(args))
    assert least > 0
    agree((value, found.get()), workload.by_hand(*args))


@s2s.kernel
def mix(total, x, w):
    tile = s2s.shared_array(1024, np.float64)
    t = s2s.local_index()
    tile[t] = x[s2s.global_index()]
    s2s.barrier()
    s2s.atomic.add(total, 0, w[0] * tile[t] * tile[s2s.group_size() - 1 - t])


@pytest.mark.parametrize("group", [1, 33, 96, 1000, 1024])
def test_sums_in_groups_of_any_size(group):
    def loss(x, w):
        total = np.zeros_like(w)
        mix(total, x, w, ndrange=x.size, group=group)
        return float(total[0])

    x = np.random.default_rng(0).normal(size=(300, group))
    value, (d_x, d_w) = s2s.value_and_grad(loss, (0, 1))(*on_device((x.ravel(), np.full(1, 1.5))))
    np.testing.assert_allclose([value, 1.5 * d_w.item()], 1.5 * np.sum(x * x[:, ::-1]))
    np.testing.assert_allclose(d_x.get(), 3 * x[:, ::-1].ravel())


def test_check_takes_device_arrays():
    workload = WORKLOADS["gaussians"]
    report = s2s.check_grad(workload.portable, *on_device(workload.inputs(np.random.default_rng(0), 0.01)))
    assert "agrees" in str(report)
