"""Sees every call that takes a device array, since the rules for NumPy would take one for a constant."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import BuiltinMethodType, MethodWrapperType
from typing import Any

from s2s import device_arrays
from s2s.device_arrays import LIBRARY
from s2s.host.calls import DEVICE
from s2s.host.level import Level
from s2s.host.reach import touches
from s2s.host.table import ENTRIES, Args, Kwargs, natively

CUPY: list[Callable[[Level, Any, Args, Kwargs], tuple[Any] | None]] = []  # its handler, once CuPy is imported
_ON_THE_HOST = ("numpy", "scipy", "math", "cmath")


def device_operands(values: Any) -> Iterator[Any]:
    for value in values:
        if LIBRARY[type(value)]:
            yield value
        elif type(value) in (list, tuple) and value and not isinstance(value[0], (int, float, str)):
            yield from device_operands(value)


def brought_home(level: Level, value: Any) -> Any:
    """A copy on the host of a device array, or of each in a list or a tuple."""
    if LIBRARY[type(value)]:
        return level.call(device_arrays.on_host, value, device_arrays.stream_of(value))
    return type(value)(brought_home(level, item) for item in value) if type(value) in (list, tuple) else value


def package(function: Any) -> str:
    owner = getattr(function, "__objclass__", None) or (function if hasattr(function, "__module__") else type(function))
    return str(owner.__module__).partition(".")[0]


def _call(level: Level, function: Any, args: Args, kwargs: Kwargs) -> tuple[Any] | None:
    if CUPY and (handled := CUPY[0](level, function, args, kwargs)) is not None:
        return handled
    if not args and not kwargs or getattr(ENTRIES.get(id(function)), "handler", None) is natively:
        return None
    if function is not float and function is not complex:
        bound = type(function) in (BuiltinMethodType, MethodWrapperType) and function.__self__
        if package(function) not in _ON_THE_HOST and (bound is False or package(type(bound)) != "numpy"):
            return None
    if not touches(level, tuple(device_operands((*args, *kwargs.values())))):
        return None
    return (level.call(function, *brought_home(level, args), **{k: brought_home(level, v) for k, v in kwargs.items()}),)


DEVICE.append(_call)
