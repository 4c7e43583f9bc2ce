"""A one-hidden-layer classifier, sample by sample: the weights are reshaped views of one flat vector."""

import math

import numpy as np
from numba import njit

FEATURES, HIDDEN, CLASSES = 20, 32, 5


@njit
def unpack(theta):
    a = HIDDEN * FEATURES
    b = a + HIDDEN
    c = b + CLASSES * HIDDEN
    return theta[:a].reshape(HIDDEN, FEATURES), theta[a:b], theta[b:c].reshape(CLASSES, HIDDEN), theta[c:]


@njit(fastmath=True)
def dense(out, weights, bias, x):
    for i in range(out.size):
        acc = bias[i]
        for j in range(x.size):
            acc += weights[i, j] * x[j]
        out[i] = acc


@njit
def loss(theta, samples, labels):
    w1, b1, w2, b2 = unpack(theta)
    hidden, logits = np.empty(HIDDEN), np.empty(CLASSES)
    total = 0.0
    for s in range(labels.size):
        dense(hidden, w1, b1, samples[s])
        for h in range(HIDDEN):
            hidden[h] = math.tanh(hidden[h])
        dense(logits, w2, b2, hidden)
        top, norm = logits.max(), 0.0
        for k in range(CLASSES):
            norm += math.exp(logits[k] - top)
        total += top + math.log(norm) - logits[labels[s]]
    return total / labels.size


def inputs(rng, scale=1.0):
    n = max(4, int(8000 * scale))
    theta = rng.normal(0, 0.25, HIDDEN * (FEATURES + 1) + CLASSES * (HIDDEN + 1))
    return theta, rng.normal(size=(n, FEATURES)), rng.integers(0, CLASSES, n)


@njit(fastmath=True, error_model="numpy")
def by_hand(theta, samples, labels):
    gradient = np.zeros_like(theta)
    w1, b1, w2, b2 = unpack(theta)
    d_w1, d_b1, d_w2, d_b2 = unpack(gradient)
    hidden, d_hidden, logits = np.empty(HIDDEN), np.empty(HIDDEN), np.empty(CLASSES)
    total = 0.0
    for s in range(labels.size):
        x = samples[s]
        dense(hidden, w1, b1, x)
        for h in range(HIDDEN):
            hidden[h], d_hidden[h] = math.tanh(hidden[h]), 0.0
        dense(logits, w2, b2, hidden)
        top, norm, chosen = logits.max(), 0.0, logits[labels[s]]
        for k in range(CLASSES):
            logits[k] = math.exp(logits[k] - top)
            norm += logits[k]
        total += top + math.log(norm) - chosen
        for k in range(CLASSES):
            w = logits[k] / norm - (k == labels[s])
            d_b2[k] += w
            for h in range(hidden.size):
                d_w2[k, h] += w * hidden[h]
                d_hidden[h] += w * w2[k, h]
        for h in range(HIDDEN):
            w = d_hidden[h] * (1 - hidden[h] * hidden[h])
            d_b1[h] += w
            for j in range(x.size):
                d_w1[h, j] += w * x[j]
    gradient /= labels.size
    return total / labels.size, gradient
