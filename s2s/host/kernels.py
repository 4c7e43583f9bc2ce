"""What is remembered of jitted functions between derivative calls."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable
from types import ModuleType
from typing import Any

import numpy as np

from s2s import numba_internals
from s2s.compiler import arguments
from s2s.compiler.gradients import is_real_scalar
from s2s.compiler.pushes import lowered
from s2s.ir.nodes import Var
from s2s.ir.types import is_array
from s2s.rules.custom import RULES

_MOST_KEPT = 128
_FIRST: OrderedDict[Hashable, Any] = OrderedDict()
_LOCK = threading.Lock()


def first_built(function: Any) -> Any:
    """For a function that is built anew on every call, the first that had the same source and constants."""
    key = _recipe(function) if "<locals>" in function.py_func.__qualname__ else None
    if key is None:
        return function
    with _LOCK:
        first = _FIRST.get(key)
        if first is None or (first is not function and _recipe(first) != key):
            first = _FIRST[key] = function
        _FIRST.move_to_end(key)
        if len(_FIRST) > _MOST_KEPT:
            _FIRST.popitem(last=False)
    return first


def _recipe(value: Any, depth: int = 0) -> Hashable | None:
    """All that Numba would compile a function from. None if that is not plain, or if it has frozen its globals."""
    if value is None or isinstance(value, (int, float, complex, str, np.number, np.dtype)):
        return id(type(value)), repr(value)
    if isinstance(value, (type, ModuleType)):
        return value
    if isinstance(value, tuple):
        parts = [_recipe(part, depth) for part in value]
        return None if None in parts else (type(value), *parts)
    if not numba_internals.is_jitted(value) or depth > 8 or id(value) in RULES:
        return None
    source = value.py_func
    if depth and (value.signatures or "<locals>" not in source.__qualname__):
        return value
    try:
        cells = tuple(cell.cell_contents for cell in source.__closure__ or ())
    except ValueError:
        return None
    held = _recipe((cells, source.__defaults__, tuple((source.__kwdefaults__ or {}).items())), depth + 1)
    if held is None or value.signatures:
        return None
    options = numba_internals.jit_options(value), numba_internals.declared_locals(value)
    return id(source.__code__), id(source.__globals__), held, repr(options)


def only_measures(function: Any, args: tuple[Any, ...]) -> bool:
    """Whether a call gives one real number, and leaves its arguments as they are."""
    source = lowered(function, args)
    result, params = source.primal.result, source.primal.function.params
    plain = not any(is_array(p.type) and p.type.dtype.name.startswith("Record") for p in params)
    return isinstance(result, Var) and is_real_scalar(result) and plain and not source.written


def written_by(function: Any, args: tuple[Any, ...]) -> list[bool]:
    """For each leaf of the arguments, whether a call may overwrite it."""
    args = arguments.bound(function, args, {}) if arguments.is_variadic(function) else args
    source = lowered(function, args)
    places = {place for k, place in enumerate(source.places) if k in source.written}
    return [k in places for k in range(len(arguments.leaves(args)))]
