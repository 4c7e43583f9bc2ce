"""The table of functions that the recorder knows, and the ways to enter one in it."""

from __future__ import annotations

import importlib
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])
Args = tuple[Any, ...]
Kwargs = dict[str, Any]


class Slot:
    """An active scalar, kept alive so that its identity stays its own, with its adjoint or tangent."""

    __slots__ = ("shadow", "value")

    def __init__(self, value: Any, shadow: Any) -> None:
        self.value, self.shadow = value, shadow


Shadow = Slot | np.ndarray


class Link(NamedTuple):
    """How a result depends on one active operand: a linear map `push(d, *saved)`, and its transpose `pull`."""

    shadow: Shadow
    push: Callable[..., Any]
    pull: Callable[..., Any]
    saved: tuple[Any, ...] = ()


Links = Sequence[tuple[Shadow, Callable[..., Any], Callable[..., Any], tuple[Any, ...]]]
"""Where operations are many, each is a plain tuple, which is several times quicker to make and to collect."""


class Entry(NamedTuple):
    """`handler(level, function, args, kwargs)` stands for a call: every call, or only one that touches active data."""

    function: Any
    handler: Callable[[Any, Any, Args, Kwargs], Any]
    always: bool


ENTRIES: dict[int, Entry] = {}

# The rules for a library load once the user has imported it, so that s2s never imports it for them.
_pending = {
    "builtins": "python iteration elementwise ufuncs conversions reductions selections updates products linalg".split(),
    "numpy": ["files"],
    "multiprocessing.pool": ["pools"],
    "numba": ["typed"],
    "numba.cuda": ["device_calls", "cuda"],
    "cupy": ["device_calls", "cupy"],
    "mpi4py.MPI": ["s2s.interop.mpi.rules"],
    "numpy.random": ["random"],
    "numpy.fft": ["fft"],
    "scipy.special": ["special", "special_families"],
    "scipy.fft": ["fft", "scipy_fft"],
    "scipy.linalg": ["solvers", "matrix_equations"],
    "scipy.sparse": ["sparse", "sparse_lists"],
    "scipy.interpolate": ["splines"],
    "scipy.ndimage": ["filters"],
    "scipy.signal": ["signals"],
    "scipy.spatial": ["distances"],
    "statistics": ["statistics"],
    "pandas": ["frames"],
    "scipy.sparse.linalg": ["sparse_solvers"],
}
_loading = threading.RLock()


def load_rules() -> bool:
    """Load the rules of the libraries that have been imported, and tell whether there were any."""
    if sys.modules.keys().isdisjoint(_pending):
        return False
    with _loading:
        for library in [library for library in _pending if library in sys.modules]:
            for name in _pending.get(library, ()):
                importlib.import_module(name if "." in name else f"s2s.host.rules.{name}")
            _pending.pop(library, None)
    return True


def handles(*functions: Any, always: bool = False) -> Callable[[F], F]:
    def enter(handler: F) -> F:
        for function in functions:
            for alias in (function, getattr(function, "_implementation", function)):  # NumPy calls some directly
                ENTRIES[id(alias)] = Entry(alias, handler, always)
        return handler

    return enter


def named(owner: Any, names: str) -> list[Any]:
    """The attributes of these names that this version of a library has."""
    return [getattr(owner, name) for name in names.split() if hasattr(owner, name)]


def natively(level: Any, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return function(*args, **kwargs)


def transparent(*functions: Any) -> None:
    """These need no rule: they pass objects along, give views, or give results that have no derivative."""
    handles(*functions, always=True)(natively)


def starts_level(function: F) -> F:
    """Marks a function of s2s that may be called from code that is being differentiated."""
    handles(function, always=True)(lambda level, function, args, kwargs: level.enter(function, args, kwargs))
    return function
