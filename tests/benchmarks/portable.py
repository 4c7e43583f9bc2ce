"""Portable kernels on CPU threads against the same programs with `prange`: `python -m tests.benchmarks.portable`."""

import sys
import time

import numpy as np

import s2s
from tests.cuda.workloads import WORKLOADS

TARGET = 1.3


def best(call, args, clock=time.perf_counter, budget=0.6):
    """The least time of a call, in milliseconds."""
    call(*args)
    times, end = [], clock() + budget
    while len(times) < 3 or clock() < end:
        start = clock()
        call(*args)
        times.append(clock() - start)
    return 1e3 * min(times)


def agree(found, wanted):
    for a, b in zip(found, wanted, strict=True):
        slack = 1e-3 if np.asarray(wanted[1]).dtype == np.float32 else 1e-8
        np.testing.assert_allclose(a, b, rtol=0, atol=slack * np.max(np.abs(b)))


def main(words):
    clock = time.process_time if "--cpu-time" in words else time.perf_counter
    print(
        f"{'ms':10} {'prange':>8} {'kernels':>8} {'ratio':>6} {'grad':>8} {'kernels':>8} {'ratio':>6}   target {TARGET}"
    )
    for name in [word for word in words if word in WORKLOADS] or WORKLOADS:
        workload = WORKLOADS[name]
        args, primals = workload.inputs(np.random.default_rng(0)), (workload.loss, workload.portable)
        gradients = [s2s.value_and_grad(function) for function in primals]
        agree(gradients[1](*args), gradients[0](*args))
        # They take turns, so that a slow spell of the machine falls on both.
        rounds = [[[best(f, args, clock, 0.2) for f in calls] for calls in (primals, gradients)] for _ in range(6)]
        pairs = np.min(rounds, 0)
        print(f"{name:10}", *(f"{a:8.2f} {b:8.2f} {b / a:6.2f}" for a, b in pairs), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
