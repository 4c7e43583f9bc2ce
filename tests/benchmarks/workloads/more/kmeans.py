"""Soft k-means: each parallel iteration allocates its own distances and takes their soft minimum."""

import math

import numpy as np
from numba import get_num_threads, njit, prange


@njit(fastmath=True)
def squared_distance(a, b):
    total = 0.0
    for d in range(a.size):
        total += (a[d] - b[d]) ** 2
    return total


@njit(parallel=True)
def loss(centres, points, beta):
    total = 0.0
    for i in prange(points.shape[0]):
        distance = np.empty(centres.shape[0])
        nearest = np.inf
        for k in range(centres.shape[0]):
            distance[k] = squared_distance(points[i], centres[k])
            nearest = min(nearest, distance[k])
        weight = 0.0
        for k in range(centres.shape[0]):
            weight += math.exp(-beta * (distance[k] - nearest))
        total += nearest - math.log(weight) / beta
    return total / points.shape[0]


def inputs(rng, scale=1.0):
    n, clusters, dimensions = max(8, int(40_000 * scale)), 24, 8
    return rng.normal(size=(clusters, dimensions)), rng.normal(size=(n, dimensions)), 0.7


@njit(parallel=True, fastmath=True, error_model="numpy")
def by_hand(centres, points, beta):
    chunks, n, (clusters, dimensions) = get_num_threads(), points.shape[0], centres.shape
    partial = np.empty((chunks, clusters, dimensions))
    total = 0.0
    for c in prange(chunks):
        share, mine = np.empty(clusters), np.zeros((clusters, dimensions))
        for i in range(c * n // chunks, (c + 1) * n // chunks):
            point, nearest, weight = points[i], 1e300, 0.0
            for k in range(clusters):
                share[k] = squared_distance(point, centres[k])
                nearest = min(nearest, share[k])
            for k in range(clusters):
                share[k] = math.exp(-beta * (share[k] - nearest))
                weight += share[k]
            total += nearest - math.log(weight) / beta
            factor = 2 / (n * weight)
            for k in range(clusters):
                w = factor * share[k]
                for d in range(dimensions):
                    mine[k, d] += w * (centres[k, d] - point[d])
        partial[c] = mine
    return total / n, partial.sum(axis=0)
