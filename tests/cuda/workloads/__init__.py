"""Five of the workloads as portable kernels."""

import importlib
from collections.abc import Callable
from typing import NamedTuple


class Workload(NamedTuple):
    inputs: Callable
    loss: Callable  # with `prange`
    portable: Callable
    by_hand: Callable  # the value and the gradient, from kernels


def _workload(name):
    program = importlib.import_module(f"tests.benchmarks.workloads.programs.{name}")
    kernels = importlib.import_module(f"{__name__}.{name}")
    return Workload(program.inputs, program.loss, kernels.portable, kernels.by_hand)


WORKLOADS = {name: _workload(name) for name in ("gaussians", "harmonics", "mesh", "radon", "waves")}
