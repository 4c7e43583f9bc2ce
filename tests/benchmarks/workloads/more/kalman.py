"""Likelihood of a Kalman filter's transition matrix: small matrices updated in place along one long series."""

import math

import numpy as np
from numba import njit


@njit
def matmul(a, b, out):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            acc = 0.0
            for k in range(a.shape[1]):
                acc += a[i, k] * b[k, j]
            out[i, j] = acc


@njit
def matvec(a, v):
    out = np.zeros(a.shape[0])
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i] += a[i, j] * v[j]
    return out


@njit
def loss(transition, sensors, data, process_var, sensor_var):
    n = transition.shape[0]
    x, cov, work = np.zeros(n), np.eye(n), np.empty((n, n))
    total = 0.0
    for t in range(data.shape[0]):
        x = matvec(transition, x)
        matmul(transition, cov, work)
        matmul(work, transition.T, cov)
        for i in range(n):
            cov[i, i] += process_var
        for k in range(sensors.shape[0]):
            u = matvec(cov, sensors[k])
            s, innovation = sensor_var, data[t, k]
            for i in range(n):
                s += sensors[k, i] * u[i]
                innovation -= sensors[k, i] * x[i]
            for i in range(n):
                x[i] += u[i] * innovation / s
                for j in range(n):
                    cov[i, j] -= u[i] * u[j] / s
            total += 0.5 * (math.log(2 * math.pi * s) + innovation**2 / s)
    return total


def inputs(rng, scale=1.0):
    n, m = 6, 3
    transition = 0.9 * np.linalg.qr(rng.normal(size=(n, n)))[0]
    data = rng.normal(size=(max(3, int(5000 * scale)), m))
    return np.ascontiguousarray(transition), rng.normal(size=(m, n)), data, 0.1, 0.5


@njit(fastmath=True, error_model="numpy")
def sweep(f, sensors, data, process_var, sensor_var, xs, products, updates):
    n, m = f.shape[0], sensors.shape[0]
    x, cov = np.zeros(n), np.eye(n)
    total = 0.0
    for t in range(data.shape[0]):
        for i in range(n):
            xs[t, i] = x[i]
        for i in range(n):
            acc = 0.0
            for j in range(n):
                acc += f[i, j] * xs[t, j]
                product = 0.0
                for k in range(n):
                    product += f[i, k] * cov[j, k]
                products[t, i, j] = product
            x[i] = acc
        for i in range(n):
            for j in range(i + 1):
                acc = 0.0
                for k in range(n):
                    acc += products[t, i, k] * f[j, k]
                cov[i, j] = cov[j, i] = acc
            cov[i, i] += process_var
        for k in range(m):
            u = updates[t, k]
            s, e = sensor_var, data[t, k]
            for i in range(n):
                acc = 0.0
                for j in range(n):
                    acc += cov[i, j] * sensors[k, j]
                u[i] = acc
                s += sensors[k, i] * acc
                e -= sensors[k, i] * x[i]
            inverse = 1 / s
            u[n], u[n + 1] = inverse, e
            for i in range(n):
                gain = u[i] * inverse
                x[i] += gain * e
                for j in range(n):
                    cov[i, j] -= gain * u[j]
            total += 0.5 * (math.log(2 * math.pi * s) + e * e * inverse)
    # The covariance is symmetric, so its adjoint is kept symmetric too.
    gradient, d_cov, work = np.zeros((n, n)), np.zeros((n, n)), np.empty((n, n))
    d_x, d_u, earlier = np.zeros(n), np.empty(n), np.empty(n)
    for t in range(data.shape[0] - 1, -1, -1):
        for k in range(m - 1, -1, -1):
            u = updates[t, k]
            inverse, e = u[n], u[n + 1]
            a = b = 0.0
            for i in range(n):
                acc = 0.0
                for j in range(n):
                    acc += d_cov[i, j] * u[j]
                a += d_x[i] * u[i]
                b += acc * u[i]
                d_u[i] = (d_x[i] * e - 2 * acc) * inverse
            d_e, d_s = (a + e) * inverse, (0.5 + (b - a * e - 0.5 * e * e) * inverse) * inverse
            for i in range(n):
                d_u[i] += d_s * sensors[k, i]
                d_x[i] -= d_e * sensors[k, i]
            for i in range(n):
                for j in range(n):
                    d_cov[i, j] += 0.5 * (d_u[i] * sensors[k, j] + sensors[k, i] * d_u[j])
        for i in range(n):
            for j in range(n):
                a = b = 0.0
                for k in range(n):
                    a += d_cov[i, k] * products[t, k, j]
                    b += d_cov[i, k] * f[k, j]
                gradient[i, j] += 2 * a + d_x[i] * xs[t, j]
                work[i, j] = b
        for i in range(n):
            acc = 0.0
            for k in range(n):
                acc += f[k, i] * d_x[k]
            earlier[i] = acc
            for j in range(i + 1):
                acc = 0.0
                for k in range(n):
                    acc += f[k, i] * work[k, j]
                d_cov[i, j] = d_cov[j, i] = acc
        d_x, earlier = earlier, d_x
    return total, gradient


workspace = {}


def by_hand(transition, sensors, data, process_var, sensor_var):
    steps, m, n = key = (data.shape[0], *sensors.shape)
    if key not in workspace:
        workspace[key] = np.empty((steps, n)), np.empty((steps, n, n)), np.empty((steps, m, n + 2))
    return sweep(transition, sensors, data, process_var, sensor_var, *workspace[key])
