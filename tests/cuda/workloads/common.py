"""Host code that serves NumPy's arrays and CuPy's alike."""

import sys

import numpy as np

import s2s


def zeros(shape, beside, dtype=np.float64):
    return (np if isinstance(beside, np.ndarray) else sys.modules["cupy"]).zeros(shape, dtype)


def number(total):
    return float(total[0])


@s2s.kernel
def add_squared_gaps(total, a, b):
    i, j = s2s.global_index()
    s2s.atomic.add(total, 0, (a[i, j] - b[i, j]) ** 2)


def squared_gaps(a, b):
    total = zeros(1, a)
    add_squared_gaps(total, a, b, ndrange=a.shape)
    return number(total)
