"""Likelihood of a hidden Markov model by the scaled forward algorithm: a small vector renormalised each step."""

import math

import numpy as np
from numba import njit


@njit
def softmax_rows(logits):
    out = np.exp(logits)
    for i in range(out.shape[0]):
        out[i] /= out[i].sum()
    return out


@njit
def loss(logits, emission, symbols):
    transition = softmax_rows(logits)
    states = transition.shape[0]
    alpha, new = np.full(states, 1 / states), np.empty(states)
    log_likelihood = 0.0
    for symbol in symbols:
        norm = 0.0
        for j in range(states):
            acc = 0.0
            for i in range(states):
                acc += alpha[i] * transition[i, j]
            new[j] = acc * emission[j, symbol]
            norm += new[j]
        for j in range(states):
            alpha[j] = new[j] / norm
        log_likelihood += math.log(norm)
    return -log_likelihood


def inputs(rng, scale=1.0):
    states, alphabet = 16, 30
    logits = rng.normal(size=(states, states)) + 2 * np.eye(states)
    return logits, rng.dirichlet(np.ones(alphabet), states), rng.integers(0, alphabet, max(4, int(40_000 * scale)))


@njit(fastmath=True, error_model="numpy")
def by_hand(logits, emission, symbols):
    transition = softmax_rows(logits)
    states, incoming, emitted = transition.shape[0], transition.T.copy(), emission.T.copy()
    alpha, inverse = np.empty((symbols.size + 1, states)), np.empty(symbols.size)
    alpha[0] = 1 / states
    total = 0.0
    for t in range(symbols.size):
        old, new, e, norm = alpha[t], alpha[t + 1], emitted[symbols[t]], 0.0
        for j in range(states):
            acc = 0.0
            for i in range(states):
                acc += old[i] * incoming[j, i]
            new[j] = acc * e[j]
            norm += new[j]
        factor = inverse[t] = 1 / norm
        for j in range(states):
            new[j] *= factor
        total -= math.log(norm)
    beta, w, gradient = np.ones(states), np.empty(states), np.zeros((states, states))
    for t in range(symbols.size - 1, -1, -1):
        e, factor = emitted[symbols[t]], inverse[t]
        for j in range(states):
            w[j] = beta[j] * e[j] * factor
        for i in range(states):
            a, acc = alpha[t, i], 0.0
            for j in range(states):
                gradient[i, j] -= a * w[j]
                acc += transition[i, j] * w[j]
            beta[i] = acc
    for i in range(states):
        gradient[i] = transition[i] * (gradient[i] - np.sum(gradient[i] * transition[i]))
    return total, gradient
