"""Gray-Scott reaction-diffusion fitted for its feed map: two coupled fields, serial, with swapped buffers."""

import numpy as np
from numba import njit

DU, DV, KILL = 0.16, 0.08, 0.06


@njit
def laplacian(a, i, j):
    return a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1] - 4 * a[i, j]


@njit
def loss(feed, u0, v0, target, steps):
    u, v = u0.copy(), v0.copy()
    u_next, v_next = u0.copy(), v0.copy()
    for _ in range(steps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                rate = u[i, j] * v[i, j] ** 2
                u_next[i, j] = u[i, j] + DU * laplacian(u, i, j) - rate + feed[i, j] * (1 - u[i, j])
                v_next[i, j] = v[i, j] + DV * laplacian(v, i, j) + rate - (feed[i, j] + KILL) * v[i, j]
        u, u_next = u_next, u
        v, v_next = v_next, v
    return np.sum((v - target) ** 2)


def inputs(rng, scale=1.0):
    shape = (128, 128)
    u0, v0 = rng.uniform(0.4, 0.6, shape), rng.uniform(0.2, 0.3, shape)
    return rng.uniform(0.03, 0.06, shape), u0, v0, rng.uniform(0, 0.4, shape), max(3, int(200 * scale))


@njit(fastmath=True, error_model="numpy")
def copy_border(new, old):
    for j in range(old.shape[1]):
        new[0, j], new[-1, j] = old[0, j], old[-1, j]
    for i in range(old.shape[0]):
        new[i, 0], new[i, -1] = old[i, 0], old[i, -1]


@njit(fastmath=True, error_model="numpy")
def diffuse(out, a, i, rate):
    up, row, down = a[i - 1], a[i], a[i + 1]
    for j in range(row.size - 2):
        out[j + 1] = (1 - 4 * rate) * row[j + 1] + rate * (up[j + 1] + down[j + 1] + row[j] + row[j + 2])


@njit(fastmath=True, error_model="numpy")
def sweep(feed, u0, v0, target, us, vs):
    steps, (n, m) = us.shape[0] - 1, feed.shape
    us[0], vs[0] = u0, v0
    for t in range(steps):
        copy_border(us[t + 1], u0)
        copy_border(vs[t + 1], v0)
        for i in range(1, n - 1):
            u, v, f, u_next, v_next = us[t, i], vs[t, i], feed[i], us[t + 1, i], vs[t + 1, i]
            diffuse(u_next, us[t], i, DU)
            diffuse(v_next, vs[t], i, DV)
            for j in range(m - 2):
                k = j + 1
                rate = u[k] * v[k] * v[k]
                u_next[k] += f[k] * (1 - u[k]) - rate
                v_next[k] += rate - (f[k] + KILL) * v[k]
    residual = vs[steps] - target
    d_u, d_v, e_u, e_v = np.zeros((n, m)), np.zeros((n, m)), np.zeros((n, m)), np.zeros((n, m))
    d_v[1:-1, 1:-1] = 2 * residual[1:-1, 1:-1]
    gradient = np.zeros((n, m))
    for t in range(steps - 1, -1, -1):
        for i in range(1, n - 1):
            u, v, f, g, a, b, a_new, b_new = us[t, i], vs[t, i], feed[i], gradient[i], d_u[i], d_v[i], e_u[i], e_v[i]
            diffuse(a_new, d_u, i, DU)
            diffuse(b_new, d_v, i, DV)
            for j in range(m - 2):
                k = j + 1
                w = (b[k] - a[k]) * v[k]
                g[k] += a[k] * (1 - u[k]) - b[k] * v[k]
                a_new[k] += w * v[k] - f[k] * a[k]
                b_new[k] += 2 * w * u[k] - (f[k] + KILL) * b[k]
        d_u, e_u = e_u, d_u
        d_v, e_v = e_v, d_v
    return np.sum(residual**2), gradient


workspace = {}


def by_hand(feed, u0, v0, target, steps):
    shape = (2, steps + 1, *feed.shape)
    if shape not in workspace:
        workspace[shape] = np.empty(shape)
    return sweep(feed, u0, v0, target, *workspace[shape])
