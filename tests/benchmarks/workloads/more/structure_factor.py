"""Crystallographic refinement: structure factors summed over atoms, then scaled to the measured amplitudes."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

TWO_PI = 2 * math.pi


@njit(parallel=True, fastmath=True)
def amplitudes(atoms, element, hkl, s2, form):
    out = np.empty(hkl.shape[0])
    for r in prange(hkl.shape[0]):
        real = imag = 0.0
        for a in range(atoms.shape[0]):
            phase = TWO_PI * (hkl[r, 0] * atoms[a, 0] + hkl[r, 1] * atoms[a, 1] + hkl[r, 2] * atoms[a, 2])
            f = form[r, element[a]] * math.exp(-atoms[a, 3] * s2[r])
            real += f * math.cos(phase)
            imag += f * math.sin(phase)
        out[r] = math.hypot(real, imag)
    return out


@njit
def loss(atoms, element, hkl, s2, form, measured, weights):
    calculated = amplitudes(atoms, element, hkl, s2, form)
    factor = np.sum(weights * measured * calculated) / np.sum(weights * calculated**2)
    return np.sum(weights * (measured - factor * calculated) ** 2) / np.sum(weights * measured**2)


def inputs(rng, scale=1.0):
    count, reflections = 120, max(8, int(2500 * scale))
    atoms = np.column_stack([rng.uniform(0, 1, (count, 3)), rng.uniform(2, 6, count)])
    hkl = rng.integers([1, -14, -16], [13, 15, 17], (reflections, 3))
    s2 = 0.25 * np.sum((hkl / [14.0, 17.0, 20.0]) ** 2, axis=1)
    form = np.array([6.0, 7.0, 8.0, 16.0]) * (0.25 + 0.75 * np.exp(-np.outer(s2, [14.0, 11.0, 9.0, 7.0])))
    measured = rng.rayleigh(60, reflections) * np.exp(-7 * s2)
    return atoms, rng.integers(0, 4, count), hkl, s2, form, measured, 1 / (1 + 0.05 * measured) ** 2


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(atoms, element, hkl, s2, form, measured, weights):
    chunks, count, reflections = get_num_threads(), atoms.shape[0], hkl.shape[0]
    # The loss is 1 - cross**2 / (square * norm), so one pass can accumulate the gradients of cross and square.
    partial = np.zeros((chunks, 2, count, 4))
    cross = square = norm = 0.0
    for c in prange(chunks):
        cosines, sines, mine = np.empty(count), np.empty(count), np.zeros((2, count, 4))
        for r in range(c * reflections // chunks, (c + 1) * reflections // chunks):
            qx, qy, qz, s = TWO_PI * hkl[r, 0], TWO_PI * hkl[r, 1], TWO_PI * hkl[r, 2], s2[r]
            real = imag = 0.0
            for a in range(count):
                phase = qx * atoms[a, 0] + qy * atoms[a, 1] + qz * atoms[a, 2]
                f = form[r, element[a]] * math.exp(-atoms[a, 3] * s)
                cosines[a], sines[a] = f * math.cos(phase), f * math.sin(phase)
                real += cosines[a]
                imag += sines[a]
            amplitude = math.sqrt(real * real + imag * imag)
            cross += weights[r] * measured[r] * amplitude
            square += weights[r] * amplitude * amplitude
            norm += weights[r] * measured[r] * measured[r]
            shares = weights[r] * measured[r] / amplitude, 2 * weights[r]
            for a in range(count):
                d_phase, d_b = imag * cosines[a] - real * sines[a], -s * (real * cosines[a] + imag * sines[a])
                for k in range(2):
                    mine[k, a, 0] += shares[k] * d_phase * qx
                    mine[k, a, 1] += shares[k] * d_phase * qy
                    mine[k, a, 2] += shares[k] * d_phase * qz
                    mine[k, a, 3] += shares[k] * d_b
        partial[c] = mine
    factor, both = cross / square, partial.sum(axis=0)
    return 1 - factor * cross / norm, factor / norm * (factor * both[1] - 2 * both[0])
