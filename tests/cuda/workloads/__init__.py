"""Five workloads. Each has `loss` with `prange`, `portable` with kernels, and `by_hand`, its adjoint in kernels."""

from tests.cuda.workloads import gaussians, harmonics, mesh, radon, waves

WORKLOADS = {module.__name__.rpartition(".")[2]: module for module in (gaussians, harmonics, mesh, radon, waves)}
