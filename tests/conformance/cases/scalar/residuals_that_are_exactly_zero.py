"""Fits data that some terms match exactly: their adjoint is zero, but they still add to the Hessian."""

import numpy as np
from numba import njit


@njit
def loss(rate, time, observed):
    misfit = 0.0
    for i in range(time.size):
        model = np.sqrt(rate[i]) * time[i]
        misfit += (model - observed[i]) ** 2
    return misfit


def inputs(rng):
    return (
        np.array([4.0, 9.0, 0.25, rng.uniform(1.0, 2.0)]),
        np.array([1.0, 2.0, 4.0, 3.0]),
        np.array([2.0, 6.0, 2.0, 1.0]),
    )
