"""A wave simulation that would save 8 GB, under a ceiling and under none.

    python -m tests.benchmarks.memory           the table
    python -m tests.benchmarks.memory --plot    also docs/memory.svg: time against the ceiling

Each row runs in a process of its own, so that its peak memory is its own. Linux only.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from numba import njit, prange

import s2s

SIZE, SHORT = 256, 200
LONG = 8 * 10**9 // ((SIZE - 2) ** 2 * 8) + 1
PLOTTED, CEILINGS = 1000, (6, 10, 20, 40, 80, 160, 320, 640)  # steps, and megabytes
PICTURE = Path(__file__).parents[2] / "docs" / "memory.svg"


@njit(parallel=True)
def step(new, now, old, speed2):
    for i in prange(1, now.shape[0] - 1):
        for j in range(1, now.shape[1] - 1):
            laplacian = now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1] - 4 * now[i, j]
            new[i, j] = 2 * now[i, j] - old[i, j] + speed2[i, j] * laplacian


def loss(speed2, start, target, steps):
    old, now, new = start.copy(), start.copy(), np.zeros_like(start)
    for _ in range(steps):
        step(new, now, old, speed2)
        old, now, new = now, new, old
    return np.sum((now - target) ** 2)


LOOPS = {"compiled": njit(loss), "Python": loss}


def inputs():
    rng, start = np.random.default_rng(0), np.zeros((SIZE, SIZE))
    start[1:-1, 1:-1] = rng.normal(size=(SIZE - 2, SIZE - 2))
    return rng.uniform(0.1, 0.3, (SIZE, SIZE)), start, rng.normal(size=(SIZE, SIZE))


def timed(gradient, steps):
    """Seconds for each step, and the gradient's norm."""
    args, began = inputs(), time.perf_counter()
    found = gradient(*args, steps)
    return (time.perf_counter() - began) / steps, float(np.linalg.norm(found))


def short_run(f):
    return min(timed(s2s.grad(f), SHORT)[0] for _ in range(6))


def status(field):
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024


def under_ceiling(loop):
    f = LOOPS[loop]
    timed(s2s.grad(f, memory="8MB"), 20)
    before = status("VmRSS")
    seconds, norm = timed(s2s.grad(f, memory="200MB"), LONG)
    return {"growth": status("VmHWM") - before, "ratio": seconds / short_run(f), "norm": norm}


def in_small_process(loop):
    resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2)
    return {"norm": timed(s2s.grad(LOOPS[loop]), LONG)[1], "peak": status("VmHWM")}


def apart(task, loop):
    done = subprocess.run([sys.executable, "-m", __spec__.name, task.__name__, loop], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{task.__name__} failed with the loop {loop}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout)


def table():
    print(f"{LONG} steps of {SIZE} x {SIZE}, which would save 8 GB\n")
    print(f"{'time loop':10}{'measure':52}{'found':>9}  target")
    for loop, most in (("compiled", 1.5), ("Python", 2.0)):
        bounded, free = apart(under_ceiling, loop), apart(in_small_process, loop)
        agrees = np.isclose(bounded["norm"], free["norm"], rtol=1e-9)
        for measure, found, target in (
            ('growth of the process under memory="200MB"', f"{bounded['growth'] / 1e6:.0f} MB", "300 MB"),
            ("time per step, over a short run with no ceiling", f"{bounded['ratio']:.2f}x", f"{most}x"),
            ("peak with no ceiling, in a process limited to 3 GB", f"{free['peak'] / 1e6:.0f} MB", "finishes"),
            ("the two gradients agree", "yes" if agrees else "NO", "yes"),
        ):
            print(f"{loop:10}{measure:52}{found:>9}  {target}", flush=True)


def plot():
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for loop, f in LOOPS.items():
        timed(s2s.grad(f, memory="8MB"), 20)
        short = short_run(f)
        times = [min(timed(s2s.grad(f, memory=size * 10**6), PLOTTED)[0] for _ in range(2)) for size in CEILINGS]
        axes.plot(CEILINGS, np.array(times) / short, marker="o", label=f"{loop} time loop")
    axes.set(xscale="log", xlabel="ceiling (MB)", ylabel="time per step, over that with no ceiling", ylim=(0, None))
    axes.set_title(f"{PLOTTED} steps of a {SIZE} x {SIZE} wave equation", fontsize=11)
    axes.set_xticks(CEILINGS, map(str, CEILINGS))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(PICTURE, metadata={"Date": None, "Creator": None})
    print(f"\nWrote {PICTURE}")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(globals()[sys.argv[1]](sys.argv[2])))
    else:
        table()
        if "--plot" in sys.argv:
            plot()
