"""A channel's bed from tide gauges: shallow-water finite volumes with Rusanov fluxes between two walls."""

import math

import numpy as np
from numba import njit

G = 9.81


@njit(fastmath=True)
def rusanov(h_left, q_left, h_right, q_right):
    u_left, u_right = q_left / h_left, q_right / h_right
    speed = max(abs(u_left) + math.sqrt(G * h_left), abs(u_right) + math.sqrt(G * h_right))
    mass = 0.5 * (q_left + q_right) - 0.5 * speed * (h_right - h_left)
    momentum = 0.5 * (q_left * u_left + q_right * u_right) + 0.25 * G * (h_left**2 + h_right**2)
    return mass, momentum - 0.5 * speed * (q_right - q_left)


@njit(fastmath=True)
def loss(bed, surface, gauges, records, dt, dx):
    n = bed.size
    h, q = surface - bed, np.zeros(n)
    slope = (bed[2:] - bed[:-2]) / (2 * dx)
    flux = np.empty((2, n - 1))
    misfit = 0.0
    for t in range(records.shape[0]):
        h[0], h[-1] = h[1], h[-2]
        q[0], q[-1] = -q[1], -q[-2]
        for i in range(n - 1):
            flux[0, i], flux[1, i] = rusanov(h[i], q[i], h[i + 1], q[i + 1])
        for i in range(1, n - 1):
            q[i] -= dt / dx * (flux[1, i] - flux[1, i - 1]) + dt * G * h[i] * slope[i - 1]
            h[i] -= dt / dx * (flux[0, i] - flux[0, i - 1])
        for k, cell in enumerate(gauges):
            misfit += (h[cell] + bed[cell] - records[t, k]) ** 2
    return misfit * dt


def inputs(rng, scale=1.0):
    n, steps = 1500, max(3, int(1000 * scale))
    x = np.linspace(0, 1, n)
    bed = sum(0.1 / k * np.sin(2 * np.pi * (k * x + rng.uniform())) for k in range(1, 9))
    surface = 2 + 0.4 * np.exp(-(((x - 0.4) / 0.08) ** 2))
    gauges = np.linspace(50, n - 50, 12).astype(np.int64)
    return bed, surface, gauges, 2 + 0.05 * rng.normal(size=(steps, gauges.size)), 0.1, 1.0


@njit(fastmath=True, error_model="numpy")
def sweep(bed, surface, gauges, records, dt, dx, hs, qs):
    n, steps, ratio = bed.size, records.shape[0], dt / dx
    pull = 0.5 * G * ratio * (bed[2:] - bed[:-2])
    u, c, wave, mass, momentum = np.empty(n), np.empty(n), np.empty(n), np.empty(n - 1), np.empty(n - 1)
    hs[0], qs[0] = surface - bed, 0.0
    for t in range(steps):
        h, q, h_new, q_new = hs[t], qs[t], hs[t + 1], qs[t + 1]
        h[0], h[-1], q[0], q[-1] = h[1], h[-2], -q[1], -q[-2]
        for i in range(n):
            u[i] = q[i] / h[i]
            wave[i] = abs(u[i]) + math.sqrt(G * h[i])
        for i in range(n - 1):
            speed = max(wave[i], wave[i + 1])
            mass[i] = 0.5 * (q[i] + q[i + 1] - speed * (h[i + 1] - h[i]))
            pressure = 0.5 * G * (h[i] * h[i] + h[i + 1] * h[i + 1])
            momentum[i] = 0.5 * (q[i] * u[i] + q[i + 1] * u[i + 1] + pressure - speed * (q[i + 1] - q[i]))
        for i in range(n - 2):
            q_new[i + 1] = q[i + 1] - ratio * (momentum[i + 1] - momentum[i]) - h[i + 1] * pull[i]
            h_new[i + 1] = h[i + 1] - ratio * (mass[i + 1] - mass[i])
    gradient, d_h, d_q, d_pull, inverse = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n - 2), np.empty(n)
    # Face arrays have one zero at each end: cell i lies between faces i and i + 1.
    d_mass, d_momentum, speeds = np.zeros(n + 1), np.zeros(n + 1), np.zeros(n + 1)
    to_left, to_right = np.zeros(n + 1), np.zeros(n + 1)
    misfit = 0.0
    for t in range(steps - 1, -1, -1):
        h, q = hs[t], qs[t]
        for k, cell in enumerate(gauges):
            residual = hs[t + 1, cell] + bed[cell] - records[t, k]
            misfit += residual * residual
            d_h[cell] += 2 * dt * residual
            gradient[cell] += 2 * dt * residual
        for i in range(n):
            inverse[i], c[i] = 1 / h[i], math.sqrt(G * h[i])
        for i in range(n):
            u[i] = q[i] * inverse[i]
            wave[i] = abs(u[i]) + c[i]
        for i in range(n - 1):
            d_mass[i + 1] = 0.5 * ratio * (d_h[i + 1] - d_h[i])
            d_momentum[i + 1] = 0.5 * ratio * (d_q[i + 1] - d_q[i])
        for i in range(n - 1):
            d_speed = -d_mass[i + 1] * (h[i + 1] - h[i]) - d_momentum[i + 1] * (q[i + 1] - q[i])
            left = d_speed if wave[i] >= wave[i + 1] else 0.0
            speeds[i + 1], to_left[i + 1], to_right[i + 1] = max(wave[i], wave[i + 1]), left, d_speed - left
        for i in range(n - 2):
            d_pull[i] -= d_q[i + 1] * h[i + 1]
            d_h[i + 1] -= d_q[i + 1] * pull[i]
        for i in range(n):
            d_wave, both = (to_right[i] + to_left[i + 1]) * inverse[i], d_momentum[i] + d_momentum[i + 1]
            d_h[i] += (
                speeds[i + 1] * d_mass[i + 1]
                - speeds[i] * d_mass[i]
                + (both * (G * h[i] - u[i] * u[i]) + d_wave * (0.5 * c[i] - abs(u[i])))
            )
            d_q[i] += (
                speeds[i + 1] * d_momentum[i + 1]
                - speeds[i] * d_momentum[i]
                + (d_mass[i] + d_mass[i + 1] + 2 * both * u[i] + (d_wave if u[i] >= 0 else -d_wave))
            )
        d_h[1] += d_h[0]
        d_h[-2] += d_h[-1]
        d_q[1] -= d_q[0]
        d_q[-2] -= d_q[-1]
        d_h[0] = d_h[-1] = d_q[0] = d_q[-1] = 0.0
    gradient[2:] += 0.5 * G * ratio * d_pull
    gradient[:-2] -= 0.5 * G * ratio * d_pull
    return misfit * dt, gradient - d_h


workspace = {}


def by_hand(bed, surface, gauges, records, dt, dx):
    shape = (records.shape[0] + 1, bed.size)
    if shape not in workspace:
        workspace[shape] = np.empty(shape), np.empty(shape)
    return sweep(bed, surface, gauges, records, dt, dx, *workspace[shape])
