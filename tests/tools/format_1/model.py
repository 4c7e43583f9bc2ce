"""The source of the modules beside it. They stand for modules that people have committed: never generate them again."""

import math

import numpy as np
from numba import njit, prange

import s2s


@njit(parallel=True)
def loss(x, index, rate):
    total = 0.0
    for i in prange(index.size):
        y = x[index[i]]
        while y > 1:
            y = rate * y * math.tanh(y)
        total += math.sin(y) * math.exp(y) + math.log(2 + math.cos(y))
    return total


@njit
def step(x, rate):
    for i in range(1, x.size):
        while x[i] > 1:
            x[i] *= rate / x[i - 1]
    return np.sqrt(x) * x


@s2s.kernel
def square(x, rate):
    i = s2s.global_index()
    x[i] *= rate * x[i]
