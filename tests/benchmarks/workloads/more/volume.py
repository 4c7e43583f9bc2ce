"""Emission-absorption rendering of a float32 voxel grid: a running product per ray, which stops once opaque."""

import numpy as np
from numba import get_num_threads, njit, prange

ZERO, ONE, TWO, SKY, OPAQUE = np.float32([0, 1, 2, 0.8, 1e-3])


@njit
def voxel(origin, direction, t):
    return int(origin[0] + t * direction[0]), int(origin[1] + t * direction[1]), int(origin[2] + t * direction[2])


@njit
def march(grid, origin, direction, samples, ds):
    light, transmittance = ZERO, ONE
    for s in range(samples):
        i, j, k = voxel(origin, direction, np.float32(s) * ds)
        alpha = ONE - np.exp(-grid[i, j, k, 0] * ds)
        light += transmittance * alpha * grid[i, j, k, 1]
        transmittance *= ONE - alpha
        if transmittance < OPAQUE:
            break
    return light + transmittance * SKY


@njit(parallel=True)
def loss(grid, origins, directions, pixels, samples, ds):
    total = 0.0
    for r in prange(pixels.size):
        total += (march(grid, origins[r], directions[r], samples, ds) - pixels[r]) ** 2
    return total


def inputs(rng, scale=1.0):
    n, side = 48, max(4, int(120 * scale**0.5))
    radius2 = np.sum((np.indices((n, n, n)) - n / 2) ** 2, axis=0)
    density = (0.01 + 0.6 * np.exp(-radius2 / 150)) * rng.uniform(0.5, 1.5, (n, n, n))
    grid = np.stack([density, rng.uniform(size=(n, n, n))], axis=-1)
    u, v = (a.ravel() for a in np.meshgrid(np.linspace(-1, 1, side), np.linspace(-1, 1, side), indexing="ij"))
    origins = np.column_stack([n / 2 + 10 * u, n / 2 + 10 * v, np.full(u.size, 0.3)]) + rng.uniform(0, 0.1, (u.size, 3))
    directions = np.column_stack([0.25 * u, 0.25 * v, np.ones(u.size)])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    arrays = grid, origins, directions, rng.uniform(size=u.size)
    return *(a.astype(np.float32) for a in arrays), 94, np.float32(0.5)


@njit(parallel=True, fastmath={"nsz", "arcp"}, error_model="numpy")
def by_hand(grid, origins, directions, pixels, samples, ds):
    chunks, flat, (_, ny, nz, _) = get_num_threads(), grid.reshape(grid.size), grid.shape
    partial = np.zeros((chunks, flat.size), grid.dtype)
    total = 0.0
    for c in prange(chunks):
        mine, cells, through = partial[c], np.empty(samples, np.int64), np.empty(samples + 1, grid.dtype)
        through[0] = ONE
        for r in range(c * pixels.size // chunks, (c + 1) * pixels.size // chunks):
            origin, direction = origins[r], directions[r]
            light, transmittance, count = ZERO, ONE, 0
            while count < samples and transmittance >= OPAQUE:
                i, j, k = voxel(origin, direction, np.float32(count) * ds)
                cell = 2 * ((i * ny + j) * nz + k)
                after = transmittance * np.exp(-flat[cell] * ds)
                light += (transmittance - after) * flat[cell + 1]
                cells[count], through[count + 1], transmittance = cell, after, after
                count += 1
            behind = transmittance * SKY
            residual = light + behind - pixels[r]
            total += residual * residual
            w = TWO * residual
            for s in range(count - 1, -1, -1):
                cell, absorbed = cells[s], through[s] - through[s + 1]
                mine[cell] += w * ds * (through[s + 1] * flat[cell + 1] - behind)
                mine[cell + 1] += w * absorbed
                behind += absorbed * flat[cell + 1]
    return total, partial.sum(axis=0).reshape(grid.shape)
