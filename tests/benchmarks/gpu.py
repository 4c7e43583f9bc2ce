"""Gradients on a GPU against the primal, an adjoint by hand, and Warp: `python -m tests.benchmarks.gpu [SCALE]`."""

import statistics
import sys
from importlib.util import find_spec

import numba
import numpy as np

import s2s
from s2s import cuda_adapter
from tests.benchmarks.portable import agree, best
from tests.cuda.workloads import WORKLOADS


def obstacle():
    if find_spec("numba_cuda") is None or find_spec("cupy") is None:
        return "numba-cuda and CuPy are not both installed: pip install 's2s-ad[cuda]'"
    if numba.config.ENABLE_CUDASIM:
        return "the simulator is on: unset NUMBA_ENABLE_CUDASIM, and select tests with `pytest -m gpu`"
    return None if cuda_adapter.module().is_available() else "Numba finds no GPU"


def on_device(value):
    import cupy

    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(on_device, value))
    return cupy.asarray(value) if isinstance(value, np.ndarray) else value


def waited(call):
    from numba import cuda

    return lambda *args: (call(*args), cuda.synchronize())


def row(name, host):
    """Milliseconds for the primal, the gradient, the adjoint by hand and Warp, once they all agree."""
    workload, args = WORKLOADS[name], on_device(host)
    calls = [workload.portable, s2s.value_and_grad(workload.portable), workload.by_hand]
    value, gradient = workload.by_hand(*host)
    for call in calls[1:]:
        found = call(*args)
        agree((found[0], found[1].get()), (value, gradient))
    times = [best(waited(call), args) for call in calls]
    if find_spec("warp") is None:
        return [*times, float("nan")]
    from tests.benchmarks.workloads.peers import on_warp

    on_warp.DEVICE = "cuda"
    peer = getattr(on_warp, name)(*host)
    found = peer()
    agree((found[0], found[1].numpy()), (value, gradient))
    return [*times, best(waited(peer), ())]


def main(scale=10.0):
    if reason := obstacle():
        return print(f"skipped: {reason}")
    numba.config.DISABLE_PERFORMANCE_WARNINGS = 1
    print(f"{'ms':10} {'primal':>9} {'gradient':>9} {'by hand':>9} {'Warp':>9}")
    rows = []
    for name, workload in WORKLOADS.items():
        rows.append(row(name, workload.inputs(np.random.default_rng(0), scale)))
        print(f"{name:10}", *(f"{time:9.2f}" for time in rows[-1]), flush=True)
    print(f"gradient / primal, geometric mean: {statistics.geometric_mean(r[1] / r[0] for r in rows):.2f} (target 3)")
    ahead = (
        f"{sum(r[1] < r[3] for r in rows)} of {len(rows)}" if find_spec("warp") else "unknown: pip install warp-lang"
    )
    print(f"ahead of Warp: {ahead} (target all)")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
