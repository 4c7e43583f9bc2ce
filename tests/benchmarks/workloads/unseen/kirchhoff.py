"""Kirchhoff migration of radar traces, fitted to an image: the adjoint scatters along hyperbolas from every thread."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

APERTURE = 24


@njit(parallel=True)
def migrate(traces, slowness):
    n, samples = traces.shape
    image = np.zeros((n, slowness.size))
    for x in prange(n):
        for z in range(1, slowness.size):
            k, last, acc = max(0, x - APERTURE), min(n - 1, x + APERTURE), 0.0
            while k <= last:
                path = math.sqrt(z * z + (k - x) ** 2)
                t = 2 * path * slowness[z]
                if t < samples - 1:
                    i = int(t)
                    f = t - i
                    acc += z / path * ((1 - f) * traces[k, i] + f * traces[k, i + 1])
                k += 1
            image[x, z] = acc
    return image


@njit
def loss(traces, slowness, target):
    return np.sum((migrate(traces, slowness) - target) ** 2)


def inputs(rng, scale=1.0):
    n, depths = max(4, int(200 * scale)), 200
    return rng.normal(size=(n, 400)), np.linspace(1.3, 1.0, depths), rng.normal(size=(n, depths))


@njit(parallel=True, fastmath={"contract", "nsz"}, error_model="numpy")
def demigrate(image, slowness, samples):
    chunks, n = get_num_threads(), image.shape[0]
    partial = np.zeros((chunks, n, samples))
    for chunk in prange(chunks):
        mine = partial[chunk]
        for x in range(chunk * n // chunks, (chunk + 1) * n // chunks):
            for z in range(1, slowness.size):
                pixel, delay = z * image[x, z], 2 * slowness[z]
                for k in range(max(0, x - APERTURE), min(n, x + APERTURE + 1)):
                    path = math.sqrt(z * z + (k - x) ** 2)
                    t = path * delay
                    if t < samples - 1:
                        i, w = int(t), pixel / path
                        f = t - i
                        mine[k, i] += w * (1 - f)
                        mine[k, i + 1] += w * f
    return partial.sum(axis=0)


def by_hand(traces, slowness, target):
    residual = migrate(traces, slowness) - target
    return np.sum(residual**2), demigrate(2 * residual, slowness, traces.shape[1])
