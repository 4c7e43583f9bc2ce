"""Which operations go on the trace, and the form in which they are kept."""

from __future__ import annotations

import enum
import re
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from s2s import cuda_adapter, device_arrays, numba_internals
from s2s.analysis.visible import Visible, visible
from s2s.compiler import arguments
from s2s.compiler.kernel_routines import KernelRoutine
from s2s.compiler.pipeline import Mode, compiling, lower
from s2s.host.table import ENTRIES, Args, Kwargs, Slot, natively
from s2s.host.trace.storage import Place
from s2s.ir.walk import walk
from s2s.rules.custom import RULES

GENERATORS = (np.random.Generator, np.random.RandomState)
_ATOMS = (
    int, float, complex, str, bytes, type(None), type(...), slice, range, np.number, np.bool_, np.dtype, type,
    enum.Enum, np.ufunc, cuda_adapter.Configuration,
)  # fmt: skip
_BLANK = {np.empty, np.empty_like}
_LIKE = {np.empty_like, np.zeros_like, np.ones_like, np.full_like}
_MAKERS = {*_BLANK, *_LIKE, np.zeros, np.ones, np.full, np.arange, np.linspace, np.eye}
_READERS = {np.roll, np.where, np.dot, np.copy, np.array, np.concatenate, np.stack, np.diff, np.sum, np.clip}
_WRITERS = {np.copyto, np.ndarray.fill}
_IMPURE = re.compile("load|from|genfrom|resize|rand|rvs")
_VISIBLE: weakref.WeakKeyDictionary[Any, dict[Any, Visible | None]] = weakref.WeakKeyDictionary()


class Kind(NamedTuple):
    """What an operation may do. One on inactive data is kept only if it is `pure`: it does no more than compute."""

    pure: bool = True
    writes: bool = False
    unread: tuple[int, ...] = ()  # arguments of which only the layout matters, or that are only stored into
    covers: bool = False  # it stores into all of the first argument
    blank: bool = False  # its result is uninitialised
    draws: bool = False  # from Numba's streams


READING, WRITING = Kind(), Kind(writes=True)


@dataclass(eq=False)
class Buffer:
    """An allocation, from the operation that makes it or first uses it."""

    place: Place
    host: bool
    origin: Any = None  # its bytes at the start, if no operation makes it
    known: Any = None  # its bytes now, for an inactive one, which code outside the trace could change
    changed: bool = False
    blind: bool = False  # it has only been stored into, so no replay needs its bytes
    reads: int = 0  # how many operations have had it
    used: int = 0  # the last operation that has it


class View(NamedTuple):
    buffer: Buffer | None  # None if only the layout matters
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype
    writeable: bool
    active: bool
    steady: bool  # it has long been as it was at the start
    kind: type  # the class of the array


class Stream(NamedTuple):
    generator: Any
    state: Any


class Matrix(NamedTuple):
    kind: Any
    fields: dict[str, Any]


@dataclass(slots=True)
class Operation:
    function: Any  # takes the level, then `args`. None where there are `steps`.
    args: Any
    blank: bool = False
    slots: tuple[Slot, ...] = ()  # the active scalars that it reads
    written: tuple[Buffer, ...] = ()
    results: tuple[Buffer | Slot | None, ...] = ()  # for each leaf of its result
    pattern: Any = None  # the same for calls that differ only in their numbers, if they can take the short way
    draws: Any = None  # the state of Numba's streams, if it does not follow from the operation before
    steps: list[Any] | None = None  # steps on scalars alone, which stay as they are


class Untraceable(Exception):
    """An argument is more than data."""


def is_array(value: Any) -> bool:
    return type(value) is np.ndarray or device_arrays.is_device(value)


def is_atom(value: Any) -> bool:
    name = type(value).__name__
    return (
        isinstance(value, _ATOMS) or numba_internals.is_jitted(value) or name.endswith(("Stream", "stream", "SuperLU"))
    )


def is_matrix(value: Any) -> bool:
    return str(type(value).__module__).startswith("scipy.sparse.") and hasattr(value, "nnz") and hasattr(value, "data")


def parts(value: Any) -> Iterator[Any]:
    """The leaves of a result."""
    if isinstance(value, (tuple, list)):
        for item in value:
            yield from parts(item)
    else:
        yield value


def unbound(function: Any, args: Args) -> tuple[Any, Args]:
    """A method of an array or of a random generator, as a function."""
    owner = getattr(function, "__self__", None)
    if type(owner) is np.ndarray or isinstance(owner, GENERATORS):
        return getattr(type(owner), function.__name__, function), (owner, *args)
    return function, args


def kind_of(function: Any, args: Args, kwargs: Kwargs) -> Kind | None:
    """None for a call that is not traced itself. What it calls may be."""
    if id(function) in RULES:
        return None
    if numba_internals.is_jitted(function):
        seen = _visible(function, args, kwargs)
        return None if seen is None else Kind(writes=True, draws=seen.draws)
    if isinstance(function, KernelRoutine):
        return Kind(writes=True, unread=tuple(k + 1 for k in function.written - function.read))
    if function is device_arrays.move:
        adds = len(args) > 2 and args[2]
        return WRITING if adds else Kind(writes=True, unread=(0,), covers=True)
    if (
        args
        and isinstance(args[0], GENERATORS)
        and getattr(type(args[0]), getattr(function, "__name__", ""), 0) is function
    ):
        return WRITING
    entry, in_numpy = ENTRIES.get(id(function)), isinstance(function, np.ufunc)
    if any(function is maker for maker in _MAKERS):
        return Kind(unread=(0,) * (function in _LIKE), blank=function in _BLANK)
    if not in_numpy and (entry is None or entry.handler is natively):
        return None
    if in_numpy or function in _READERS or function in _WRITERS or function in (np.ndarray.copy, np.ndarray.astype):
        outputs = "out" in kwargs or len(args) > getattr(function, "nin", 2) or function in _WRITERS
        return Kind(writes=outputs)
    home = getattr(function, "__module__", None) or getattr(function, "__objclass__", object).__module__
    return Kind(
        str(home).startswith(("numpy", "scipy")) and not _IMPURE.match(getattr(function, "__name__", "")), writes=True
    )


def stores_whole(key: Any) -> bool:
    whole = slice(None)
    return all(
        part is ... or (type(part) is slice and part == whole) for part in (key if type(key) is tuple else (key,))
    )


def _visible(function: Any, args: Args, kwargs: Kwargs) -> Visible | None:
    """None if a second call could show, or could give other numbers."""
    try:
        args = arguments.bound(function, args, kwargs) if kwargs or arguments.is_variadic(function) else args
        table, key = _VISIBLE.setdefault(function, {}), numba_internals.fingerprint(args)
        if key not in table:
            table[key] = None
            given = args if arguments.is_variadic(function) else arguments.bound(function, args, {})
            with compiling():
                primal = lower(function, arguments.types_of(function, given), Mode())
            seen = visible(primal.program, primal.root)
            parallel = any(getattr(s, "parallel", False) for f in primal.program.values() for s in walk(f.body))
            table[key] = None if seen.unknown or (seen.draws and parallel) else seen
        return table[key]
    except Exception:  # the call itself will say what is wrong
        return None
