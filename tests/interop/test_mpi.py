"""MPI, on real ranks. The programs and the checks are in mpi_programs.py and mpi_checks.py."""

import importlib.util

import pytest

from tests.interop.launch import mpiexec, on_ranks

pytestmark = pytest.mark.skipif(
    not (importlib.util.find_spec("mpi4py") and mpiexec()), reason="needs the mpi4py and mpich packages"
)


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "checks"), [(1, 19), (3, 29)])
def test_derivatives_and_refusals(ranks, checks):
    assert on_ranks(ranks, "-m", "tests.interop.mpi_checks", S2S_DISABLE_JIT="1").count(" passes\n") == checks
