"""A jitted function or a kernel that the user's code builds anew on every call is compiled only once."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from s2s import cuda_adapter, numba_internals
from s2s.rules.custom import RULES

_MOST_KEPT = 128
_FIRST: OrderedDict[Hashable, Any] = OrderedDict()
_LOCK = threading.Lock()


def first_built(function: Any) -> Any:
    """The first function that had the same source and constants as this one."""
    key = _recipe(function) if "<locals>" in getattr(function, "py_func", function).__qualname__ else None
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


def _recipe(value: Any, depth: int = 0, in_kernel: bool = False) -> Hashable | None:
    """All that a function would be compiled from. None if that is not plain, or if Numba has frozen its globals."""
    if value is None or isinstance(value, (int, float, complex, str, np.number, np.dtype)):
        return id(type(value)), repr(value)
    if isinstance(value, (type, ModuleType)):
        return value
    if isinstance(value, tuple):
        parts = [_recipe(part, depth, in_kernel) for part in value]
        return None if None in parts else (type(value), *parts)
    jitted, on_device = numba_internals.is_jitted(value), cuda_adapter.is_kernel(value)
    in_kernel = in_kernel or not (depth or jitted)
    if not (jitted or on_device or in_kernel and type(value) is FunctionType) or depth > 8 or id(value) in RULES:
        return id(value) if in_kernel and depth else None  # a kernel's constant array, for one
    source = getattr(value, "py_func", value)
    if (value.signatures if jitted else cuda_adapter.versions(value)) or "<locals>" not in source.__qualname__:
        return value if depth else None
    try:
        cells = tuple(cell.cell_contents for cell in source.__closure__ or ())
    except ValueError:
        return None
    held = _recipe((cells, source.__defaults__, tuple((source.__kwdefaults__ or {}).items())), depth + 1, in_kernel)
    if jitted:
        options: Any = numba_internals.jit_options(value), numba_internals.declared_locals(value)
    else:
        options = on_device, cuda_adapter.options_of(value), cuda_adapter.signatures(value)
    return held and (id(source.__code__), id(source.__globals__), held, repr(options))
