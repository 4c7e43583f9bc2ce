"""What tangents, Hessian products and Jacobians cost. Run as `python -m tests.benchmarks.forward [NAME ...]`.

The first run compiles three derivatives of each workload. Later runs find them in the cache.
"""

from __future__ import annotations

import importlib
import math
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import scipy.sparse
from numba import njit

import s2s

WORKLOADS = "gaussians harmonics logsumexp mesh nbody pendulums radon rosenbrock tridiagonal waves".split()
ORDER = 100_000
clock = time.perf_counter


def best(*calls: Callable[[], Any], budget: float = 0.6) -> list[float]:
    """The least time of each call. They take turns, so that a slow spell falls on all."""
    for call in calls:
        call()
    times, batch, rounds, begun = [math.inf] * len(calls), 1, 0, clock()
    while rounds < 3 or clock() - begun < budget:
        for k, call in enumerate(calls):
            start = clock()
            for _ in range(batch):
                call()
            times[k] = min(times[k], (clock() - start) / batch)
        batch, rounds = max(1, int(3e-4 / max(times))), rounds + 1
    return times


def products(name: str) -> tuple[float, float]:
    """`jvp` against the primal, and `hvp` against the gradient."""
    program = importlib.import_module(f"tests.benchmarks.workloads.programs.{name}")
    f, args = program.loss, program.inputs(rng := np.random.default_rng(0))
    along = (rng.normal(size=args[0].shape).astype(args[0].dtype),)
    gradient, jvp, hvp = partial(s2s.grad(f), *args), *(partial(p, f, args, along, 0) for p in (s2s.jvp, s2s.hvp))
    terms = program.by_hand(*args)[1] * along[0]
    assert abs(jvp()[1] - terms.sum()) <= 1e-4 * np.abs(terms).sum(), f"the tangent of {name} is wrong"
    times = best(partial(f, *args), jvp, gradient, hvp)
    return times[1] / times[0], times[3] / times[2]


@njit
def peaks(p, t, seen):
    """Two Gaussian peaks on a sloping background."""
    out = np.empty(t.size)
    for i in range(t.size):
        first = p[0] * math.exp(-(((t[i] - p[1]) / p[2]) ** 2))
        second = p[3] * math.exp(-(((t[i] - p[4]) / p[5]) ** 2))
        out[i] = first + second + p[6] + p[7] * t[i] - seen[i]
    return out


@njit
def rational(p, t, seen):
    """A ratio of polynomials: the primal is nearly free, and the Jacobian's time is that of writing it."""
    return (p[0] + t * (p[1] + t * (p[2] + t * p[3]))) / (1 + t * (p[4] + t * (p[5] + t * (p[6] + t * p[7])))) - seen


@njit
def bratu(u):
    out = np.zeros(u.size)
    for i in range(1, u.size - 1):
        out[i] = u[i - 1] - 2 * u[i] + u[i + 1] + 1e-3 * math.exp(u[i])
    return out


@njit
def broyden(u):
    """Broyden's tridiagonal function: again the primal is nearly free."""
    out = np.zeros(u.size)
    for i in range(1, u.size - 1):
        out[i] = (3 - 2 * u[i]) * u[i] - u[i - 1] - 2 * u[i + 1] + 1
    return out


def jacobians() -> Iterator[tuple[str, float, float]]:
    rng = np.random.default_rng(0)
    p, t, seen = rng.uniform(0.5, 1, 8), rng.random(ORDER), rng.random(ORDER)
    for f in (peaks, rational):
        plain, ours = best(partial(f, p, t, seen), partial(s2s.jacobian(f), p, t, seen))
        yield f"{f.__name__}, {ORDER:,} by 8", ours / plain, 9
    band = scipy.sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(ORDER, ORDER))
    for f in (bratu, broyden):
        plain, ours = best(partial(f, t), partial(s2s.jacobian(f, sparsity=band), t))
        yield f"{f.__name__}, tridiagonal", ours / plain, 10


def main(names: list[str]) -> None:
    ratios = []
    print(f"{'workload':<28}{'jvp / primal':>14}{'hvp / gradient':>16}")
    for name in (name for name in names if name != "jacobians"):
        ratios.append(products(name))
        print(f"{name:<28}{ratios[-1][0]:>14.2f}{ratios[-1][1]:>16.2f}", flush=True)
    if ratios:
        first, second = map(geometric_mean, zip(*ratios, strict=True))
        print(f"{'geometric mean':<28}{first:>14.2f}{second:>16.2f}\n{'target':<28}{2:>14}{3:>16}")
    if "jacobians" in names:
        print(f"\n{'Jacobian':<28}{'primal calls':>14}{'target':>16}")
        for name, ratio, target in jacobians():
            print(f"{name:<28}{ratio:>14.2f}{target:>16}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [*WORKLOADS, "jacobians"])
