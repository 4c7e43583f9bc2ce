"""Gradients of whole-array code: their time against the primal's, and the memory that a chain of operations takes.

python -m tests.benchmarks.arrays [--cpu-time]
"""

import multiprocessing
import resource
import sys
import time

import numpy as np
from numba import njit

import s2s

ELEMENTS = 10_000_000


@njit
def layer(a, b):
    return np.sum(np.tanh(a @ b))


@njit
def system(a, b):
    return np.linalg.solve(a, b).sum()


@njit
def one_expression(x):
    return np.sum(np.tanh(np.log(np.sqrt(np.exp(-(np.sin(2.0 * x) ** 2)) + 1.0)) * x))


@njit
def ten_statements(x):
    a = 2.0 * x
    b = np.sin(a)
    c = b**2
    d = -c
    e = np.exp(d)
    f = e + 1.0
    g = np.sqrt(f)
    h = np.log(g)
    k = h * x
    y = np.tanh(k)
    return np.sum(y)


def ratio(function, args, clock, repeats):
    """The gradient in every argument against the plain call: the best of each, taken in turns."""
    gradient, best = s2s.grad(function, (0, 1)), [np.inf, np.inf]
    for _ in range(repeats):
        for k, call in enumerate((function, gradient)):
            start = clock()
            call(*args)
            best[k] = min(best[k], clock() - start)
    return best[1] / best[0]


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def growth(name):
    """How far one gradient raises the peak memory of a new process, in sizes of its result."""
    gradient = s2s.grad(globals()[name])
    gradient(np.ones(8))
    x = np.random.default_rng(0).random(ELEMENTS)
    before = peak()
    result = gradient(x)
    return (peak() - before) / result.nbytes


def main():
    clock = time.process_time if "--cpu-time" in sys.argv else time.perf_counter
    rng, rows = np.random.default_rng(0), []
    for name in ("one_expression", "ten_statements"):  # first, since a child starts from its parent's peak
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            rows.append((f"memory / result, chain as {name.replace('_', ' ')}", pool.apply(growth, (name,)), 1.05))
    matrices = rng.normal(size=(2, 512, 512)) / 5
    rows.append(("time / primal, sum(tanh(a @ b)) at 512", ratio(layer, tuple(matrices), clock, 20), 3.5))
    a, b = rng.normal(size=(1000, 1000)), rng.normal(size=1000)
    rows.append(("time / primal, solve(a, b).sum() at 1000", ratio(system, (a, b), clock, 10), 3.5))
    print(f"{'':46}{'measured':>9}{'target':>8}")
    for label, measured, target in rows:
        print(f"{label:46}{measured:9.2f}{target:8.2f}{'' if measured <= target else '  missed'}")
    return any(measured > target for _, measured, target in rows)


if __name__ == "__main__":
    sys.exit(main())
