"""Finite differences, as the answer that derivatives are held to."""

import numpy as np


def slope(f, x, v, h=1e-4):
    """The fourth-order central difference of `f` at `x` along `v`."""

    def at(t):
        return np.asarray(f(x + t * v))

    return (8 * (at(h) - at(-h)) - (at(2 * h) - at(-2 * h))) / (12 * h)


def slopes(f, x, h=1e-4):
    """The Jacobian, of shape `f(x).shape + x.shape`."""
    columns = [slope(f, x, unit.reshape(np.shape(x)), h) for unit in np.eye(np.size(x))]
    return np.stack(columns, axis=-1).reshape(columns[0].shape + np.shape(x))
