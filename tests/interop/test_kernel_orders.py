"""PyTorch's double backward is an adjoint of an adjoint, also through a kernel."""

import math

import numpy as np
import pytest

import s2s


@s2s.kernel
def neighbours(out, x, gain):
    tile, t = s2s.shared_array(4, np.float64), s2s.local_index()
    tile[t] = math.sin(gain * x[s2s.global_index()])
    s2s.barrier()
    out[s2s.global_index()] = tile[t] * tile[(t + 1) % 4]


@s2s.kernel
def one_value_from_all(out, x, gain):
    out[0] = x[0] ** 3 * gain


@s2s.kernel
def scattered(out, x, gain):
    i, y = s2s.global_index(), 1.0
    for k in range(3):
        y = math.cos(y * x[i] + k)
    s2s.atomic.add(out, i // 2, gain * y)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("kernel", [neighbours, one_value_from_all, scattered])
def test_gradient_of_a_gradient(kernel):
    def loss(x):
        out = np.zeros(8)
        kernel(out, x, x[1], ndrange=8, group=4)
        return np.sum(out**2)

    x, v = np.random.default_rng(0).uniform(0.5, 1.5, (2, 8))
    gradient = s2s.grad(loss)
    want = (gradient(x + 1e-5 * v) - gradient(x - 1e-5 * v)) / 2e-5
    assert np.abs(want).max() > 1e-4
    np.testing.assert_allclose(s2s.grad(lambda x: gradient(x) @ v)(x), want, rtol=1e-6, atol=1e-8)
