"""SIR epidemics in many districts by Runge-Kutta steps, fitted to weekly counts: a batch of small ODEs."""

import numpy as np
from numba import get_num_threads, njit, prange

STEPS_PER_WEEK = 14
DT = 7 / STEPS_PER_WEEK


@njit
def rates(s, i, contact, recovery):
    infections = contact * s * i
    return -infections, infections - recovery * i


@njit
def runge_kutta(s, i, contact, recovery):
    s1, i1 = rates(s, i, contact, recovery)
    s2, i2 = rates(s + DT / 2 * s1, i + DT / 2 * i1, contact, recovery)
    s3, i3 = rates(s + DT / 2 * s2, i + DT / 2 * i2, contact, recovery)
    s4, i4 = rates(s + DT * s3, i + DT * i3, contact, recovery)
    return s + DT / 6 * (s1 + 2 * s2 + 2 * s3 + s4), i + DT / 6 * (i1 + 2 * i2 + 2 * i3 + i4)


@njit(parallel=True)
def loss(params, cases):
    total = 0.0
    for d in prange(cases.shape[0]):
        contact, recovery, i = params[d, 0], params[d, 1], params[d, 2]
        s = 1 - i
        for week in range(cases.shape[1]):
            before = s
            for _ in range(STEPS_PER_WEEK):
                s, i = runge_kutta(s, i, contact, recovery)
            total += (before - s - cases[d, week]) ** 2
    return total


def inputs(rng, scale=1.0):
    n = max(4, int(1500 * scale))
    params = np.column_stack([rng.uniform(0.2, 0.4, n), rng.uniform(0.08, 0.16, n), rng.uniform(0.005, 0.02, n)])
    return params, rng.uniform(0, 0.08, (n, 26))


@njit(fastmath=True)
def stage(saved, t, k, s, i, contact, recovery):
    saved[t, k, 0], saved[t, k, 1] = s, i
    return rates(s, i, contact, recovery)


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(params, cases):
    chunks, (n, weeks) = get_num_threads(), cases.shape
    weight, reach = (DT / 6, DT / 3, DT / 3, DT / 6), (DT / 2, DT / 2, DT, 0.0)
    gradient = np.empty_like(params)
    total = 0.0
    for c in prange(chunks):
        saved, miss = np.empty((weeks * STEPS_PER_WEEK, 4, 2)), np.empty(weeks)
        for d in range(c * n // chunks, (c + 1) * n // chunks):
            contact, recovery, i = params[d, 0], params[d, 1], params[d, 2]
            s = 1 - i
            for week in range(weeks):
                before = s
                for t in range(week * STEPS_PER_WEEK, (week + 1) * STEPS_PER_WEEK):
                    s1, i1 = stage(saved, t, 0, s, i, contact, recovery)
                    s2, i2 = stage(saved, t, 1, s + DT / 2 * s1, i + DT / 2 * i1, contact, recovery)
                    s3, i3 = stage(saved, t, 2, s + DT / 2 * s2, i + DT / 2 * i2, contact, recovery)
                    s4, i4 = stage(saved, t, 3, s + DT * s3, i + DT * i3, contact, recovery)
                    s, i = s + DT / 6 * (s1 + 2 * s2 + 2 * s3 + s4), i + DT / 6 * (i1 + 2 * i2 + 2 * i3 + i4)
                miss[week] = before - s - cases[d, week]
                total += miss[week] ** 2
            d_s = d_i = d_contact = d_recovery = 0.0
            for week in range(weeks - 1, -1, -1):
                d_s -= 2 * miss[week]
                for t in range((week + 1) * STEPS_PER_WEEK - 1, week * STEPS_PER_WEEK - 1, -1):
                    end_s, end_i, stage_s, stage_i = d_s, d_i, 0.0, 0.0
                    for k in range(3, -1, -1):
                        s, i = saved[t, k, 0], saved[t, k, 1]
                        d_rate = weight[k] * end_i + reach[k] * stage_i
                        d_infections = d_rate - weight[k] * end_s - reach[k] * stage_s
                        d_contact += d_infections * s * i
                        d_recovery -= d_rate * i
                        stage_s, stage_i = d_infections * contact * i, d_infections * contact * s - d_rate * recovery
                        d_s, d_i = d_s + stage_s, d_i + stage_i
                d_s += 2 * miss[week]
            gradient[d, 0], gradient[d, 1], gradient[d, 2] = d_contact, d_recovery, d_i - d_s
    return total, gradient
