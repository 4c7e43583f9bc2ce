"""Von Mises stress above the yield limit, from a float32 strain field with six components a cell: bound by memory."""

import numpy as np
from numba import njit, prange

LAME, SHEAR = np.float32([1.2, 0.8])
ZERO, HALF, TWO, THREE = np.float32([0, 0.5, 2, 3])
STEP, TOLERANCE = 1e-2, 5e-3


@njit(parallel=True)
def hooke(strain):
    stress = np.empty_like(strain)
    for i in prange(strain.shape[0]):
        swelling = LAME * (strain[i, 0] + strain[i, 1] + strain[i, 2])
        for k in range(3):
            stress[i, k] = swelling + TWO * SHEAR * strain[i, k]
            stress[i, k + 3] = SHEAR * strain[i, k + 3]
    return stress


@njit
def von_mises(s):
    normal = (s[0] - s[1]) ** 2 + (s[1] - s[2]) ** 2 + (s[2] - s[0]) ** 2
    return np.sqrt(HALF * normal + THREE * (s[3] * s[3] + s[4] * s[4] + s[5] * s[5]))


@njit(parallel=True)
def loss(strain, limit, volume):
    stress = hooke(strain)
    total = 0.0
    for i in prange(limit.size):
        excess = max(von_mises(stress[i]) - limit[i], ZERO)
        total += volume[i] * excess * excess
    return total


def inputs(rng, scale=1.0):
    n = int(1_000_000 * scale)
    strain = rng.standard_normal((n, 6), np.float32)
    return strain, rng.uniform(2, 4, n).astype(np.float32), rng.uniform(0.5, 1.5, n).astype(np.float32)


@njit(parallel=True, fastmath=True, error_model="numpy")
def pull_back(gradient, strain, limit, volume):
    total = 0.0
    for i in prange(limit.size):
        # The swelling cancels in the differences of the normal stresses.
        a, b, c = strain[i, 0] - strain[i, 1], strain[i, 1] - strain[i, 2], strain[i, 2] - strain[i, 0]
        p, q, r = strain[i, 3], strain[i, 4], strain[i, 5]
        mises = SHEAR * np.sqrt(TWO * (a * a + b * b + c * c) + THREE * (p * p + q * q + r * r))
        excess = max(mises - limit[i], ZERO)
        total += volume[i] * excess * excess
        w = TWO * SHEAR * SHEAR * volume[i] * excess / max(mises, limit[i])
        gradient[i, 0], gradient[i, 1], gradient[i, 2] = TWO * w * (a - c), TWO * w * (b - a), TWO * w * (c - b)
        gradient[i, 3], gradient[i, 4], gradient[i, 5] = THREE * w * p, THREE * w * q, THREE * w * r
    return total


def by_hand(strain, limit, volume):
    gradient = np.empty_like(strain)
    return pull_back(gradient, strain, limit, volume), gradient
