"""Finds whether code that the recorder will not see could get at active data."""

from __future__ import annotations

import functools
import gc
import math
import sys
import weakref
from collections.abc import Iterable, Iterator
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, GeneratorType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from s2s.device_arrays import LIBRARY
from s2s.host import typed
from s2s.host.memory import overlap
from s2s.host.origin import is_users_module, package_of
from s2s.host.table import Args, Kwargs

if TYPE_CHECKING:
    from s2s.host.level import Level

_INERT = frozenset(
    {int, bool, str, bytes, type(None), type(...), range, np.int64, np.int32, np.intp, np.bool_, np.ufunc, CodeType}
)
_WRAPPED = ("py_func", "__wrapped__", "fn", "function", "_function")
_HOLD_DATA = ("numba.cuda.simulator.cudadrv", "s2s.host.rules.")
_DYNAMIC = frozenset({"globals", "modules", "eval", "exec", "import_module", "__import__", "getattr", "vars"})
_HOLDERS = frozenset({tuple, list, dict, CellType})
_MAY_HIDE = frozenset({FunctionType, ModuleType, type})
_SCALARS = frozenset({float, complex, np.float64, np.float32, np.complex128, np.complex64})


def touches(level: Level, args: Args, kwargs: Kwargs | None = None, patience: float = math.inf) -> bool:
    """Whether any of these arguments is active, or holds something active, or more than `patience` objects."""
    others = []
    for value in (*args, *kwargs.values()) if kwargs else args:
        kind = type(value)
        if kind is np.ndarray and value.dtype.kind != "O":
            if level.memory.shadow(value) is not None:
                return True
        elif kind in _SCALARS:
            if id(value) in level.scalars:
                return True
        elif kind not in _INERT:
            others.append(value)
    if not others or not (level.scalars or level.memory.regions or level.memory.unplaced or level.devices.regions):
        return False
    return any(value is None or level.find(value) is not None for value in reachable(others, patience))


def surely_apart(array: np.ndarray, roots: Iterable[Any], patience: float) -> bool:
    """Whether nothing that these objects hold or name shares memory with an array."""
    found = reachable(roots, patience, wary=True)
    return not any(value is None or (isinstance(value, np.ndarray) and overlap(value, array)) for value in found)


def reachable(roots: Iterable[Any], patience: float = math.inf, wary: bool = False) -> Iterator[Any]:
    """The arrays and float scalars that these objects hold, or that the user's code among them names.

    It ends with None if it gives up, as it does if it is `wary` and meets code whose globals it does not follow.
    """
    stack, seen = list(roots), {}
    while stack:
        value = stack.pop()
        patience -= 1
        kind = type(value)
        if patience < 0 or (wary and kind in _MAY_HIDE and _hides_globals(value)):
            yield None
            return
        if kind in _INERT:
            continue
        if kind in _SCALARS or issubclass(kind, np.inexact) or LIBRARY[kind]:
            yield value
        elif id(value) not in seen:
            seen[id(value)] = value
            if issubclass(kind, np.ndarray):
                yield value
            stack += _parts(value, kind)


def _hides_globals(value: Any) -> bool:
    if type(value) is FunctionType:
        package = package_of(value.__code__.co_filename)
        return bool(package) or (package is None and not _DYNAMIC.isdisjoint(names_in(value.__code__)))
    module = value if type(value) is ModuleType else sys.modules.get(value.__module__) if type(value) is type else None
    return module is not None and bool(package_of(vars(module).get("__file__") or ""))


def objects(roots: Iterable[Any]) -> Iterator[Any]:
    """Everything that `reachable` passes on its way."""
    stack, seen = list(roots), {}
    while stack:
        value = stack.pop()
        if type(value) not in _INERT and id(value) not in seen:
            seen[id(value)] = value
            yield value
            stack += _parts(value, type(value))


def _parts(value: Any, kind: type) -> Iterable[Any]:
    if kind in _HOLDERS:
        return gc.get_referents(value)
    if issubclass(kind, np.ndarray):
        return [*(value.flat if value.dtype.kind == "O" else ()), *getattr(value, "__dict__", {}).values()]
    if kind is FunctionType:
        return captured(value)
    if kind is GeneratorType:
        frame = value.gi_frame
        return [*frame.f_locals.values(), *_named(frame.f_code, frame.f_globals)] if frame else ()
    if issubclass(kind, weakref.ref):
        return (weakref.ref.__call__(value),)
    if kind in weakref.ProxyTypes:
        return (behind(value),)
    if kind is BuiltinFunctionType:
        return (value.__self__,)
    if issubclass(kind, type):
        own = is_users_module(sys.modules.get(value.__dict__.get("__module__", "")))
        return [*vars(value).values(), *value.__bases__] if own else ()
    if kind is np.flatiter or issubclass(kind, np.void):
        return (value.base,)
    if kind is np.nditer:
        return value.operands
    if kind is np.broadcast:
        return value.iters
    if kind is ModuleType and is_users_module(value):
        return [part for name, part in vars(value).items() if not name.startswith("__")]
    if issubclass(kind, (ModuleType, np.dtype, np.generic)) or kind.__name__ == "frame":
        return ()
    if typed.is_typed(value):
        return typed.parts(value)
    module = str(kind.__module__)
    if module in ("s2s.host.syntax", "s2s.host.implicit"):  # a stand-in, whose hooks lead to all that is active
        return [value.container] if hasattr(value, "container") else ()
    if module.startswith(("numba.", "s2s.")) and not module.startswith(_HOLD_DATA):
        held = getattr(value, "__dict__", {})  # the function, and not the compiler that hangs from it
        return [held[name] for name in _WRAPPED if name in held]
    return gc.get_referents(value)


def behind(proxy: Any) -> Any:
    """The object that a weak proxy stands for, or None if it is gone."""
    try:
        return proxy.__init__.__self__
    except (ReferenceError, AttributeError):
        return None


def captured(function: FunctionType) -> list[Any]:
    """What a function holds besides its arguments."""
    parts = [function.__defaults__, function.__kwdefaults__, *(function.__closure__ or ())]
    return parts + _named(function.__code__, function.__globals__)


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> frozenset[str]:
    inner = [names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return frozenset(code.co_names).union(*inner)


def _named(code: CodeType, namespace: dict[str, Any]) -> list[Any]:
    if package_of(code.co_filename) is not None:
        return []
    names = names_in(code)
    imported = [vars(sys.modules[name]) for name in names if name in sys.modules and is_users_module(sys.modules[name])]
    values, pending = [], [namespace, *imported]
    spaces = {id(space): space for space in pending}
    while pending:
        space = pending.pop()
        for value in [space[name] for name in names if name in space]:
            if type(value) is not ModuleType:
                values.append(value)
            elif id(vars(value)) not in spaces and is_users_module(value):
                pending.append(spaces.setdefault(id(vars(value)), vars(value)))
    return values
