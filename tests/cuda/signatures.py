"""Prints a gradient, found on CPU threads, through a device function with a signature. The simulator must be off."""

import numpy as np
from numba import cuda

import s2s
from tests.cuda.toolchain import pretend_device

if __name__ == "__main__":
    pretend_device()

    @cuda.jit("int32(float64, int32)", device=True)
    def whole_product(value, count):
        return value * count

    @s2s.kernel
    def scale(out, x):
        out[0] = whole_product(x[1], x[1]) * x[0]

    def loss(x):
        out = np.zeros(1)
        scale(out, x, ndrange=1)
        return out[0]

    print(s2s.grad(loss)(np.array([1.0, 2.75])).tolist())
