"""Deblurring in float32 with a Poisson likelihood: a 2-D convolution as four nested loops."""

import numpy as np
from numba import njit, prange

ZERO, ONE, BACKGROUND = np.float32([0, 1, 0.1])


@njit(parallel=True, fastmath=True)
def convolve(image, psf):
    kh, kw = psf.shape
    out = np.empty((image.shape[0] - kh + 1, image.shape[1] - kw + 1), image.dtype)
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            acc = ZERO
            for a in range(kh):
                for b in range(kw):
                    acc += psf[a, b] * image[i + a, j + b]
            out[i, j] = acc
    return out


@njit(parallel=True, fastmath=True)
def loss(image, psf, counts):
    blurred = convolve(image, psf)
    total = 0.0
    for i in prange(counts.shape[0]):
        for j in range(counts.shape[1]):
            rate = blurred[i, j] + BACKGROUND
            total += rate - counts[i, j] * np.log(rate)
    return total


def inputs(rng, scale=1.0):
    n, k = max(16, int(512 * scale**0.5)), 7
    psf = np.outer(np.hanning(k + 2)[1:-1], np.hanning(k + 2)[1:-1]) * rng.uniform(0.8, 1.2, (k, k))
    image, counts = rng.uniform(0.5, 3, (n, n)), rng.poisson(1.0, (n - k + 1, n - k + 1))
    return image.astype(np.float32), (psf / psf.sum()).astype(np.float32), counts.astype(np.float32)


@njit(fastmath=True, error_model="numpy")
def add_scaled(out, weight, row):
    for j in range(row.size):
        out[j] += weight * row[j]


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(image, psf, counts):
    (kh, kw), (n, m) = psf.shape, counts.shape
    weight, gradient = np.empty_like(counts), np.empty_like(image)
    total = 0.0
    for i in prange(n):
        row = weight[i]
        for j in range(m):
            row[j] = BACKGROUND
        for a in range(kh):
            for b in range(kw):
                add_scaled(row, psf[a, b], image[i + a, b : b + m])
        for j in range(m):
            total += row[j] - counts[i, j] * np.log(row[j])
            row[j] = ONE - counts[i, j] / row[j]
    for y in prange(image.shape[0]):
        r = np.int64(y)
        for j in range(image.shape[1]):
            gradient[r, j] = ZERO
        for a in range(max(0, r - n + 1), min(kh, r + 1)):
            for b in range(kw):
                add_scaled(gradient[r, b : b + m], psf[a, b], weight[r - a])
    return total, gradient
