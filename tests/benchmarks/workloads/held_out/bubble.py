"""Surface and gas energy of a bubble on a triangle mesh: gathers, vectors as tuples and two reductions."""

import math

import numpy as np
from numba import get_num_threads, njit, prange


@njit
def point(vertices, v):
    return vertices[v, 0], vertices[v, 1], vertices[v, 2]


@njit
def minus(a, b):
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@njit
def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit
def cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@njit(parallel=True)
def loss(vertices, faces, tension, gas):
    surface = volume = 0.0
    for f in prange(faces.shape[0]):
        a, b, c = point(vertices, faces[f, 0]), point(vertices, faces[f, 1]), point(vertices, faces[f, 2])
        normal = cross(minus(b, a), minus(c, a))
        surface += 0.5 * tension[f] * math.sqrt(dot(normal, normal))
        volume += dot(a, normal) / 6
    return surface - gas * math.log(volume)


def inputs(rng, scale=1.0):
    n = max(8, int(500 * scale**0.5))
    u, v = np.meshgrid(*[np.linspace(0, 2 * np.pi, n, endpoint=False)] * 2, indexing="ij")
    ring = 2 + np.cos(v)
    torus = n / 6 * np.stack([ring * np.cos(u), ring * np.sin(u), np.sin(v)], axis=-1).reshape(-1, 3)
    a = np.arange(n * n, dtype=np.int32).reshape(n, n)
    b, d = np.roll(a, -1, 0), np.roll(a, -1, 1)
    c = np.roll(b, -1, 1)
    faces = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    return torus + rng.normal(0, 0.1, torus.shape), faces, rng.uniform(0.9, 1.1, len(faces)), float(n * n)


@njit(fastmath=True, inline="always")
def push(into, v, w, by_area, by_volume):
    for k in range(3):
        into[v, 0, k] += w * by_area[k]
        into[v, 1, k] += by_volume[k]


@njit(parallel=True, fastmath=True, error_model="numpy")
def sweep(gradient, vertices, faces, tension, gas, partial):
    chunks, n = partial.shape[0], faces.shape[0]
    surface = volume = 0.0
    for chunk in prange(chunks):
        mine = partial[chunk]
        mine[:] = 0.0
        for f in range(chunk * n // chunks, (chunk + 1) * n // chunks):
            i, j, k = faces[f, 0], faces[f, 1], faces[f, 2]
            a, b, c = point(vertices, i), point(vertices, j), point(vertices, k)
            normal = cross(minus(b, a), minus(c, a))
            size = math.sqrt(dot(normal, normal))
            surface += 0.5 * tension[f] * size
            volume += dot(a, normal) / 6
            w = 0.5 * tension[f] / size
            push(mine, i, w, cross(normal, minus(c, b)), cross(b, c))
            push(mine, j, w, cross(normal, minus(a, c)), cross(c, a))
            push(mine, k, w, cross(normal, minus(b, a)), cross(a, b))
    pressure = gas / (6 * volume)
    for v in prange(vertices.shape[0]):
        for axis in range(3):
            force = 0.0
            for part in range(chunks):
                force += partial[part, v, 0, axis] - pressure * partial[part, v, 1, axis]
            gradient[v, axis] = force
    return surface - gas * math.log(volume)


workspace = {}


def by_hand(vertices, faces, tension, gas):
    shape = (get_num_threads(), len(vertices), 2, 3)
    if shape not in workspace:
        workspace[shape] = np.empty(shape)
    gradient = np.empty_like(vertices)
    return sweep(gradient, vertices, faces, tension, gas, workspace[shape]), gradient
