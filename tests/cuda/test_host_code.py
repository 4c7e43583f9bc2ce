"""Launches and device arrays in host code."""

import math

import numpy as np
import pytest
from numba import cuda

import s2s
from tests.cuda import host_programs
from tests.cuda.host_programs import bend
from tests.support.slopes import slope


@pytest.mark.slow
@pytest.mark.parametrize("name", host_programs.WITH_NUMBA)
def test_host_programs(name, simulator):
    host_programs.check(host_programs.WITH_NUMBA[name])


def test_device_arrays_as_arguments(simulator):
    host_programs.check_device_arguments(cuda.to_device, lambda d: d.copy_to_host())


@pytest.mark.slow
def test_real_device_arrays_and_cupy_on_stand_ins(with_numba_cuda):
    names = [*host_programs.WITH_NUMBA, *host_programs.WITH_CUPY, "arguments", "streams", "residence", "registers"]
    assert with_numba_cuda("host_programs") == names


def test_the_reverse_launch_uses_the_forward_stream(simulator, monkeypatch):
    seen, stream, launch = {}, cuda.stream(), s2s.cuda_adapter.launch

    def spy(kernel, configuration, args):
        seen[kernel.py_func.__name__] = configuration.stream
        launch(kernel, configuration, args)

    monkeypatch.setattr(s2s.cuda_adapter, "launch", spy)
    s2s.grad(lambda x: (bend[1, 2, stream](x, 2.0), x.sum())[1])(np.ones(2))
    assert seen == {"bend_forward": stream, "bend_reverse": stream}


def test_an_argument_that_is_written_through_another_name_is_refused(simulator):
    d = cuda.to_device(np.ones(2))

    def loss(x):
        bend[1, 2](x, 2.0)
        return np.sum(x.copy_to_host() * d.copy_to_host())

    with pytest.raises(s2s.Error, match="shares with another"):
        s2s.grad(loss)(d)


@cuda.jit
def shifted(out, x):
    i = cuda.grid(1)
    v = x[i]
    cuda.syncthreads()
    out[i] = v * v


def test_arguments_of_a_launch_that_overlap(simulator):
    def loss(x):
        d = cuda.to_device(x)
        shifted[1, 3](d[1:], d[:3])
        return np.sum(d.copy_to_host() * np.arange(4))

    np.testing.assert_allclose(s2s.grad(loss)(np.array([1.0, 2.0, 3.0, 4.0])), [2, 8, 18, 0])


def test_a_changed_global_is_seen(simulator, monkeypatch):
    def loss(x):
        scaled[1, 1](x)
        return x[0]

    assert s2s.grad(loss)(np.ones(1)) == 2
    monkeypatch.setitem(scaled.py_func.__globals__, "FACTOR", 3.0)
    assert s2s.grad(loss)(np.ones(1)) == 3


FACTOR = 2.0


@cuda.jit
def scaled(x):
    x[0] *= FACTOR


@cuda.jit
def shift_left(u, steps):
    i = cuda.threadIdx.x
    for _ in range(steps):
        ahead = u[0, i + 1]
        cuda.syncthreads()
        u[0, i] = math.sin(ahead)
        cuda.syncthreads()


@cuda.jit
def fill_down(u, steps):
    i = cuda.threadIdx.x
    for t in range(steps):
        u[t + 1, i] = math.sin(u[t, i]) * u[t, i]


@pytest.mark.parametrize("kernel", [shift_left, fill_down])
def test_others_may_overwrite_what_a_thread_s_own_stores_miss(kernel, simulator):
    def loss(x):
        u = x.copy()
        kernel[1, 3](u, 2)
        u[0] += u[2]
        kernel[1, 3](u, 2)
        total = np.sum(u * u)
        u[:] = 0
        return total

    x, v = np.random.default_rng(0).normal(size=(2, 3, 4))
    assert np.sum(s2s.grad(loss)(x) * v) == pytest.approx(slope(loss, x, v))
