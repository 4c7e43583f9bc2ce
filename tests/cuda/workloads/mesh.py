"""`mesh` as portable kernels, and its adjoint by hand."""

import s2s
from tests.cuda.workloads.common import number, zeros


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
