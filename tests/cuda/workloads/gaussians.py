"""`gaussians` as portable kernels, and its adjoint by hand."""

import s2s
from tests.benchmarks.workloads.programs.gaussians import gauss
from tests.cuda.workloads.common import number, zeros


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
