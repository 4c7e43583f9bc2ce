"""Cox partial likelihood as whole-array NumPy: a broadcast, a sum along an axis and a running sum."""

import math

import numpy as np
from numba import njit


@njit
def loss(beta, covariates, died, ridge):
    # Patients are sorted by falling follow-up time, so each risk set is a prefix.
    score = (covariates * beta).sum(axis=1)
    at_risk = np.cumsum(np.exp(score))
    return np.sum(died * (np.log(at_risk) - score)) + ridge * np.sum(beta**2)


def inputs(rng, scale=1.0):
    n, features = int(250_000 * scale), 12
    died = (rng.uniform(size=n) < 0.6).astype(np.float64)
    return rng.normal(0, 0.2, features), rng.normal(size=(n, features)), died, 0.5


@njit(fastmath=True, error_model="numpy")
def sweep(beta, covariates, died, ridge, saved):
    total, gradient, at_risk = ridge * np.sum(beta**2), 2 * ridge * beta, 0.0
    for i in range(died.size):
        score = 0.0
        for k in range(beta.size):
            score += covariates[i, k] * beta[k]
        hazard = math.exp(score)
        at_risk += hazard
        total += died[i] * (math.log(at_risk) - score)
        saved[i, 0], saved[i, 1] = hazard, died[i] / at_risk
    d_hazard = 0.0
    for i in range(died.size - 1, -1, -1):
        d_hazard += saved[i, 1]
        d_score = d_hazard * saved[i, 0] - died[i]
        for k in range(beta.size):
            gradient[k] += d_score * covariates[i, k]
    return total, gradient


workspace = {}


def by_hand(beta, covariates, died, ridge):
    if died.size not in workspace:
        workspace[died.size] = np.empty((died.size, 2))
    return sweep(beta, covariates, died, ridge, workspace[died.size])
