"""Runs parallel adjoints from many threads and processes, on whichever threading layer Numba is told to use.

NUMBA_THREADING_LAYER=omp NUMBA_NUM_THREADS=16 python -m tests.threads.scenario REPEATS
"""

import math
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from numba import njit, prange

import s2s

SIZE = 60_000  # enough work for 16 threads
CALLERS = 8


@njit(parallel=True)
def owned(x, index):
    total = 0.0
    for i in prange(x.size):
        total += math.sin(x[i])
    return total


@njit(parallel=True)
def stencil(x, index):
    total = 0.0
    for i in prange(1, x.size - 1):
        total += math.sin(x[i - 1] * x[i + 1])
    return total


@njit(parallel=True)
def private(x, index):
    total = 0.0
    for i in prange(index.size):
        total += math.sin(x[index[i]])
    return total


@njit(parallel=True)
def atomic(x, index):
    """Reads a few elements from every thread, and overwrites others of the same array."""
    u = x.copy()
    for i in prange(64, x.size):
        u[i] = math.sin(u[i] * u[index[i]])
    return u.sum()


@s2s.kernel
def neighbours(total, x):
    tile = s2s.shared_array(32, np.float64)
    t = s2s.local_index()
    tile[t] = x[s2s.global_index()]
    s2s.barrier()
    s2s.atomic.add(total, 0, math.sin(tile[t] * tile[31 - t]))


def kernel(x, index):
    total = np.zeros(1)
    neighbours(total, x, ndrange=x.size, group=32)
    return total[0]


def closed_forms(x, index):
    slope, across = np.cos(x[:-2] * x[2:]), x.reshape(-1, 32)[:, ::-1].ravel()
    few, inner = index[64:], np.cos(x[64:] * x[index[64:]])
    return {
        owned: np.cos(x),
        stencil: np.pad(slope * x[2:], (0, 2)) + np.pad(slope * x[:-2], (2, 0)),
        private: np.bincount(index, np.cos(x[index]), SIZE),
        atomic: np.concatenate([1 + np.bincount(few, inner * x[64:], 64), inner * x[few]]),
        kernel: 2 * across * np.cos(x * across),
    }


def problem(seed):
    rng = np.random.default_rng(seed)
    args = rng.normal(size=SIZE), rng.integers(0, 64, SIZE)
    return args, closed_forms(*args)


def check(gradients, seed, repeats=1):
    args, wanted = problem(seed)
    for (f, want), gradient in zip(wanted.items(), gradients, strict=True):
        for _ in range(repeats):
            assert np.abs(gradient(*args) - want).max() < 1e-9, f.__name__


def in_threads(work):
    start = threading.Barrier(CALLERS)
    with ThreadPoolExecutor(CALLERS) as threads:
        list(threads.map(lambda k: (start.wait(), work(k)), range(CALLERS)))


def main(repeats):
    gradients = [s2s.grad(f) for f in (owned, stencil, private, atomic, kernel)]
    in_threads(lambda k: check(gradients, k, 2))  # all of them arrive during the first compile
    for count in (1, 2, 4, 16):
        numba.set_num_threads(count)
        check(gradients, count, repeats)
    in_threads(lambda k: check(gradients, k, repeats // CALLERS + 1))
    args, wanted = problem(0)
    pullback = s2s.vjp(stencil, *args)[1]
    in_threads(lambda k: np.testing.assert_allclose(pullback(float(k))[0], k * wanted[stencil], atol=1e-9))
    for method in {"fork", "spawn"}.intersection(multiprocessing.get_all_start_methods()):
        child = multiprocessing.get_context(method).Process(target=check, args=(gradients, 1), daemon=True)
        child.start()
        child.join(240)
        assert child.exitcode == 0, (method, child.exitcode)
    print(numba.threading_layer())


if __name__ == "__main__":
    main(int(sys.argv[1]))
