"""An LSTM whose hidden and cell states are overwritten at every step, with the weights in a dict."""

import numpy as np
from numba import njit


@njit
def sigmoid(z):
    return 1.0 / (1.0 + np.exp(-z))


@njit
def cell_step(w_in, w_rec, bias, x, hidden, cell):
    n = hidden.size
    gates = w_in @ x + w_rec @ hidden + bias
    keep = sigmoid(gates[:n])
    write = sigmoid(gates[n : 2 * n])
    show = sigmoid(gates[2 * n : 3 * n])
    cell *= keep
    cell += write * np.tanh(gates[3 * n :])
    hidden[:] = show * np.tanh(cell)


@njit
def cross_entropy(w_in, w_rec, bias, w_out, sequence, labels):
    hidden = np.zeros(w_rec.shape[1])
    cell = np.zeros_like(hidden)
    total = 0.0
    for x, label in zip(sequence, labels, strict=False):
        cell_step(w_in, w_rec, bias, x, hidden, cell)
        logits = w_out @ hidden
        total += np.log(np.exp(logits).sum()) - logits[label]
    return total


def loss(weights, sequence, labels):
    fit = cross_entropy(weights["input"], weights["recurrent"], weights["bias"], weights["output"], sequence, labels)
    return fit + 1e-2 * sum(np.sum(w**2) for w in weights.values())


def inputs(rng):
    weights = {
        "input": rng.normal(size=(16, 3)),
        "recurrent": 0.5 * rng.normal(size=(16, 4)),
        "bias": rng.normal(size=16),
        "output": rng.normal(size=(5, 4)),
    }
    return weights, rng.normal(size=(8, 3)), rng.integers(0, 5, 8)
