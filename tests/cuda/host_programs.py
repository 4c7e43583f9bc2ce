"""Host code round launches, with Numba's device arrays and with CuPy's.

`python -m tests.cuda.host_programs` checks each on the stand-ins, which needs numba-cuda with the simulator off.
"""

import itertools
import math
import sys

import numba
import numpy as np
import pytest
from numba import cuda

import s2s
from s2s import cuda_adapter

WITH_NUMBA, WITH_CUPY = {}, {}


def program(table):
    return lambda function: table.setdefault(function.__name__, function)


@cuda.jit
def bend(x, gain):
    i = cuda.grid(1)
    if i < x.size:
        x[i] = gain * math.sin(x[i]) * x[i]


@cuda.jit
def bend_often(x, gain, counts):
    i = cuda.grid(1)
    counts[i]["calls"] += 1
    for _ in range(counts[i]["calls"] + i % 2):
        x[i] = gain * math.sin(x[i])


@s2s.kernel
def weigh(out, x, w):
    i, j = s2s.global_index()
    out[i, j] = x[i, j] * x[i, j] * w[j]


@program(WITH_NUMBA)
def copies(x, gain):
    first, second = cuda.to_device(x), cuda.device_array(x.shape)
    bend[2, 4](first, gain)
    second.copy_to_device(first)
    first.copy_to_device(np.ones(x.size))
    bend[2, 4](second, 2 * gain)
    host = np.empty(x.size)
    second.copy_to_host(host)
    return np.sum(host * x * first.copy_to_host())


@program(WITH_NUMBA)
def items_and_slices(x, gain):
    d = cuda.to_device(x)
    bend[1, 4](d[1:5], gain)
    bend[1, 4](d[::2], gain)
    d[0] = d[-1] * gain
    d[2:4] = x[:2] ** 2
    d[4:] = gain
    return d[3] * d[0] + np.sum(np.asarray(d) ** 3)


@program(WITH_NUMBA)
def on_a_stream(x, gain):
    stream = cuda.stream()
    d = cuda.to_device(x, stream=stream)
    bend[2, 4, stream](d, gain)
    result = d.copy_to_host(stream=stream)
    stream.synchronize()
    return result @ result


@program(WITH_NUMBA)
def host_arrays_and_forall(x, gain):
    y = x * 2
    bend.forall(y.size)(y, gain)
    bend[2, 4](cuda.In(x * 1), gain)
    return np.sum(y * x)


@program(WITH_NUMBA)
def portable(x, gain):
    out = cuda.device_array((3, 2))
    weigh(out, cuda.to_device(x).reshape(3, 2), cuda.to_device(np.array([gain, x[0]])), ndrange=(3, 2), group=(2, 2))
    return np.sum(out.copy_to_host() ** 2)


@program(WITH_NUMBA)
def a_broadcast_array(x, gain):
    out = cuda.device_array((3, 6))
    rows = np.broadcast_to(x * gain, (3, 6))
    weigh(out, cuda.to_device(rows.copy() if numba.config.ENABLE_CUDASIM else rows), cuda.to_device(x), ndrange=(3, 6))
    return np.sum(out.copy_to_host() * np.arange(18).reshape(3, 6))


@program(WITH_NUMBA)
def records_that_are_put_back(x, gain):
    d, counts = cuda.to_device(x), cuda.to_device(np.zeros(6, [("calls", np.int64), ("unused", np.int32)]))
    bend_often[1, 6](d, gain, counts)
    return np.sum(d.copy_to_host() * counts.copy_to_host()["calls"])


@program(WITH_CUPY)
def broadcasts_and_casts(x, gain):
    cupy = sys.modules["cupy"]
    d, out = cupy.asarray(x), cupy.zeros((3, 6))
    rows = cupy.broadcast_to(d * gain, (3, 6))
    weigh(out, rows, d, ndrange=(3, 6))
    return (cupy.sin(rows) * out).sum() + rows.mean() + (cupy.exp(1j * d).astype(np.float64) * d).sum()


@program(WITH_CUPY)
def writes_by_other_names(x, gain):
    cupy = sys.modules["cupy"]
    d = cupy.asarray(x)
    y, z, w = d * gain, d * d, cupy.exp(d)
    cupy.split(y, 2)[1][...] = z[:3]
    cupy.copyto(z, w, where=d > 0)
    cupy.cumsum(y, 0, None, w)
    total = (y * z * w).sum()
    cupy.floor(3.3 * d, out=y)
    return total + (y * d).sum()


@program(WITH_CUPY)
def on_a_stream_of_cupy(x, gain):
    cupy = sys.modules["cupy"]
    with cupy.cuda.Stream(non_blocking=True) as stream:
        m = cupy.sin(cupy.asarray(x) * gain).reshape(3, 2)
        out = cupy.zeros_like(m)
        weigh(out, m, m[0], ndrange=(3, 2), stream=stream)
        return float((out * out).sum())


@program(WITH_CUPY)
def arithmetic(x, gain):
    cupy = sys.modules["cupy"]
    d = cupy.asarray(x)
    y = gain * cupy.exp(-(d**2)) + d / (2 + cupy.cos(d)) - 1
    bend[2, 4](y, gain)
    y *= abs(d)
    y[1:3] += d[4:]
    return cupy.where(d > 0, cupy.sqrt(d), y * y).sum()


@program(WITH_CUPY)
def reductions_and_products(x, gain):
    cupy = sys.modules["cupy"]
    m = cupy.asarray(x).reshape(3, 2)
    out = cupy.zeros_like(m)
    weigh(out, m - m.mean(axis=0), m[0] * gain, ndrange=(3, 2))
    square = out.T @ m
    return float(cupy.sum(square * square) + cupy.dot(m[:, 0], out.sum(1)) + np.sum(np.tanh(m))) * gain


@program(WITH_CUPY)
def through_the_host(x, gain):
    cupy = sys.modules["cupy"]
    d = cupy.asarray(x) * gain
    y = cupy.concatenate([cupy.cumsum(d), d[cupy.asarray([0, 0, 3])]])
    y[y > 1] = gain
    return cupy.linalg.norm(y).item() + (d.max() ** 2).get() + np.sum(cupy.asnumpy(y.astype(np.complex128)).real ** 3)


POINT, ALONG = (np.array([0.3, -0.7, 1.1, 0.5, -0.2, 0.9]), 0.8), (np.array([0.5, -1.0, 0.3, 0.8, -0.6, 0.2]), 0.7)


def slope(function, h=1e-6):
    ahead, behind = (function(*(x + t * v for x, v in zip(POINT, ALONG, strict=True))) for t in (h, -h))
    return (np.asarray(ahead) - np.asarray(behind)) / (2 * h)


def check(function):
    def number(*args):
        return float(function(*args))

    def gradient(*args):
        return np.hstack(s2s.grad(function, (0, 1))(*args))

    np.testing.assert_allclose(gradient(*POINT) @ np.hstack(ALONG), slope(number), rtol=1e-6)
    np.testing.assert_allclose(s2s.jvp(number, POINT, ALONG)[1], slope(number), rtol=1e-6)
    np.testing.assert_allclose(np.hstack(s2s.hvp(function, POINT, ALONG)), slope(gradient), rtol=1e-5, atol=1e-7)


def check_device_arguments(to_device, to_host):
    """Gradients and shadows are of the caller's kind, and the argument holds what a plain call leaves."""

    def loss(d, gain):
        bend[2, 4](d, gain)
        return np.sum(to_host(d))

    x, gain = POINT
    value, want = gain * np.sin(x) * x, gain * (np.sin(x) + x * np.cos(x))
    gradient = s2s.grad(loss)(d := to_device(x), gain)
    assert type(gradient) is type(d)
    np.testing.assert_allclose([to_host(d), to_host(gradient)], [value, want])

    pullback = s2s.vjp(lambda d: (bend[2, 4](d, gain), d)[1], to_device(x))[1]
    for seed in (x, x * x):
        np.testing.assert_allclose(to_host(pullback(to_device(seed))[0]), seed * want)

    assert not to_host(s2s.make_zero(d)).any() and type(s2s.make_zero(d)) is type(d)
    d, shadow = to_device(x), to_device(x)
    _, (_, d_gain) = s2s.autodiff(s2s.Reverse, bend[2, 4], s2s.Duplicated(d, shadow), s2s.Active(gain))
    np.testing.assert_allclose([to_host(d), to_host(shadow)], [value, x * want])
    np.testing.assert_allclose(d_gain, x @ value / gain)
    d, shadow = to_device(x), to_device(x)
    s2s.autodiff(s2s.Forward, bend[2, 4], s2s.Duplicated(d, shadow), s2s.Const(gain))
    np.testing.assert_allclose([to_host(d), to_host(shadow)], [value, x * want])


def check_a_name_is_not_trusted(cupy):
    cube = cupy.ElementwiseKernel("T x", "T y", "y = x * x * x", "square")
    with pytest.raises(s2s.Error, match="namesake"):
        s2s.grad(lambda x: cube(x).sum())(cupy.asarray(POINT[0]))


def main():
    from tests.cuda import stand_ins

    sys.setswitchinterval(1e-4)
    stand_ins.install_driver()
    cupy = stand_ins.install_cupy()
    for name, function in {**WITH_NUMBA, **WITH_CUPY}.items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            check(function)
            print(name, flush=True)
    check_device_arguments(cuda.to_device, lambda d: d.copy_to_host())
    check_device_arguments(cupy.asarray, cupy.asnumpy)
    check_a_name_is_not_trusted(cupy)
    print("arguments")

    stand_ins.LAUNCHES.clear()
    s2s.grad(on_a_stream, (0, 1))(*POINT)
    assert {stream for _, stream in stand_ins.LAUNCHES} == {77} and ("bend_reverse", 77) in stand_ins.LAUNCHES
    stand_ins.WORK.clear()
    s2s.grad(on_a_stream_of_cupy, (0, 1))(*POINT)
    changes = {pair for pair in itertools.pairwise(stand_ins.WORK) if None not in pair and pair[0] != pair[1]}
    assert {0, 88} <= set(stand_ins.WORK) and not changes, "work went on on another stream with no wait"
    print("streams")

    stand_ins.DOWNLOADS.clear()
    s2s.grad(lambda d: (bend[2, 4](d, 2.0), (cupy.sin(d) * d).sum())[1])(cupy.asarray(POINT[0]))
    assert not stand_ins.DOWNLOADS
    print("residence")

    limits = [cuda_adapter.fitted(bend, n).targetoptions.get("max_registers") for n in (256, 257, 512, 1024)]
    assert limits == [None, 168, 128, 64]
    print("registers")


if __name__ == "__main__":
    main()
