"""Lennard-Jones energy in a periodic box from a half neighbour list: minimum images and a cutoff, serial."""

import itertools

import numpy as np
from numba import njit

CUTOFF = 2.0
SHIFT = 4 * (CUTOFF**-12 - CUTOFF**-6)


@njit(fastmath=True)
def loss(position, neighbours, counts, box):
    energy = 0.0
    for i in range(position.shape[0]):
        for n in range(counts[i]):
            j = neighbours[i, n]
            r2 = 0.0
            for axis in range(3):
                d = position[i, axis] - position[j, axis]
                d -= box * np.rint(d / box)
                r2 += d * d
            if r2 > CUTOFF**2:
                continue
            inverse6 = 1 / r2**3
            energy += 4 * inverse6 * (inverse6 - 1) - SHIFT
    return energy


def inputs(rng, scale=1.0):
    side, spacing = max(6, round(30 * scale ** (1 / 3))), 1.1
    sites = np.indices((side,) * 3).reshape(3, -1).T.copy()
    position = (spacing * sites + rng.uniform(-0.1, 0.1, sites.shape)) % (spacing * side)
    offsets = [o for o in itertools.product(range(-2, 3), repeat=3) if o > (0, 0, 0) and np.dot(o, o) <= 5]
    others = np.column_stack([np.ravel_multi_index((sites + o).T, (side,) * 3, mode="wrap") for o in offsets])
    gap = position[:, None] - position[others]
    gap -= spacing * side * np.rint(gap / (spacing * side))
    far = np.linalg.norm(gap, axis=2) > CUTOFF + 0.4
    neighbours = np.take_along_axis(others, np.argsort(far, axis=1, kind="stable"), axis=1)
    return position, np.ascontiguousarray(neighbours, np.int32), np.sum(~far, axis=1), spacing * side


@njit(fastmath=True, error_model="numpy")
def by_hand(position, neighbours, counts, box):
    gradient = np.zeros_like(position)
    energy, per_box = 0.0, 1 / box
    for i in range(position.shape[0]):
        x, y, z = position[i, 0], position[i, 1], position[i, 2]
        gx = gy = gz = 0.0
        for n in range(counts[i]):
            j = neighbours[i, n]
            dx, dy, dz = x - position[j, 0], y - position[j, 1], z - position[j, 2]
            dx -= box * np.rint(dx * per_box)
            dy -= box * np.rint(dy * per_box)
            dz -= box * np.rint(dz * per_box)
            r2 = dx * dx + dy * dy + dz * dz
            if r2 > CUTOFF**2:
                continue
            inverse2 = 1 / r2
            inverse6 = inverse2 * inverse2 * inverse2
            energy += 4 * inverse6 * (inverse6 - 1) - SHIFT
            w = 24 * inverse2 * inverse6 * (1 - 2 * inverse6)
            gx, gy, gz = gx + w * dx, gy + w * dy, gz + w * dz
            gradient[j, 0] -= w * dx
            gradient[j, 1] -= w * dy
            gradient[j, 2] -= w * dz
        gradient[i, 0] += gx
        gradient[i, 1] += gy
        gradient[i, 2] += gz
    return energy, gradient
