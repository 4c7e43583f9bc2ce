"""Robust fit of damped sinusoids to a ringdown record: every thread reads the same few modes."""

import math

import numpy as np
from numba import get_num_threads, njit, prange


@njit
def mode(t, amplitude, decay, frequency, phase):
    return amplitude * math.exp(-decay * t) * math.cos(frequency * t + phase)


@njit(parallel=True)
def loss(modes, times, signal):
    total = 0.0
    for j in prange(times.size):
        model = 0.0
        for k in range(modes.shape[0]):
            amplitude, decay, frequency, phase = modes[k]
            model += mode(times[j], amplitude, decay, frequency, phase)
        total += math.sqrt(1 + (model - signal[j]) ** 2) - 1
    return total


def inputs(rng, scale=1.0):
    n = max(8, int(120_000 * scale))
    modes = rng.uniform([0.5, 0.1, 2.0, -np.pi], [2.0, 0.8, 12.0, np.pi], (6, 4))
    return modes, np.linspace(0, 5, n), rng.normal(size=n)


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(modes, times, signal):
    chunks, count = get_num_threads(), modes.shape[0]
    partial = np.zeros((chunks, count, 4))
    total = 0.0
    for c in prange(chunks):
        real, imag, mine = np.empty(count), np.empty(count), np.zeros((count, 4))
        for j in range(c * times.size // chunks, (c + 1) * times.size // chunks):
            t, residual = times[j], -signal[j]
            for k in range(count):
                envelope, angle = math.exp(-modes[k, 1] * t), modes[k, 2] * t + modes[k, 3]
                real[k], imag[k] = envelope * math.cos(angle), envelope * math.sin(angle)
                residual += modes[k, 0] * real[k]
            root = math.sqrt(1 + residual * residual)
            total += root - 1
            slope = residual / root
            for k in range(count):
                w = slope * modes[k, 0]
                mine[k, 0] += slope * real[k]
                mine[k, 1] -= w * t * real[k]
                mine[k, 2] -= w * t * imag[k]
                mine[k, 3] -= w * imag[k]
        partial[c] = mine
    return total, partial.sum(axis=0)
