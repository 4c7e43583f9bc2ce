"""`harmonics` as portable kernels, and its adjoint by hand."""

import numpy as np

import s2s
from tests.benchmarks.workloads.programs.harmonics import C0, C1, C2, C3, C4, ONE, THREE, TWO
from tests.cuda.workloads.common import number, zeros


@s2s.kernel
def encode_one(out, directions):
    i = s2s.global_index()
    x, y, z = directions[0, i], directions[1, i], directions[2, i]
    out[0, i] = C0
    out[1, i] = -C1 * y
    out[2, i] = C1 * z
    out[3, i] = -C1 * x
    out[4, i] = C2 * x * y
    out[5, i] = -C2 * y * z
    out[6, i] = C3 * (THREE * z * z - ONE)
    out[7, i] = -C2 * x * z
    out[8, i] = C4 * (x * x - y * y)


@s2s.kernel
def weigh(total, weights, out):
    i = s2s.global_index()
    for k in range(9):
        s2s.atomic.add(total, 0, weights[k] * out[k, i] * out[k, i])


def portable(directions, weights, out):
    total = zeros(1, out)
    encode_one(out, directions, ndrange=out.shape[1])
    weigh(total, weights, out, ndrange=out.shape[1])
    return number(total)


@s2s.kernel
def pull_back(gradient, directions, w, out):
    i = s2s.global_index()
    x, y, z = directions[0, i], directions[1, i], directions[2, i]
    d1, d2, d3, d4 = w[1] * out[1, i], w[2] * out[2, i], w[3] * out[3, i], w[4] * out[4, i]
    d5, d6, d7, d8 = w[5] * out[5, i], w[6] * out[6, i], w[7] * out[7, i], w[8] * out[8, i]
    gradient[0, i] = TWO * (-C1 * d3 + C2 * (y * d4 - z * d7) + TWO * C4 * x * d8)
    gradient[1, i] = TWO * (-C1 * d1 + C2 * (x * d4 - z * d5) - TWO * C4 * y * d8)
    gradient[2, i] = TWO * (C1 * d2 - C2 * (y * d5 + x * d7) + TWO * THREE * C3 * z * d6)


def by_hand(directions, weights, out):
    value, gradient = portable(directions, weights, out), zeros(directions.shape, out, np.float32)
    pull_back(gradient, directions, weights, out, ndrange=out.shape[1])
    return value, gradient
