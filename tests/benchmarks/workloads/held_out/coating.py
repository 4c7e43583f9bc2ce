"""Reflectance of a stack of thin films, fitted to a target: a short product of matrices at each wavelength."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

GLASS = 1.52


@njit
def reflectance(thickness, cauchy, wavelength):
    # The characteristic matrix of a stack without absorption is [[a, ib], [ic, d]].
    a, b, c, d = 1.0, 0.0, 0.0, 1.0
    for layer in range(thickness.size):
        index = cauchy[layer, 0] + cauchy[layer, 1] / wavelength**2
        phase = 2 * math.pi * index * thickness[layer] / wavelength
        cos, sin = math.cos(phase), math.sin(phase)
        a, b = a * cos - b * sin * index, a * sin / index + b * cos
        c, d = c * cos + d * sin * index, d * cos - c * sin / index
    return ((a - GLASS * d) ** 2 + (GLASS * b - c) ** 2) / ((a + GLASS * d) ** 2 + (GLASS * b + c) ** 2)


@njit(parallel=True)
def loss(thickness, cauchy, wavelengths, target):
    spectrum = np.empty(wavelengths.size)
    for w in prange(wavelengths.size):
        spectrum[w] = reflectance(thickness, cauchy, wavelengths[w])
    return np.mean((spectrum - target) ** 2)


def inputs(rng, scale=1.0):
    cauchy = np.tile([[2.25, 0.04], [1.45, 0.004]], (20, 1))
    wavelengths = np.linspace(0.4, 0.9, int(20_000 * scale))
    thickness = rng.uniform(0.8, 1.2, len(cauchy)) * 0.55 / (4 * cauchy[:, 0])
    return thickness, cauchy, wavelengths, np.where(wavelengths < 0.6, 1.0, 0.0)


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(thickness, cauchy, wavelengths, target):
    chunks, n, layers = get_num_threads(), wavelengths.size, thickness.size
    partial = np.zeros((chunks, layers))
    total = 0.0
    for chunk in prange(chunks):
        saved, mine = np.empty((layers, 8)), np.zeros(layers)
        for w in range(chunk * n // chunks, (chunk + 1) * n // chunks):
            wavenumber = 1 / wavelengths[w]
            a, b, c, d = 1.0, 0.0, 0.0, 1.0
            for k in range(layers):
                index = cauchy[k, 0] + cauchy[k, 1] * wavenumber * wavenumber
                phase = 2 * math.pi * index * thickness[k] * wavenumber
                cos, sin = math.cos(phase), math.sin(phase)
                over, times = sin / index, sin * index
                a, b = a * cos - b * times, a * over + b * cos
                c, d = c * cos + d * times, d * cos - c * over
                saved[k, 0], saved[k, 1], saved[k, 2], saved[k, 3] = a, b, c, d
                saved[k, 4], saved[k, 5], saved[k, 6], saved[k, 7] = cos, over, times, index * index
            p, q, u, v = a - GLASS * d, GLASS * b - c, a + GLASS * d, GLASS * b + c
            inverse = 1 / (u * u + v * v)
            r = (p * p + q * q) * inverse
            total += (r - target[w]) ** 2
            seed = 8 * math.pi * wavenumber * (r - target[w]) * inverse
            d_a, d_b, d_c, d_d = p - r * u, GLASS * (q - r * v), -q - r * v, -GLASS * (p + r * u)
            for k in range(layers - 1, -1, -1):
                a, b, c, d = saved[k, 0], saved[k, 1], saved[k, 2], saved[k, 3]
                cos, over, times = saved[k, 4], saved[k, 5], saved[k, 6]
                mine[k] += seed * (saved[k, 7] * (d_c * d - d_a * b) + d_b * a - d_d * c)
                d_a, d_b = d_a * cos + d_b * over, d_b * cos - d_a * times
                d_c, d_d = d_c * cos - d_d * over, d_d * cos + d_c * times
        partial[chunk] = mine
    return total / n, partial.sum(axis=0) / n
