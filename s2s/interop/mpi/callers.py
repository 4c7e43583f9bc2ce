"""Tells whether code may communicate. Such code is recorded though it holds nothing active, as it may receive some."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable
from types import FunctionType
from typing import Any

from mpi4py import MPI

from s2s.host import reach
from s2s.host.origin import package_of
from s2s.host.table import Args, Kwargs

COMMUNICATING: set[str] = set()  # the names of the methods that involve another rank
_HANDLES = (MPI.Comm, MPI.Request, MPI.Message)


def _within(holders: Iterable[Any]) -> tuple[list[Any], set[str]]:
    """The handles that these objects can reach, and the names in the user's code on the way."""
    handles, names = [], set[str]()
    for value in reach.objects(holders):
        if isinstance(value, _HANDLES):
            handles.append(value)
        elif isinstance(value, FunctionType) and package_of(value.__code__.co_filename) is None:
            names |= reach.names_in(value.__code__)
    if not any(isinstance(handle, MPI.Comm) for handle in handles):
        handles += [getattr(MPI, name) for name in ("COMM_WORLD", "COMM_SELF") if name in names]
    return handles, names


def about_to_use(holders: Iterable[Any]) -> list[MPI.Comm]:
    """The communicators that a function can reach, if it also names a method that communicates."""
    handles, names = _within(holders)
    return [comm for comm in handles if isinstance(comm, MPI.Intracomm) and comm] if names & COMMUNICATING else []


def may_communicate(function: FunctionType, args: Args, kwargs: Kwargs) -> bool:
    """The user's code is searched through. A library is called too often for that, so it only gets a glance."""
    if package_of(function.__code__.co_filename) is None:
        return bool(_within([function, args, kwargs])[0])
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    given = [*args, *kwargs.values(), *(part for arg in args[:1] for part in getattr(arg, "__dict__", {}).values())]
    return package != "mpi4py" and (_imports_mpi(package) or any(isinstance(value, _HANDLES) for value in given))


@functools.cache
def _imports_mpi(package: str) -> bool:
    modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] == package]
    return any(value is MPI for module in modules for value in list(getattr(module, "__dict__", {}).values()))
