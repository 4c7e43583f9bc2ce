"""Keeps the machine code of generated functions between processes.

The key is the generated text itself, with all else that the machine code rests on. So a changed callee or constant
needs no tracking: it gives another text. What the text does not determine is not cached.
"""

from __future__ import annotations

import functools
import hashlib
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import types

from s2s import numba_internals, runtime
from s2s.backends import cache_folder
from s2s.emit.module import Module

_SETTINGS = (
    "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "DEBUG_NRT", "DISABLE_INTEL_SVML", "ENABLE_AVX", "LOOP_VECTORIZE", "OPT",
    "SLP_VECTORIZE", "USING_SVML",
)  # fmt: skip
_NAMED_IN_FULL = (types.Number, types.Boolean, types.NoneType, types.UnicodeType, type(runtime.TAPE))


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def attach(module: Module, namespace: Mapping[str, Any]) -> None:
    """Make the entries of a loaded module look in the cache before they compile."""
    foreign = [] if module.self_contained else [_describe_global(value) for value in module.globals.values()]
    if None not in foreign:
        for entry in module.entries:
            numba_internals.cache_in(namespace[entry], _Store(digest(module.text, entry, foreign), namespace))


class _Store:
    def __init__(self, key: str, namespace: Mapping[str, Any]) -> None:
        self._text_key, self._namespace = key, namespace

    def key(self, kinds: tuple[Any, ...], processor: Any) -> str | None:
        described = [_describe_type(kind) for kind in kinds]
        settings = [getattr(numba.config, name, None) for name in _SETTINGS]
        return None if None in described else digest(self._text_key, described, settings, processor, _software())

    def read(self, key: str) -> bytes | None:
        return cache_folder.read(key)

    def write(self, key: str, content: bytes) -> None:
        """Unless an `@overload` of the user's gives the meaning of a name such as `np.foo`."""
        homes = numba_internals.overload_modules(self._namespace.values())
        if all(home.partition(".")[0] in ("numba", "s2s") for home in homes):
            cache_folder.write(key, content)


@functools.cache
def _software() -> str:
    paths = [path for package in (runtime, numba_internals) for path in sorted(Path(*package.__path__).rglob("*.py"))]
    sources = [path.read_bytes() for path in (*paths, Path(__file__).with_name("loader.py"))]
    return digest(sources, sys.version, numba.__version__, llvmlite.__version__, np.__version__)


def _describe_global(value: Any) -> Any:
    """What the text leaves unsaid about one of its globals. None if that cannot be written down."""
    if isinstance(value, types.Type):
        return _describe_type(value)
    if isinstance(value, type):
        return _describe_class(value)
    if isinstance(value, ModuleType):
        return (
            value.__name__ if value.__name__.partition(".")[0] in ("numpy", "numba", *sys.stdlib_module_names) else None
        )
    ours = any(value is getattr(runtime, name) for name in runtime.__all__) or value is numba.njit
    return "" if ours or isinstance(value, (int, float, complex, np.number)) else None


def _describe_class(cls: type) -> Any:
    """Pickle stores these by name, so another process gets its own class. It would copy one from `__main__`."""
    importable = cls.__module__ != "__main__" and getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
    plain = issubclass(cls, BaseException) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
    if not (importable and plain):
        return None
    return cls.__module__, cls.__name__, getattr(cls, "_fields", ()), repr(getattr(cls, "_field_defaults", ()))


def _describe_type(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        parts = [*map(_describe_type, kind)]
        parts += [_describe_class(kind.instance_class)] if isinstance(kind, types.BaseNamedTuple) else []
    elif type(kind) is types.Array:
        parts = [_describe_type(kind.dtype)]
    elif isinstance(kind, types.Optional):
        parts = [_describe_type(kind.type)]
    else:
        parts = [] if isinstance(kind, _NAMED_IN_FULL) else [None]
    return None if None in parts else (kind.name, *parts)
