"""What the tests of PyTorch and JAX wrap. Each comes with the same function in the array module `xp`."""

import math

import numpy as np
from numba import njit

import s2s


@njit
def layer(x, w, gain):
    out = np.empty((x.shape[0], w.shape[1]), x.dtype)
    for i in range(x.shape[0]):
        for j in range(w.shape[1]):
            total = 0.0
            for k in range(x.shape[1]):
                total += x[i, k] * w[k, j]
            out[i, j] = gain * math.tanh(total)
    return out


@njit
def energy(x, w, gain):
    total = 0.0
    for i in range(x.shape[0]):
        total += gain * math.sin(x[i, 0]) * x[i, 1] * w[0, 1]
    return total


@njit
def overwriting(x, w, gain):
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            x[i, j] *= x[i, j] * gain
    return x, w[0, 0] * x[0, 0], x.size


def plain(x, w, gain):
    x *= gain
    return {"y": np.sin(x) @ w, "z": [np.sum(w**3)]}


@s2s.kernel
def _scale(out, x, w, gain):
    i, j = s2s.global_index()
    out[i, j] = gain * x[i, j] ** 2 * w[j, 0]


def launching(x, w, gain):
    out = np.empty_like(x)
    _scale(out, x, w, gain, ndrange=x.shape)
    return out


def pairs(xp):
    return {
        "layer": (layer, lambda x, w, gain: gain * xp.tanh(x @ w)),
        "energy": (energy, lambda x, w, gain: gain * w[0, 1] * (xp.sin(x[:, 0]) * x[:, 1]).sum()),
        "overwriting": (overwriting, lambda x, w, gain: (x * x * gain, w[0, 0] * x[0, 0] ** 2 * gain, 6)),
        "plain": (plain, lambda x, w, gain: {"y": xp.sin(x * gain) @ w, "z": [(w**3).sum()]}),
        "launching": (launching, lambda x, w, gain: gain * x**2 * w[:, 0]),
    }


NAMES = list(pairs(np))


def inputs():
    rng = np.random.default_rng(0)
    return rng.normal(size=(3, 2)), rng.normal(size=(2, 2)), np.array(0.7)


@njit
def address(x):
    return x.ctypes.data
