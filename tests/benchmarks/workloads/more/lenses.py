"""Spot size of a triplet lens: independent rays refracted at spherical surfaces, with an exit for lost rays."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

LOST = 1.0


@njit
def refract(dx, dy, dz, nx, ny, nz, ratio):
    cos_in = dx * nx + dy * ny + dz * nz
    cos2_out = 1 - ratio**2 * (1 - cos_in**2)
    if cos2_out <= 0:
        return False, dx, dy, dz
    bend = math.sqrt(cos2_out) - ratio * cos_in
    return True, ratio * dx + bend * nx, ratio * dy + bend * ny, ratio * dz + bend * nz


@njit
def trace(surfaces, index, origin, direction):
    x, y, z = origin[0], origin[1], origin[2]
    dx, dy, dz = direction[0], direction[1], direction[2]
    for s in range(surfaces.shape[0]):
        curvature, thickness = surfaces[s, 0], surfaces[s, 1]
        f = curvature * (x * x + y * y + z * z) - 2 * z
        g = dz - curvature * (x * dx + y * dy + z * dz)
        discriminant = g * g - curvature * f
        if discriminant <= 0:
            return False, 0.0, 0.0
        t = f / (g + math.sqrt(discriminant))
        x, y, z = x + t * dx, y + t * dy, z + t * dz
        ok, dx, dy, dz = refract(dx, dy, dz, -curvature * x, -curvature * y, 1 - curvature * z, index[s] / index[s + 1])
        if not ok:
            return False, 0.0, 0.0
        z -= thickness
    return True, x - z * dx / dz, y - z * dy / dz


@njit(parallel=True)
def loss(surfaces, index, origins, directions, ideal):
    total = 0.0
    for r in prange(origins.shape[0]):
        ok, x, y = trace(surfaces, index, origins[r], directions[r])
        total += (x - ideal[r, 0]) ** 2 + (y - ideal[r, 1]) ** 2 if ok else LOST
    return math.sqrt(total / origins.shape[0])


def inputs(rng, scale=1.0):
    n = max(4, int(50_000 * scale))
    radii = np.array([22.01, -435.76, -22.21, 20.29, 79.68, -18.40])
    surfaces = np.column_stack([1 / radii, [3.26, 6.01, 1.0, 4.75, 2.95, 42.21]])
    index = np.array([1.0, 1.620, 1.0, 1.620, 1.0, 1.620, 1.0])
    radius, angle = 5 * np.sqrt(rng.uniform(size=n)), rng.uniform(0, 2 * np.pi, n)
    field = rng.uniform(-0.2, 0.2, (n, 2))
    pupil = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    origins = np.column_stack([pupil - 16 * field, np.full(n, -5.0)])
    directions = np.column_stack([field, np.ones(n)])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return surfaces, index, origins, directions, 50 * field


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(surfaces, index, origins, directions, ideal):
    chunks, count, rays = get_num_threads(), surfaces.shape[0], origins.shape[0]
    partial = np.zeros((chunks, count, 2))
    ratios = index[:-1] / index[1:]
    total = 0.0
    for chunk in prange(chunks):
        saved, mine = np.empty((count, 9)), np.zeros((count, 2))
        for r in range(chunk * rays // chunks, (chunk + 1) * rays // chunks):
            x, y, z = origins[r, 0], origins[r, 1], origins[r, 2]
            dx, dy, dz = directions[r, 0], directions[r, 1], directions[r, 2]
            ok = True
            for s in range(count):
                c, ratio = surfaces[s, 0], ratios[s]
                f = c * (x * x + y * y + z * z) - 2 * z
                g = dz - c * (x * dx + y * dy + z * dz)
                cos2_in = g * g - c * f
                cos2_out = 1 - ratio * ratio * (1 - cos2_in)
                if cos2_in <= 0 or cos2_out <= 0:
                    ok = False
                    break
                cos_in, cos_out = math.sqrt(cos2_in), math.sqrt(cos2_out)
                t = f / (g + cos_in)
                x, y, z = x + t * dx, y + t * dy, z + t * dz
                saved[s, 0], saved[s, 1], saved[s, 2] = x, y, z
                saved[s, 3], saved[s, 4], saved[s, 5] = dx, dy, dz
                saved[s, 6], saved[s, 7], saved[s, 8] = t, cos_in, cos_out
                bend = cos_out - ratio * cos_in
                dx, dy, dz = ratio * dx - bend * c * x, ratio * dy - bend * c * y, ratio * dz + bend * (1 - c * z)
                z -= surfaces[s, 1]
            if ok:
                t = -z / dz
                px, py = x + t * dx - ideal[r, 0], y + t * dy - ideal[r, 1]
                miss = px * px + py * py
                # p is the adjoint of the position and q of the direction, both of half the squared miss.
                pz = -(px * dx + py * dy) / dz
                qx, qy, qz = t * px, t * py, t * pz
                for s in range(count - 1, -1, -1):
                    c, ratio = surfaces[s, 0], ratios[s]
                    x, y, z = saved[s, 0], saved[s, 1], saved[s, 2]
                    dx, dy, dz = saved[s, 3], saved[s, 4], saved[s, 5]
                    t, cos_in, cos_out = saved[s, 6], saved[s, 7], saved[s, 8]
                    mine[s, 1] -= pz
                    nx, ny, nz, bend = -c * x, -c * y, 1 - c * z, cos_out - ratio * cos_in
                    d_cos = -(qx * nx + qy * ny + qz * nz) * ratio * bend / cos_out
                    mx, my, mz = bend * qx + d_cos * dx, bend * qy + d_cos * dy, bend * qz + d_cos * dz
                    px, py, pz = px - c * mx, py - c * my, pz - c * mz
                    along = (px * dx + py * dy + pz * dz) / cos_in
                    mine[s, 0] += 0.5 * along * (x * x + y * y + z * z) - (mx * x + my * y + mz * z)
                    px, py, pz = px - along * nx, py - along * ny, pz - along * nz
                    qx = ratio * qx + d_cos * nx + t * px
                    qy = ratio * qy + d_cos * ny + t * py
                    qz = ratio * qz + d_cos * nz + t * pz
            else:
                miss = LOST
            total += miss
        partial[chunk] = mine
    rms = math.sqrt(total / rays)
    return rms, partial.sum(axis=0) / (rays * rms)
