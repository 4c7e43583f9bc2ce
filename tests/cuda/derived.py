"""A kernel that calls derivatives."""

import math

from numba import cuda, njit

import s2s


@cuda.jit(device=True)
def energy(x, power):
    total = 1.0
    for _ in range(power):
        total *= x
    return total


@cuda.jit(device=True)
def cube(x):
    return energy(x, 3)


@njit
def wave(x):
    return math.sin(x)


force, wave_and_slope = s2s.grad(cube), s2s.value_and_grad(wave)


@cuda.jit
def forces(out, x):
    i = cuda.grid(1)
    out[i] = force(x[i]) + wave_and_slope(x[i])[1]
