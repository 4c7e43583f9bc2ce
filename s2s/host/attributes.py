"""Loads and stores of attributes, which may run the user's code or read an array."""

from __future__ import annotations

import functools
import weakref
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from s2s.device_arrays import LIBRARY
from s2s.errors import Error
from s2s.host import arrays
from s2s.host.arithmetic import SCALARS, is_complex
from s2s.host.calls import lookup
from s2s.host.reach import behind
from s2s.numba_internals import JITCLASS_INSTANCE

if TYPE_CHECKING:
    from s2s.host.level import Level

JITCLASS_MEMBERS: list[Any] = []  # the one handler of the fields and properties of a jitclass instance
_IMMUTABLE = 1 << 8  # among the flags of a class
_RAW = frozenset({"data", "ctypes", "__array_interface__", "__array_struct__"})
_RAW_ON_DEVICE = frozenset({"data", "__cuda_array_interface__", "gpu_data", "device_ctypes_pointer"})


def load(level: Level, owner: Any, name: str) -> Any:
    kind: Any = type(owner)
    if kind is np.ndarray or isinstance(owner, SCALARS) or (name in _RAW_ON_DEVICE and LIBRARY[kind]):
        return _of_number(level, owner, name)
    if kind.__flags__ & _IMMUTABLE and _runs_no_python(kind, name):
        return getattr(owner, name)
    if isinstance(owner, JITCLASS_INSTANCE):
        return JITCLASS_MEMBERS[0](level, owner, name)
    if kind in weakref.ProxyTypes and (target := behind(owner)) is not None:
        return load(level, target, name)
    try:
        custom = lookup(kind, "__getattribute__")
        return level.call(custom, owner, name) if type(custom) is FunctionType else load_plainly(level, owner, name)
    except AttributeError:
        fallback = lookup(kind, "__getattr__")
        if fallback is None:
            raise
    return level.call(fallback, owner, name)


@functools.lru_cache(maxsize=1024)
def _runs_no_python(kind: Any, name: str) -> bool:
    """For a class that cannot change, such as `list` or one of an extension."""
    if issubclass(kind, (super, np.ndarray, JITCLASS_INSTANCE, *weakref.ProxyTypes)):
        return False
    descriptor = lookup(kind, name)
    hooks = lookup(kind, "__getattribute__"), lookup(type(descriptor), "__get__")
    native = FunctionType not in map(type, hooks) and lookup(kind, "__getattr__") is None
    return native and not isinstance(descriptor, property) and all(base.__flags__ & _IMMUTABLE for base in kind.__mro__)


def load_plainly(level: Level, owner: Any, name: str) -> Any:
    """What `object.__getattribute__` does."""
    kind = type(owner)
    if kind is super and owner.__self__ is not None:
        order = owner.__self_class__.__mro__
        found = [vars(base)[name] for base in order[order.index(owner.__thisclass__) + 1 :] if name in vars(base)]
        if found and isinstance(found[0], property) and not isinstance(owner.__self__, type):
            return level.call(found[0].fget, owner.__self__)
        return getattr(owner, name)
    descriptor = lookup(kind, name)
    if descriptor is not None and type(descriptor) is not FunctionType:
        getter = lookup(type(descriptor), "__get__")
        if type(getter) is FunctionType:
            if hasattr(descriptor, "__set__") or name not in getattr(owner, "__dict__", ()):
                return level.call(getter, descriptor, owner, kind)
        elif isinstance(descriptor, property) and descriptor.fget is not None:
            return level.call(descriptor.fget, owner)
        elif isinstance(owner, np.ndarray):
            return _of_number(level, owner, name)
    native = lookup(kind, "__getattribute__")
    if type(native) is FunctionType:
        return object.__getattribute__(owner, name)
    return getattr(owner, name) if lookup(kind, "__getattr__") is None else native(owner, name)


def _of_number(level: Level, owner: Any, name: str) -> Any:
    if (name in _RAW or name in _RAW_ON_DEVICE) and level.find(owner) is not None:
        raise level.refuse(
            Error(
                f"`.{name}` gives the raw memory of an active array, and s2s cannot see what is done with it",
                "Give the function that does this a rule with s2s.defvjp, or use s2s.stop_gradient on the array.",
            )
        )
    if id(owner) in level.scalars or (level.below is not None and not isinstance(owner, np.ndarray)):
        if name == "T" or (name == "real" and not is_complex(owner)):
            return owner if hasattr(owner, name) else getattr(owner, name)
        if name in ("real", "imag"):
            return level.call(getattr(np, name), owner)
        if name == "flat":
            return level.call(np.array, owner).flat
    return getattr(owner, name)


def store(level: Level, owner: Any, name: str, value: Any) -> None:
    if type(owner) in weakref.ProxyTypes and (target := behind(owner)) is not None:
        owner = target
    custom = lookup(type(owner), "__setattr__")
    if type(custom) is FunctionType and custom.__code__.co_filename != "<string>":
        level.call(custom, owner, name, value)
    elif isinstance(owner, JITCLASS_INSTANCE):
        JITCLASS_MEMBERS[0](level, owner, name, value)
    elif isinstance(owner, np.ndarray) and name in ("real", "imag", "flat"):
        arrays.setitem(level, getattr(owner, name), slice(None) if name == "flat" else ..., value)
    elif not store_by_descriptor(level, owner, name, value):
        setattr(owner, name, value)


def store_by_descriptor(level: Level, owner: Any, name: str, value: Any) -> bool:
    descriptor = lookup(type(owner), name)
    setter = lookup(type(descriptor), "__set__")
    if type(setter) is FunctionType:
        level.call(setter, descriptor, owner, value)
    elif isinstance(descriptor, property) and descriptor.fset is not None:
        level.call(descriptor.fset, owner, value)
    else:
        return False
    return True


class Target:
    """Stands for an object on the left of an assignment to one of its attributes."""

    __slots__ = ("place",)

    def __init__(self, level: Level, owner: Any) -> None:
        object.__setattr__(self, "place", (level, owner))

    def __setattr__(self, name: str, value: Any) -> None:
        store(*object.__getattribute__(self, "place"), name, value)  # type: ignore[call-arg]
