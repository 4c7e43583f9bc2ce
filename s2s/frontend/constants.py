"""Globals and closure cells, as Numba sees them: frozen when a function is first compiled."""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from s2s import numba_internals

MISSING: Any = object()
_LIBRARIES = ("numpy", "numba", "math", "cmath", "operator")
_OUR_NAMES = ("s2s", "s2s.runtime.portable")


@dataclass
class Assumptions:
    """The constants that a program was built from. A derivative is made again once one of them has changed."""

    readers: dict[tuple[int, str], tuple[Callable[[str], Any], str, Any]] = field(default_factory=dict)
    contents: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    unverified: dict[str, Any] = field(default_factory=dict)  # names whose frozen value Numba does not reveal
    embedded: dict[tuple[Any, tuple[Any, ...]], str] = field(default_factory=dict)  # (dispatcher, types): a constant
    compiled: bool = False  # whether Numba has compiled any function that was met so far

    def hold(self) -> bool:
        for read, name, value in self.readers.values():
            if read(name) is not value:
                return False
        for array, copy in self.contents.values():
            if array.tobytes() != copy.tobytes():
                return False
        return True


class Namespace:
    """Resolves the free names of one function."""

    def __init__(self, function: Any, assumptions: Assumptions, dispatcher: Any, kinds: tuple[Any, ...]) -> None:
        self.function, self.assumptions = function, assumptions
        self.cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        self.watched = not is_ours(function)
        versions = numba_internals.compiled_for(dispatcher, kinds) if dispatcher else []
        self.dispatcher, self.versions, self.compiled = dispatcher, versions, bool(versions)
        self.frozen = numba_internals.frozen_values(dispatcher, versions)
        every = numba_internals.versions_of(dispatcher).values() if dispatcher else ()
        self.elsewhere = numba_internals.frozen_values(dispatcher, every)
        self.named: set[Any] = set()  # the jitted functions that the code names, which are those that Numba may inline
        self.passed: list[Any] = []  # the constants of those that it is given instead, which Numba calls
        assumptions.compiled |= bool(every)

    def lookup(self, name: str) -> Any:
        read = self._cell if name in self.cells else self.function.__globals__.get
        value = read(name)
        if value is None and name not in self.cells and name not in self.function.__globals__:
            return self.frozen.get(name, getattr(builtins, name, MISSING))
        if name in self.frozen:
            return self._keep(name, self.frozen[name], known=True)
        return self._watch(self.function.__globals__ if name not in self.cells else self.cells[name], read, name)

    def attribute(self, owner: Any, name: str) -> Any:
        """An attribute of a module or a class."""
        value = getattr(owner, name, MISSING)
        home = owner.__module__ if isinstance(owner, type) else getattr(owner, "__name__", "")
        library = home.partition(".")[0] in _LIBRARIES or home in _OUR_NAMES or inspect.ismethod(value)
        return value if library else self._watch(owner, lambda key: getattr(owner, key, MISSING), name)

    def _cell(self, name: str) -> Any:
        try:
            return self.cells[name].cell_contents
        except ValueError:
            return MISSING

    def _watch(self, owner: Any, read: Callable[[str], Any], name: str) -> Any:
        value = read(name)
        if self.elsewhere.get(name, value) is not value:  # a version for other types has another value
            self.assumptions.unverified[name] = self.function
        if self.watched and not self.compiled and not isinstance(value, type(np)):
            self.assumptions.readers[id(owner), name] = (read, name, value)
        return self._keep(name, value, known=False)

    def _keep(self, name: str, value: Any, known: bool) -> Any:
        if numba_internals.is_jitted(value):
            self.named.add(value)
        is_data = isinstance(value, (np.ndarray, np.generic, int, float, complex, tuple))
        if self.watched and is_data and self.dispatcher is None and self.assumptions.compiled:
            self.assumptions.unverified[name] = self.function  # an overload, say, is frozen within its callers
        if self.watched and self.compiled and is_data and (not known or _holds_array(value)):
            self.assumptions.unverified[name] = self.function
            if not self._rebound():
                self.assumptions.embedded.setdefault((self.dispatcher, self.versions[0].signature.args), name)
        return self._snapshot(value)

    def _rebound(self) -> bool:
        """Whether a name that Numba froze now stands for another object."""
        now = {**self.function.__globals__, **{name: self._cell(name) for name in self.cells}}
        return any(now.get(name, value) is not value for name, value in self.frozen.items())

    def _snapshot(self, value: Any) -> Any:
        """Numba copies a small contiguous array into the machine code, and reads any other in place."""
        if isinstance(value, tuple) and _holds_array(value):
            items = list(map(self._snapshot, value))
            return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
        if not isinstance(value, np.ndarray) or not numba_internals.is_copied_when_frozen(value):
            return value
        copy = value.copy(order="A")
        if self.compiled or not self.watched:
            return copy
        return self.assumptions.contents.setdefault(id(value), (value, copy))[1]


def _holds_array(value: Any) -> bool:
    return any(map(_holds_array, value)) if isinstance(value, tuple) else isinstance(value, np.ndarray)


def is_ours(function: Any) -> bool:
    """Whether a function is one of the array functions of s2s, or a helper of theirs."""
    return str(getattr(function, "__module__", "")).startswith("s2s.rules.")
