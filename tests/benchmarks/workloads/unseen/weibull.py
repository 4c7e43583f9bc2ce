"""Censored lifetimes under a two-parameter Weibull law: a short serial objective, as an optimiser calls it."""

import math

import numpy as np
from numba import njit


@njit
def loss(params, hours, failed):
    shape, life = params[0], params[1]
    total = 0.0
    for i in range(hours.size):
        age = hours[i] / life
        total += age**shape
        if failed[i]:
            total -= math.log(shape / life) + (shape - 1) * math.log(age)
    return total


def inputs(rng, scale=1.0):
    lifetimes = 2 * rng.weibull(1.5, max(4, int(200_000 * scale)))
    return rng.uniform(1, 3, 2), np.minimum(lifetimes, 3.0), lifetimes < 3.0


@njit(fastmath=True, error_model="numpy")
def by_hand(params, hours, failed):
    shape, life = params[0], params[1]
    hazard = moment = failures = logs = 0.0
    for i in range(hours.size):
        log_age = math.log(hours[i] / life)
        h = math.exp(shape * log_age)
        hazard, moment = hazard + h, moment + h * log_age
        failures, logs = failures + failed[i], logs + failed[i] * log_age
    total = hazard - failures * math.log(shape / life) - (shape - 1) * logs
    return total, np.array([moment - failures / shape - logs, shape / life * (failures - hazard)])
