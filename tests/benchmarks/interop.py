"""What the other libraries cost: PyTorch's wrapper, a second MPI rank, and the import.

python -m tests.benchmarks.interop [torch] [mpi] [import] [--cpu-time]
"""

import subprocess
import sys
import time
import timeit

import numpy as np
from numba import njit

import s2s
from tests.interop.launch import ROOT, on_ranks

CLOCK = time.process_time if "--cpu-time" in sys.argv else time.perf_counter


@njit
def waves(x):
    return np.sin(x) * x


@njit
def energy(x):
    return np.sum(np.sin(x) * x)


def best(calls, number, repeat, rounds):
    """The least time of each call. They take turns: a shared machine's speed can change by half within a second."""

    def turn(call):
        call()
        return min(timeit.repeat(call, timer=CLOCK, number=number, repeat=repeat)) / number

    return np.min([[turn(call) for call in calls] for _ in range(rounds)], 0)


def row(name, value, target=""):
    print(f"{name:<62}{value:>10}  {target}", flush=True)


def wrapper():
    """All of the wrapped call is overhead, since the work is on eight numbers."""
    import torch

    x = torch.ones(8, dtype=torch.float64, requires_grad=True)

    def both_ways(f):
        seed = torch.ones_like(f(x))
        return lambda: f(x).backward(seed)

    calls = [both_ways(f) for f in (torch.sin, s2s.to_torch(waves), s2s.to_torch(energy))]
    floor, *totals = 1e6 * best(calls, number=200, repeat=1, rounds=30)
    row("forward and backward of torch.sin", f"{floor:.0f} us")
    for f, total in zip((waves, energy), totals, strict=True):
        row(f"to_torch({f.__name__}), forward and backward", f"{total:.0f} us")
        row("  more than torch.sin", f"{total - floor:.0f} us", "at most 100")


def on_this_rank():
    from mpi4py import MPI

    from docs.examples.shallow_water import loss, problem

    *_, own, arguments = problem(MPI.COMM_WORLD, 100_000, 40)
    start, gradient = np.zeros(own.size), s2s.value_and_grad(loss)
    times = best([lambda f=f: f(start, *arguments) for f in (loss, gradient)], number=1, repeat=2, rounds=8)
    if MPI.COMM_WORLD.rank == 0:
        print(*times)


def ranks():
    def seconds(count):
        output = on_ranks(count, "-m", "tests.benchmarks.interop", "--rank", *{"--cpu-time"} & {*sys.argv})
        return list(map(float, output.split()[:2]))

    runs = np.array([[seconds(1), seconds(2)] for _ in range(5)])
    ratios = runs[..., 1] / runs[..., 0]
    for count, primal, ratio in zip((1, 2), np.median(runs[..., 0], 0), np.median(ratios, 0), strict=True):
        row(f"shallow water, {count} rank(s): gradient over a primal of {1e3 * primal:.0f} ms", f"{ratio:.2f}x")
    each = ratios[:, 1] / ratios[:, 0]
    label = f"  on two ranks over one, median of {each.min():.2f} to {each.max():.2f}"
    row(label, f"{np.median(each):.2f}x", "at most 1.2")


def importing():
    script = f"import numba, time; t = time.{CLOCK.__name__}(); import s2s; print(time.{CLOCK.__name__}() - t)"
    times = [float(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT)) for _ in range(4)]
    row("import s2s after import numba", f"{min(times):.3f} s", "at most 0.2")


if __name__ == "__main__":
    parts = {"torch": wrapper, "mpi": ranks, "import": importing}
    for part in (
        [on_this_rank] if "--rank" in sys.argv else [parts[a] for a in sys.argv if a in parts] or parts.values()
    ):
        part()
