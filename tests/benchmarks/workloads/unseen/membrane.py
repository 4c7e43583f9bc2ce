"""Area energy of a triangulated membrane held in a struct of arrays: each face gathers three vertices."""

import math
from collections import namedtuple

import numpy as np
from numba import njit, prange

Surface = namedtuple("Surface", "faces rest_area")


@njit(parallel=True)
def face_normals(normals, points, faces):
    for f in prange(faces.shape[0]):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        ux, uy, uz = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
        vx, vy, vz = points[c, 0] - points[a, 0], points[c, 1] - points[a, 1], points[c, 2] - points[a, 2]
        normals[f, 0] = uy * vz - uz * vy
        normals[f, 1] = uz * vx - ux * vz
        normals[f, 2] = ux * vy - uy * vx


@njit
def loss(points, surface, normals):
    face_normals(normals, points, surface.faces)
    energy = 0.0
    for f in range(normals.shape[0]):
        area = 0.5 * math.sqrt(normals[f, 0] ** 2 + normals[f, 1] ** 2 + normals[f, 2] ** 2)
        energy += (area - surface.rest_area[f]) ** 2 / surface.rest_area[f]
    return energy


def inputs(rng, scale=1.0):
    rows, columns = max(3, int(1000 * scale)), 300
    i, j = np.divmod(np.arange(rows * columns), columns)
    points = np.column_stack([i, j, np.sin(0.1 * i) * np.cos(0.1 * j)]) + rng.uniform(-0.2, 0.2, (i.size, 3))
    corners = np.flatnonzero((i < rows - 1) & (j < columns - 1))
    faces = (corners[:, None, None] + np.array([[0, columns, 1], [1, columns, columns + 1]])).reshape(-1, 3)
    return points, Surface(faces, rng.uniform(0.4, 0.6, len(faces))), np.zeros(faces.shape)


@njit(fastmath=True, error_model="numpy")
def scatter(gradient, points, normals, faces, rest_area):
    energy = 0.0
    for f in range(faces.shape[0]):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        area = 0.5 * math.sqrt(normals[f, 0] ** 2 + normals[f, 1] ** 2 + normals[f, 2] ** 2)
        strain = (area - rest_area[f]) / rest_area[f]
        energy += strain * (area - rest_area[f])
        w = 0.5 * strain / area
        nx, ny, nz = w * normals[f, 0], w * normals[f, 1], w * normals[f, 2]
        ux, uy, uz = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
        vx, vy, vz = points[c, 0] - points[a, 0], points[c, 1] - points[a, 1], points[c, 2] - points[a, 2]
        d_u = (vy * nz - vz * ny, vz * nx - vx * nz, vx * ny - vy * nx)
        d_v = (ny * uz - nz * uy, nz * ux - nx * uz, nx * uy - ny * ux)
        for k in range(3):
            gradient[a, k] -= d_u[k] + d_v[k]
            gradient[b, k] += d_u[k]
            gradient[c, k] += d_v[k]
    return energy


def by_hand(points, surface, normals):
    face_normals(normals, points, surface.faces)
    gradient = np.zeros_like(points)
    return scatter(gradient, points, normals, *surface), gradient
