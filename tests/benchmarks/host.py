"""What plain Python around the kernels costs. Run as `python -m tests.benchmarks.host`."""

from __future__ import annotations

import gc
import math
import time
import tracemalloc
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import njit

import s2s

STEPS = 500
Row = tuple[str, float, float]


def best(*calls: Callable[[], Any], repeats: int) -> list[float]:
    """The least CPU time of each call. They take turns, so that a slow spell falls on all."""
    times = [math.inf] * len(calls)
    for _ in range(repeats + 1):
        for k, call in enumerate(calls):
            start = time.process_time()
            call()
            times[k] = min(times[k], time.process_time() - start)
    return times


# A list of steps keeps each of these from being compiled. Each step is four operations.
def on_scalars(x: Any) -> Any:
    t = x[0]
    for _ in [None] * STEPS:
        t = math.sin(t) * t + 0.5 - t
    return t


def on_arrays(x: Any) -> Any:
    for _ in [None] * STEPS:
        x = np.sin(x) * x + 0.5 - x
    return x.sum()


def on_items(x: Any) -> Any:
    y = x.copy()
    for _ in [None] * STEPS:
        y[1] = y[0] * y[2]
    return y.sum()


def on_slices(x: Any) -> Any:
    y = x.copy()
    for _ in [None] * STEPS:
        y[1:] = x[:-1] * 2.0
    return y.sum()


def with_reductions(x: Any) -> Any:
    total = 0.0
    for _ in [None] * STEPS:
        total = total + x @ x * np.sum(x)
    return total


def recorded_operations() -> list[Row]:
    x, functions = np.linspace(0.1, 0.9, 10), (on_scalars, on_arrays, on_items, on_slices, with_reductions)
    times = best(*[lambda f=f: s2s.grad(f)(x) for f in functions], repeats=30)  # type: ignore[misc]
    return [
        (f"microseconds per operation, {f.__name__.replace('_', ' ')}", seconds / (4 * STEPS) * 1e6, 20.0)
        for f, seconds in zip(functions, times, strict=True)
    ]


@njit
def misfit(x: Any, data: Any) -> float:
    total = 0.0
    for i in range(x.size):
        for j in range(data.size):
            total += math.exp(-((x[i] - data[j]) ** 2))
    return total


@njit
def valley(x: Any) -> float:
    total = 0.0
    for i in range(x.size - 1):
        total += 100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2
    return total


def closures() -> list[Row]:
    data, calls = np.linspace(-1, 1, 1000), [0]

    def counting(f: Any, *others: Any) -> Any:
        def objective(x: Any) -> Any:
            calls[0] += 1
            value = f(x, *others)
            return float(value) + 1.0

        return objective

    rows = []
    for label, f, size, others in [
        ("much work on few numbers", misfit, 500, (data,)),
        ("little work on many numbers", valley, 500_000, ()),
    ]:
        bare, x = s2s.grad(f), np.linspace(0, 1, size)
        handing, working = s2s.grad(lambda x, f=f, others=others: f(x, *others)), s2s.grad(counting(f, *others))
        while True:
            base, *times = best(partial(bare, x, *others), partial(handing, x), partial(working, x), repeats=200)
            if base > 1e-3:  # the target is for work of over a millisecond
                break
            x = np.linspace(0, 1, x.size + x.size // 10)
        for kind, seconds in zip(("a lambda", "a closure with statements"), times, strict=True):
            rows.append((f"% added by {kind}, {label} ({base * 1e3:.1f} ms)", (seconds / base - 1) * 100, 10.0))
    return rows


def pendulum(k: float, steps: int) -> float:
    angle, speed = 1.0, 0.0
    for _ in range(steps):
        speed -= 1e-5 * k * math.sin(angle)
        angle += 1e-5 * speed
    return angle


def scalar_loop() -> list[Row]:
    gradient = s2s.grad(pendulum)
    ours, plain = best(lambda: gradient(2.0, 10**6), lambda: pendulum(2.0, 10**6), repeats=3)
    return [("gradient / plain call, undecorated loop of a million steps", ours / plain, 1.0)]


def memory() -> list[Row]:
    buffer = np.zeros(100)

    def loss(x: Any) -> Any:
        buffer[:] = np.sin(x)
        return valley(buffer) * x[0]

    gradient, x = s2s.grad(loss), np.ones(100)
    gradient(x)
    tracemalloc.start()
    sizes = []
    for calls in (100, 10_000):
        for _ in range(calls):
            gradient(x.copy())
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    reference = weakref.ref(x)
    gradient(x)
    del x
    return [
        ("kB gained over 10,000 calls", (sizes[1] - sizes[0]) / 1e3, 20.0),
        ("arguments still referred to", float(reference() is not None), 0.0),
    ]


if __name__ == "__main__":
    print(f"{'':76}{'measured':>9}{'at most':>9}")
    for part in (recorded_operations, closures, scalar_loop, memory):
        for label, value, target in part():
            print(f"{label:76}{value:9.2f}{target:9.0f}  {'' if value <= target else 'MISSED'}", flush=True)
