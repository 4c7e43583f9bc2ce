"""Time loops of many shapes. Each takes a vector and a number of steps."""

import numpy as np
from numba import njit, prange


@njit
def diffuse(new, u, c):
    for i in range(u.size):
        new[i] = u[i] + 0.1 * c[i] * (u[i - 1] - u[i]) * np.cos(u[i])


@njit
def rotating(c, steps):
    u, new = np.linspace(0.0, 1.0, c.size), np.empty(c.size)
    for _ in range(steps):
        diffuse(new, u, c)
        u, new = new, u
    return np.sum(u * u)


@njit
def allocating(c, steps):
    u, total = c * 0.5, 0.0
    for t in range(3, 2 * steps + 3, 2):
        u = u + 0.1 * np.sin(u * c)
        total += u[t % u.size] ** 2
    return total + u.sum()


@njit
def until_done(c, steps):
    u, time, last = c.copy(), 0.0, 0.0
    while time < 0.1 * steps:
        dt = 0.1 / (1 + 0.1 * u[0] ** 2)
        for i in range(u.size):
            u[i] += dt * (np.sin(u[i - 1]) if u[i] > 0.9 else c[i] * np.cos(u[i]))
        time, last = time + dt, u[1] * time
    return np.sum(u**2) + last


@njit
def breaking(c, steps):
    x, y = c[0], c[1]
    for t in range(10 * steps, 0, -1):
        x, y = x + 0.05 * y, y - 0.05 * np.sin(x) * c[2]
        if t < 9 * steps:
            break
    return x * y


@njit
def in_place(u, steps):
    for _ in range(steps):
        for i in range(u.size):
            u[i] = np.sin(u[i] + 0.3 * u[i - 1])
    return u.sum()


@njit
def twice(c, steps):
    first = in_place(c.copy(), steps)
    return first * in_place(c * first / c.size, steps // 2) if steps > 1 else first


@njit
def shots(c, steps):
    total = 0.0
    for shot in range(3):
        u, new = np.linspace(0.0, 1.0 + shot, c.size), np.empty(c.size)
        for _ in range(steps):
            diffuse(new, u, c)
            u, new = new, u
        total += np.sum(u**3)
    return total


@njit(parallel=True)
def members(c, steps):
    total = 0.0
    for k in prange(3):
        total += in_place(c * (k + 1.0), steps)
    return total


@njit
def noisy(c, steps):
    u = c.copy()
    for t in range(steps):
        kick = np.random.normal(0.0, 0.1, u.size)
        u = np.sin(u + kick) * c + 0.01 * np.random.standard_normal()
        if t % 7 == 0:
            print("step", t)
    return u.sum()


@njit
def recording(c, steps):
    u, traces, energies = c.copy(), np.zeros((steps, 2)), [0.0]
    for t in range(steps):
        u[:] = np.sin(u * c) + 0.1
        traces[t] = u[:2]
        energies.append(np.sum(u * u))
    c[:] = 0.0
    return np.sum(traces**2) + energies[steps // 2] * energies[-1]


@njit
def single(c, steps):
    u, x = c.astype(np.float32), np.float32(c[0])
    for _ in range(steps):
        u = np.sin(u) + x
        x = np.cos(x * u[1])
    return u.sum()


COMPILED = [rotating, allocating, until_done, breaking, in_place, twice, shots, members, noisy, recording, single]


def calling(c, steps):
    u, new = np.linspace(0.0, 1.0, c.size), np.empty(c.size)
    for t in range(steps):
        diffuse(new, u, c)
        new[t % c.size] += 0.01 * c[0]
        u, new = new, u
    return np.sum(u * u)


@njit
def driven(new, u, c, wind, t):
    for i in range(u.size):
        new[i] = np.sin(u[i - 1] + 0.1 * t) * c[i] * wind[i]


def repeating(c, steps):
    c, u, new, wind = c.copy(), c / 2, np.empty(c.size), np.ones(c.size)
    for t in range(3 * steps):
        driven(new, u, c, wind, t)
        u, new = new, u
        if t == 25:
            wind.flat[3] = 0.5
        if t == 40:
            c *= 0.9
    return np.sum(u * u)


def numpy_only(c, steps):
    u, total, t = c * 0.5, 0.0, 0
    while t < steps:
        change = np.zeros_like(u)
        change[1:] = np.sin(u[:-1]) * c[1:]
        u = u + 0.1 * change
        u *= 0.99
        total, t = total + float(u[3]) ** 2, t + 1
    return total + u.sum()


def with_effects(c, steps):
    rng, u, wind, history = np.random.default_rng(5), c.copy(), np.ones(c.size), []
    for t in range(steps):
        new = np.empty_like(u)
        diffuse(new, u, c)
        wind += 0.01 * np.cos(wind)
        wind.flat[t % c.size] = 1.0  # a change that the trace does not see
        u = new * wind + 0.01 * rng.normal(size=c.size) + 0.01 * np.random.random()
        if t % 7 == 0:
            print("step", t)
            history.append(u[:4].copy())
    c[:] = u
    return np.sum(np.stack(history) ** 2) + u.sum() + rng.random()


def around_compiled_loops(c, steps):
    total = 0.0
    for shot in range(3):
        u = c * (shot + 1)
        total += in_place(u, steps) * rotating(u, steps) + noisy(c, 3)
    return total


PYTHON = [calling, numpy_only, with_effects, around_compiled_loops, repeating]
