"""Fit of a distortion effect: a cascade of biquad filters run in place over one long signal, then a soft clipper."""

import numpy as np
from numba import njit


@njit
def biquad(signal, b0, b1, b2, a1, a2):
    z1 = z2 = 0.0
    for n in range(signal.size):
        x = signal[n]
        y = b0 * x + z1
        z1 = b1 * x - a1 * y + z2
        z2 = b2 * x - a2 * y
        signal[n] = y


@njit
def loss(sections, dry, wet):
    signal = dry.copy()
    for s in range(sections.shape[0]):
        b0, b1, b2, a1, a2 = sections[s]
        biquad(signal, b0, b1, b2, a1, a2)
    clipped = signal / np.sqrt(1 + signal**2)
    return np.mean((clipped - wet) ** 2)


def inputs(rng, scale=1.0):
    n, count = max(16, int(200_000 * scale)), 6
    cosine = np.cos(rng.uniform(0.1, 2.8, count))
    zero, pole = rng.uniform(0.7, 0.95, (2, count))
    sections = np.column_stack([np.ones(count), -2 * zero * cosine, zero**2, -2 * pole * cosine, pole**2])
    dry = rng.normal(0, 0.5, n)
    return sections, dry, np.tanh(np.convolve(dry, [0.9, 0.4, -0.2])[:n])


@njit(fastmath=True, error_model="numpy")
def sweep(sections, dry, wet, stages, adjoint):
    count, size = sections.shape[0], dry.size
    for s in range(count):
        b0, b1, b2, a1, a2 = sections[s]
        source, out = dry if s == 0 else stages[s - 1], stages[s]
        z1 = z2 = 0.0
        for n in range(size):
            x = source[n]
            y = b0 * x + z1
            z1, z2 = b1 * x + z2 - a1 * y, b2 * x - a2 * y
            out[n] = y
    total, out = 0.0, stages[count - 1]
    for n in range(size):
        gain = 1 / np.sqrt(1 + out[n] * out[n])
        residual = out[n] * gain - wet[n]
        total += residual * residual
        adjoint[n] = 2 / size * residual * gain * gain * gain
    gradient = np.empty((count, 5))
    for s in range(count - 1, -1, -1):
        b0, b1, b2, a1, a2 = sections[s]
        source, out = dry if s == 0 else stages[s - 1], stages[s]
        w1 = w2 = d_b0 = d_b1 = d_b2 = d_a1 = d_a2 = 0.0
        for n in range(size - 1, -1, -1):
            x, y = source[n], out[n]
            w = adjoint[n] - a2 * w2 - a1 * w1
            d_b0, d_b1, d_b2 = d_b0 + w * x, d_b1 + w1 * x, d_b2 + w2 * x
            d_a1, d_a2 = d_a1 - w1 * y, d_a2 - w2 * y
            adjoint[n] = b0 * w + b1 * w1 + b2 * w2
            w1, w2 = w, w1
        gradient[s] = d_b0, d_b1, d_b2, d_a1, d_a2
    return total / size, gradient


workspace = {}


def by_hand(sections, dry, wet):
    shape = (sections.shape[0], dry.size)
    if shape not in workspace:
        workspace[shape] = np.empty(shape), np.empty(dry.size)
    return sweep(sections, dry, wet, *workspace[shape])
