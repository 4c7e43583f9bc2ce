"""Squared gradient of a field on the edges of an unstructured mesh held in a struct of arrays."""

from collections import namedtuple

import numpy as np
from numba import njit, prange

import s2s
from tests.cuda.workloads.common import number, zeros

Mesh = namedtuple("Mesh", "cells_on_edge edge_length")


@njit(parallel=True)
def gradient_on_edges(out, field, cells_on_edge, edge_length):
    for e in prange(out.shape[0]):
        left, right = cells_on_edge[e, 0], cells_on_edge[e, 1]
        for k in range(out.shape[1]):
            out[e, k] = field[right, k] - field[left, k]
            out[e, k] /= edge_length[e]


@njit
def loss(field, mesh, out):
    gradient_on_edges(out, field, mesh.cells_on_edge, mesh.edge_length)
    total = 0.0
    for e in range(out.shape[0]):
        for k in range(out.shape[1]):
            total += out[e, k] ** 2
    return total


def inputs(rng, scale=1.0):
    cells, levels = max(600, int(100_000 * scale)), 16
    left = np.repeat(np.arange(cells), 3)
    right = (left + rng.integers(1, 500, left.size)) % cells
    mesh = Mesh(np.column_stack([left, right]), rng.uniform(1, 2, left.size))
    return rng.normal(size=(cells, levels)), mesh, np.zeros((left.size, levels))


@s2s.kernel
def on_edges(out, field, mesh):
    e, k = s2s.global_index()
    left, right = mesh.cells_on_edge[e, 0], mesh.cells_on_edge[e, 1]
    out[e, k] = field[right, k] - field[left, k]
    out[e, k] /= mesh.edge_length[e]


@s2s.kernel
def squares(total, out):
    s2s.atomic.add(total, 0, out[s2s.global_index()] ** 2)


def portable(field, mesh, out):
    total = zeros(1, out)
    on_edges(out, field, mesh, ndrange=out.shape)
    squares(total, out, ndrange=out.shape)
    return number(total)


@s2s.kernel
def scatter(gradient, out, mesh):
    e, k = s2s.global_index()
    w = 2 * out[e, k] / mesh.edge_length[e]
    s2s.atomic.add(gradient, (mesh.cells_on_edge[e, 1], k), w)
    s2s.atomic.sub(gradient, (mesh.cells_on_edge[e, 0], k), w)


def by_hand(field, mesh, out):
    value, gradient = portable(field, mesh, out), zeros(field.shape, out)
    scatter(gradient, out, mesh, ndrange=out.shape)
    return value, gradient
