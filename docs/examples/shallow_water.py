"""Recover the first state of a lake from tide gauges, with the mesh split over MPI ranks.

    mpiexec -n 2 python shallow_water.py
"""

import argparse
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from mpi4py import MPI
from numba import njit
from scipy.optimize import minimize
from scipy.spatial import Delaunay

import s2s


class Part(NamedTuple):
    """One rank's share of the mesh. Its own nodes come first, then the halo: their neighbours on other ranks."""

    nodes: np.ndarray  # their numbers in the whole mesh
    edges: np.ndarray  # all that touch an own node
    length: np.ndarray  # of each edge
    width: np.ndarray  # of the face between the cells at its ends
    area: np.ndarray  # of the cell round each own node
    depth: np.ndarray


@njit
def step(height, velocity, part, dt):
    """Heights lie on nodes and velocities along edges. Gravity is 1, and momentum is not advected."""
    inflow = np.zeros(height.size)
    for e in range(velocity.size):
        a, b = part.edges[e, 0], part.edges[e, 1]
        velocity[e] -= dt * ((height[b] - height[a]) / part.length[e] + 0.1 * velocity[e])
        flux = 0.5 * (part.depth[a] + height[a] + part.depth[b] + height[b]) * velocity[e] * part.width[e]
        inflow[a] -= flux
        inflow[b] += flux
    for i in range(part.area.size):
        height[i] += dt * inflow[i] / part.area[i]


def exchange(comm, height, halos):
    requests = [comm.Irecv(height[theirs], rank) for rank, _, theirs in halos]
    requests += [comm.Isend(height[mine], rank) for rank, mine, _ in halos]
    MPI.Request.Waitall(requests)


def simulate(start, comm, part, halos, gauges, dt, steps):
    height, velocity, readings = np.zeros(part.nodes.size), np.zeros(len(part.edges)), []
    height[: start.size] = start
    for _ in range(steps):
        exchange(comm, height, halos)
        step(height, velocity, part, dt)
        readings.append(height[gauges])
    return np.array(readings)


def loss(start, measured, comm, *model):
    return comm.allreduce(1e3 * np.sum((simulate(start, comm, *model) - measured) ** 2))


def lake(count):
    """Points on a spiral in a disc, and on its shore, sorted from west to east."""
    k, shore = np.arange(count) + 0.5, np.linspace(0, 2 * np.pi, int(3.4 * count**0.5), endpoint=False)
    z = np.append(np.sqrt(k / count) * np.exp(2.399963j * k) * (1 - 1.2 / count**0.5), np.exp(1j * shore))
    points = np.column_stack([z.real, z.imag])[np.argsort(z.real)]
    return points, Delaunay(points).simplices


def split(points, triangles, comm):
    """This rank's strip, and for each neighbouring rank the nodes to send and the slice of the halo to receive."""
    corners = np.concatenate([np.roll(triangles, k, 1) for k in range(3)])
    u, v = (points[corners[:, k]] - points[corners[:, 2]] for k in (0, 1))
    cross = np.abs(u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0])
    edges, which = np.unique(np.sort(corners[:, :2]), axis=0, return_inverse=True)
    length = np.hypot(*(points[edges[:, 0]] - points[edges[:, 1]]).T)
    width = length * np.bincount(which.ravel(), (u * v).sum(1) / cross / 2).clip(0)
    area, owner = np.bincount(corners[:, 0], cross / 6), np.arange(len(points)) * comm.size // len(points)

    own, kept = np.flatnonzero(owner == comm.rank), (owner[edges] == comm.rank).any(1)
    nodes, local, halos = np.append(own, np.setdiff1d(edges[kept], own)), np.zeros(len(points), int), []
    local[nodes] = np.arange(nodes.size)
    for rank in np.unique(owner[nodes[own.size :]]):
        shared = np.unique(edges[kept & (owner[edges] == rank).any(1)])
        theirs = local[shared[owner[shared] == rank]]
        halos.append((int(rank), local[shared[owner[shared] != rank]], slice(theirs[0], theirs[-1] + 1)))
    depth = 1 - 0.5 * (points[nodes] ** 2).sum(1)
    return Part(nodes, local[edges[kept]], length[kept], width[kept], area[own], depth), halos


def problem(comm, count, steps):
    """The mesh, the true first state, the gauges, this rank's nodes, and the other arguments of `loss`."""
    points, triangles = lake(count)
    part, halos = split(points, triangles, comm)
    bumps = [(0.05, (-0.3, 0.25), 0.05), (-0.04, (0.35, -0.2), 0.04)]
    truth = sum(size * np.exp(-((points - at) ** 2).sum(1) / spread) for size, at, spread in bumps)
    gauges, own = np.random.default_rng(0).choice(len(points), 40, replace=False), part.nodes[: part.area.size]
    model = comm, part, halos, np.flatnonzero(np.isin(own, gauges)), 0.6 / count**0.5, steps
    return points, triangles, truth, gauges, own, (simulate(truth[own], *model), *model)


def main(small, output):
    comm = MPI.COMM_WORLD
    points, triangles, truth, gauges, own, arguments = problem(comm, *((150, 30) if small else (2000, 200)))

    def objective(start):
        """Every rank runs the same optimiser, and differentiates in its own nodes."""
        value, gradient = s2s.value_and_grad(loss)(start[own], *arguments)
        return value, np.concatenate(comm.allgather(gradient))

    options = {"maxiter": 10 if small else 40}
    found = minimize(objective, np.zeros(len(points)), jac=True, method="L-BFGS-B", options=options).x
    if comm.rank:
        return
    print(f"relative error: {np.linalg.norm(found - truth) / np.linalg.norm(truth):.3f}")

    figure, axes = plt.subplots(1, 3, figsize=(10, 3.3), layout="constrained")
    owner = np.arange(len(points)) * comm.size // len(points)
    axes[0].tripcolor(*points.T, triangles, owner[triangles[:, 0]], cmap="Pastel2", vmax=7, edgecolors="0.6")
    axes[0].plot(*points[gauges].T, "k^", markersize=4)
    for ax, height in zip(axes[1:], (truth, found), strict=True):
        colours = ax.tripcolor(*points.T, triangles, height, cmap="RdBu_r", vmin=-0.05, vmax=0.05, shading="gouraud")
    for ax, title in zip(axes, (f"Gauges, on {comm.size} ranks", "True first state", "Recovered"), strict=True):
        ax.set(title=title, aspect="equal")
        ax.axis("off")
    figure.colorbar(colours, label="height")
    figure.savefig(output, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="solve a small problem, quickly")
    parser.add_argument("--output", default="shallow_water.png", help="where to save the picture")
    main(**vars(parser.parse_args()))
