"""The conformance programs at sizes that people use: the time of the gradient against that of one plain call.

python -m tests.benchmarks.programs [NAME ...] [--cpu-time]
"""

import copy
import sys
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import s2s
from tests.support.modules import imported

CASES = Path(__file__).parents[1] / "conformance" / "cases" / "programs"
TARGET = 5
DEEP_TREE = "binomial_tree_of_2000_steps"  # the loss of `binomial_american_put` fixes the number of steps at 15


def acoustic_waveform_misfit(rng, small):
    t = np.linspace(-2, 4, 100)
    arrays = rng.uniform(1.5, 2.2, (200, 200)), (1 - 2 * t**2) * np.exp(-(t**2)), rng.normal(size=(2, 100, 200))
    return tuple(a.astype(np.float32) for a in arrays)


def binomial_american_put(rng, small):
    return small[0], rng.uniform(45, 56, 5000), rng.uniform(0.5, 2, 5000)


def bundle_adjustment_residual(rng, small):
    cameras, points = 0.2 * rng.normal(size=(50, 9)), rng.normal(size=(5000, 3)) + [0.0, 0.0, 6.0]
    cameras[:, 6] += 3.0
    pairs = np.column_stack([rng.integers(50, size=30_000), rng.integers(5000, size=30_000)])
    return cameras, points, pairs, rng.normal(size=pairs.shape)


def conjugate_gradient_csr(rng, small, n=50_000):
    columns = (np.arange(n)[:, None] + [-5, -1, 0, 1, 5]) % n
    edges = np.column_stack([n + columns[:, 0], columns[:, 1], columns[:, 2], columns[:, 2], n + columns[:, 2]])
    starts = np.arange(0, 5 * n + 1, 5, dtype=np.int32)
    return rng.uniform(0.3, 1, 2 * n), rng.normal(size=n), edges.ravel(), columns.ravel().astype(np.int32), starts


def cross_section_lookup(rng, small):
    tables = rng.uniform(0.5, 2.0, (30, 1000, 4))
    tables[:, :, 0] = np.linspace(-0.05, 1.05, 1000)
    return tables, rng.uniform(0.2, 1, (6, 10)), rng.integers(30, size=(6, 10)), rng.integers(3, 11, 6), 30_000


def fft_radix2_phase_retrieval(rng, small, n=1 << 16):
    return rng.normal(size=n) + 1j * rng.normal(size=n), rng.uniform(-3, 3, n), rng.uniform(2, 6, n)


def gaussian_mixture_log_likelihood(rng, small):
    return rng.normal(size=10), rng.normal(size=(10, 10)), 0.3 * rng.normal(size=(10, 55)), rng.normal(size=(4000, 10))


def gaussian_process_inplace_cholesky(rng, small):
    return small[0], rng.normal(size=(300, 2)), rng.normal(size=300)


def household_savings_grid(rng, small):
    return small[0], small[1], np.linspace(0, 2, 1000) ** 2, small[3]


def iir_biquad_cascade(rng, small):
    return small[0], rng.normal(size=20_000), rng.normal(size=20_000)


def kepler_radial_velocity(rng, small):
    return small[0], 0.3, np.sort(rng.uniform(0, 200, 20_000)), rng.normal(size=20_000)


def lattice_boltzmann_porous_channel(rng, small):
    solid = np.zeros((200, 100), dtype=bool)
    solid[:, 0] = solid[:, -1] = solid[50:60, 40:60] = True
    return rng.uniform(0.05, 0.4, solid.shape), 0.8, solid


def lennard_jones_cell_list(rng, small, side=150):
    lattice = 1.1 * np.indices((side, side)).reshape(2, -1).T
    return lattice + 0.06 * rng.normal(size=lattice.shape), 1.2, 0.9, 1.1 * side


def lstm_sequence(rng, small):
    shapes = {"input": (256, 32), "recurrent": (256, 64), "bias": 256, "output": (20, 64)}
    weights = {name: 0.1 * rng.normal(size=shape) for name, shape in shapes.items()}
    return weights, rng.normal(size=(1000, 32)), rng.integers(20, size=1000)


def monte_carlo_asian_option(rng, small):
    return 100.0, 0.03, rng.uniform(0.15, 0.35, 100), 1.5, 98.0, 3000, 1


def prism_gravity_inversion(rng, small):
    boxes = np.repeat(small[0], 25, axis=0) + 0.1 * rng.normal(size=(50, 6))
    stations = (*np.meshgrid(np.linspace(-3, 3, 30), np.linspace(-2, 2, 30)), 0.2)
    return boxes, rng.uniform(1, 3, 50), stations, rng.normal(size=(30, 30))


def soft_dtw_barycentre(rng, small):
    return rng.normal(size=(500, 2)), 0.7, [rng.normal(size=(n, 2)) for n in (498, 500, 502)]


def loaded(name):
    """The function, its arguments and those to differentiate."""
    rng = np.random.default_rng(0)
    if name == DEEP_TREE:
        case = imported(CASES / "binomial_american_put.py")
        return case.american_put, (case.inputs(rng)[0], 50.0, 1.0, 2000), (0, 1)
    case = imported(CASES / f"{name}.py")
    return case.loss, globals()[name](rng, case.inputs(rng)), getattr(case, "ARGNUMS", (0,))


def main(names, clock):
    def seconds(function, args):
        args = copy.deepcopy(args)
        start = clock()
        function(*args)
        return clock() - start

    print(f"{'milliseconds':36}{'primal':>9}{'gradient':>9}{'ratio':>7}{'first call, s':>15}")
    ratios = []
    for name in names or sorted([DEEP_TREE, *(path.stem for path in CASES.glob("*.py"))]):
        loss, args, argnums = loaded(name)
        gradient = s2s.value_and_grad(loss, argnums)
        first = seconds(loss, args), seconds(gradient, args)
        primal, ours = np.min([(seconds(loss, args), seconds(gradient, args)) for _ in range(5)], axis=0) * 1e3
        ratios.append(ours / primal)
        print(f"{name:36}{primal:9.2f}{ours:9.2f}{ratios[-1]:7.2f}{first[0]:9.1f}{first[1]:6.1f}", flush=True)
    print(f"geometric mean {geometric_mean(ratios):.2f}, worst {max(ratios):.2f} (target: each at most {TARGET})")


if __name__ == "__main__":
    main([a for a in sys.argv[1:] if a[0] != "-"], time.process_time if "--cpu-time" in sys.argv else time.perf_counter)
