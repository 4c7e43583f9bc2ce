"""Loops over jitted generators."""

import numpy as np
from numba import njit


@njit
def _products(v, total=1.0):
    for i in range(v.size):
        if i != 2:
            total = total * v[i] + 1
            yield total
    yield v.sum()


@njit
def same_names_on_both_sides(x):
    total = 0
    for i in _products(x, total=x[0]):
        total = total * 0.5 + i
        x[3] *= np.cos(total)
    return total * i


@njit
def _endless(v):
    k = 0
    while True:
        yield k % v.size, v[k % v.size :]
        v[0] *= v[1]
        k += 1


@njit
def left_early(x):
    total = 1.0
    for k, rest in _endless(x):
        if k == 1:
            continue
        total += rest[0] * np.sin(total)
        if k == 4:
            break
    else:
        total = 0.0
    for k, rest in _endless(x):
        for j in range(rest.size):
            if k + j == 5 and k == 2:
                return total * rest[j]
            total += rest[j] ** 2
    return 0.0


@njit
def _pairs(n):
    for i in range(n):
        for j in range(i):
            yield i, j


@njit
def _gaps(v):
    for i, j in _pairs(v.size):
        if i == 5:
            return
        yield v[i] - v[j]


@njit
def nested_and_in_a_comprehension(x):
    total = sum([gap**2 for gap in _gaps(x)])
    for i, j in _pairs(3):
        for gap in _gaps(x[j:]):
            if gap > 0:
                last = gap * x[i]
            total += np.sin(total) * gap * 0.1
    return total + last
