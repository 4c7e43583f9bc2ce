"""Porous-medium design with D2Q9 lattice Boltzmann: collide and stream on a periodic grid, with two buffers."""

import numpy as np
from numba import njit, prange

CX = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1])
CY = np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
W = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)


@njit(fastmath=True)
def moments(f, i, j):
    rho = jx = jy = 0.0
    for k in range(9):
        rho += f[i, j, k]
        jx += CX[k] * f[i, j, k]
        jy += CY[k] * f[i, j, k]
    return rho, jx / rho, jy / rho


@njit(parallel=True, fastmath=True)
def collide_and_stream(f, new, porosity, omega, force):
    ny, nx = porosity.shape
    for i in prange(ny):
        for j in range(nx):
            rho, vx, vy = moments(f, i, j)
            ux, uy = porosity[i, j] * vx + force, porosity[i, j] * vy
            for k in range(9):
                cu = CX[k] * ux + CY[k] * uy
                equilibrium = W[k] * rho * (1 + 3 * cu + 4.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
                new[(i + CY[k]) % ny, (j + CX[k]) % nx, k] = f[i, j, k] + omega * (equilibrium - f[i, j, k])


@njit
def loss(design, target, omega, force, steps):
    ny, nx = design.shape
    porosity = 1 / (1 + np.exp(-design))
    f, new = np.empty((ny, nx, 9)), np.empty((ny, nx, 9))
    for k in range(9):
        f[:, :, k] = W[k]
    for _ in range(steps):
        collide_and_stream(f, new, porosity, omega, force)
        f, new = new, f
    total = 0.0
    for i in range(ny):
        for j in range(nx):
            _, vx, vy = moments(f, i, j)
            total += (vx - target[i, j, 0]) ** 2 + (vy - target[i, j, 1]) ** 2
    return total


def inputs(rng, scale=1.0):
    ny, nx = 64, 96
    target = rng.normal(0, 0.005, (ny, nx, 2)) + [0.03, 0]
    return rng.normal(3, 1.5, (ny, nx)), target, 1.2, 1e-3, max(3, int(60 * scale))


@njit(fastmath=True, error_model="numpy")
def around(i, n):
    return i - 1 if i > 0 else n - 1, i, i + 1 if i < n - 1 else 0


@njit(parallel=True, fastmath=True, error_model="numpy")
def step_and_save(f, new, porosity, omega, force, saved):
    ny, nx = porosity.shape
    for i in prange(ny):
        rows = around(np.int64(i), ny)
        for j in range(nx):
            columns = around(j, nx)
            rho, vx, vy = moments(f, i, j)
            saved[i, j, 0], saved[i, j, 1], saved[i, j, 2] = rho, vx, vy
            ux, uy = porosity[i, j] * vx + force, porosity[i, j] * vy
            base = 1 - 1.5 * (ux * ux + uy * uy)
            for k in range(9):
                cu = CX[k] * ux + CY[k] * uy
                relaxed = (1 - omega) * f[i, j, k] + omega * rho * W[k] * (base + cu * (3 + 4.5 * cu))
                new[rows[CY[k] + 1], columns[CX[k] + 1], k] = relaxed


@njit(parallel=True, fastmath=True, error_model="numpy")
def step_back(later, earlier, porosity, omega, force, saved, gradient):
    ny, nx = porosity.shape
    for i in prange(ny):
        rows = around(np.int64(i), ny)
        for j in range(nx):
            columns = around(j, nx)
            rho, vx, vy, p = saved[i, j, 0], saved[i, j, 1], saved[i, j, 2], porosity[i, j]
            ux, uy = p * vx + force, p * vy
            base = 1 - 1.5 * (ux * ux + uy * uy)
            d_rho = d_ux = d_uy = weight = 0.0
            for k in range(9):
                g = later[rows[CY[k] + 1], columns[CX[k] + 1], k]
                earlier[i, j, k] = (1 - omega) * g
                g *= omega * W[k]
                cu = CX[k] * ux + CY[k] * uy
                weight += g
                d_rho += g * (base + cu * (3 + 4.5 * cu))
                d_ux += g * (3 + 9 * cu) * CX[k]
                d_uy += g * (3 + 9 * cu) * CY[k]
            d_ux, d_uy = d_ux - 3 * weight * ux, d_uy - 3 * weight * uy
            along = d_ux * vx + d_uy * vy
            gradient[i, j] += rho * along
            for k in range(9):
                earlier[i, j, k] += d_rho + p * (d_ux * CX[k] + d_uy * CY[k] - along)


@njit(fastmath=True, error_model="numpy")
def sweep(design, target, omega, force, saved):
    ny, nx = design.shape
    porosity = 1 / (1 + np.exp(-design))
    f, new = np.empty((ny, nx, 9)), np.empty((ny, nx, 9))
    for k in range(9):
        f[:, :, k] = W[k]
    for t in range(saved.shape[0]):
        step_and_save(f, new, porosity, omega, force, saved[t])
        f, new = new, f
    total = 0.0
    for i in range(ny):
        for j in range(nx):
            rho, vx, vy = moments(f, i, j)
            ex, ey = vx - target[i, j, 0], vy - target[i, j, 1]
            total += ex * ex + ey * ey
            for k in range(9):
                f[i, j, k] = 2 / rho * (ex * (CX[k] - vx) + ey * (CY[k] - vy))
    gradient = np.zeros((ny, nx))
    for t in range(saved.shape[0] - 1, -1, -1):
        step_back(f, new, porosity, omega, force, saved[t], gradient)
        f, new = new, f
    return total, gradient * porosity * (1 - porosity)


workspace = {}


def by_hand(design, target, omega, force, steps):
    shape = (steps, *design.shape, 3)
    if shape not in workspace:
        workspace[shape] = np.empty(shape)
    return sweep(design, target, omega, force, workspace[shape])
