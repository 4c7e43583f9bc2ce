"""s2s among other libraries. None of them is imported until it is used."""

from s2s.host.table import load_with

load_with("mpi4py.MPI", "s2s.interop.mpi.rules")
