"""Least-squares fit of a sum of Gaussians: every thread reads the same few parameters."""

import math

import numpy as np
from numba import njit, prange

import s2s
from tests.cuda.workloads.common import number, zeros

ROOT_TWO_PI = math.sqrt(2 * math.pi)


@njit
def gauss(x, sigma, mu):
    return math.exp(-0.5 * ((x - mu) / sigma) ** 2) / (sigma * ROOT_TWO_PI)


@njit(parallel=True)
def loss(params, x, measured):
    total = 0.0
    for j in prange(x.size):
        residual = -measured[j]
        for k in range(params.shape[0]):
            residual += gauss(x[j], params[k, 0], params[k, 1])
        total += residual * residual
    return total


def inputs(rng, scale=1.0):
    n = int(200_000 * scale)
    params = np.column_stack([rng.uniform(0.8, 2.0, 16), rng.uniform(-8, 8, 16)])
    return params, np.linspace(-10, 10, n), rng.uniform(0, 1, n)


@s2s.kernel
def misfit(total, params, x, measured):
    j = s2s.global_index()
    residual = -measured[j]
    for k in range(params.shape[0]):
        residual += gauss(x[j], params[k, 0], params[k, 1])
    s2s.atomic.add(total, 0, residual * residual)


def portable(params, x, measured):
    total = zeros(1, x)
    misfit(total, params, x, measured, ndrange=x.size)
    return number(total)


@s2s.kernel
def misfit_by_hand(total, gradient, params, x, measured):
    j = s2s.global_index()
    residual = -measured[j]
    for k in range(params.shape[0]):
        residual += gauss(x[j], params[k, 0], params[k, 1])
    s2s.atomic.add(total, 0, residual * residual)
    for k in range(params.shape[0]):
        z = (x[j] - params[k, 1]) / params[k, 0]
        w = 2 * residual * gauss(x[j], params[k, 0], params[k, 1]) / params[k, 0]
        s2s.atomic.add(gradient, (k, 0), w * (z * z - 1))
        s2s.atomic.add(gradient, (k, 1), w * z)


def by_hand(params, x, measured):
    total, gradient = zeros(1, x), zeros(params.shape, x)
    misfit_by_hand(total, gradient, params, x, measured, ndrange=x.size)
    return number(total), gradient
