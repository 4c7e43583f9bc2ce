"""Stiffnesses of an anharmonic spring chain from snapshots: velocity Verlet written with whole-array slices."""

import numpy as np
from numba import njit


@njit
def acceleration(x, stiffness, mass, beta):
    stretch = x[1:] - x[:-1]
    tension = stiffness * stretch + beta * stretch**3
    a = np.zeros_like(x)
    a[1:-1] = (tension[1:] - tension[:-1]) / mass[1:-1]
    return a


@njit
def loss(stiffness, mass, start, snapshots, beta, dt, every):
    x, v = start.copy(), np.zeros_like(start)
    a = acceleration(x, stiffness, mass, beta)
    total = 0.0
    for step in range(1, snapshots.shape[0] * every + 1):
        v += 0.5 * dt * a
        x += dt * v
        a = acceleration(x, stiffness, mass, beta)
        v += 0.5 * dt * a
        if step % every == 0:
            total += np.sum((x - snapshots[step // every - 1]) ** 2)
    return total / snapshots.size


def inputs(rng, scale=1.0):
    n, frames = 1000, max(1, int(50 * scale))
    start = rng.normal(0, 0.1, n)
    start[0] = start[-1] = 0.0
    snapshots = rng.normal(0, 0.1, (frames, n))
    return rng.uniform(0.8, 1.2, n - 1), rng.uniform(0.8, 1.2, n), start, snapshots, 0.5, 0.05, 20


@njit(fastmath=True, error_model="numpy")
def sweep(stiffness, mass, start, snapshots, beta, dt, every, xs):
    n, steps = start.size, xs.shape[0] - 1
    kick, v, tension = dt / mass, np.zeros(n), np.empty(n - 1)
    xs[0] = start
    # Leapfrog form: neighbouring half kicks are merged, and only the first stays a half.
    for t in range(steps):
        x, new, share = xs[t], xs[t + 1], 0.5 if t == 0 else 1.0
        for i in range(n - 1):
            stretch = x[i + 1] - x[i]
            tension[i] = share * stretch * (stiffness[i] + beta * stretch * stretch)
        for i in range(n - 2):
            v[i + 1] += kick[i + 1] * (tension[i + 1] - tension[i])
        for i in range(n):
            new[i] = x[i] + dt * v[i]
    d_x, d_force, d_stretch, gradient = np.zeros(n), np.zeros(n), np.empty(n - 1), np.zeros(n - 1)
    total, weight = 0.0, 2 / snapshots.size
    for t in range(steps - 1, -1, -1):
        if (t + 1) % every == 0:
            x, seen = xs[t + 1], snapshots[t // every]
            for i in range(n):
                residual = x[i] - seen[i]
                total += residual * residual
                d_x[i] += weight * residual
        x, share = xs[t], 0.5 if t == 0 else 1.0
        for i in range(n - 2):
            d_force[i + 1] += dt * kick[i + 1] * d_x[i + 1]
        for i in range(n - 1):
            stretch, d_tension = x[i + 1] - x[i], share * (d_force[i] - d_force[i + 1])
            gradient[i] += d_tension * stretch
            d_stretch[i] = d_tension * (stiffness[i] + 3 * beta * stretch * stretch)
        for i in range(n - 2):
            d_x[i + 1] += d_stretch[i] - d_stretch[i + 1]
    return total / snapshots.size, gradient


workspace = {}


def by_hand(stiffness, mass, start, snapshots, beta, dt, every):
    shape = (snapshots.shape[0] * every + 1, start.size)
    if shape not in workspace:
        workspace[shape] = np.empty(shape)
    return sweep(stiffness, mass, start, snapshots, beta, dt, every, workspace[shape])
