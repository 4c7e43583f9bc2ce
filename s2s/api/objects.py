"""Any Python object as a graph of parts: what `make_zero` copies, and what `Duplicated` pairs with its shadow."""

from __future__ import annotations

import copy
import functools
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from s2s.device_arrays import is_device
from s2s.host import trees, typed

_LEAVES = (float, int, complex, str, np.generic, type, ModuleType)


def parts_of(node: Any) -> dict[Any, Any] | None:
    """What an object holds. Modules, classes, globals, and the objects of Numba and the standard library are leaves."""
    if isinstance(node, _LEAVES) or typed.is_typed(node) or is_device(node):
        return None
    if isinstance(node, np.ndarray):
        return dict(np.ndenumerate(node)) if node.dtype.kind == "O" else None
    if isinstance(node, dict):
        return dict(node.items())
    if isinstance(node, (list, tuple, deque)):
        return dict(enumerate(node))
    if isinstance(node, CellType):
        return {} if node == CellType() else {"cell_contents": node.cell_contents}
    if isinstance(node, FunctionType):
        cells = dict(zip(node.__code__.co_freevars, node.__closure__ or (), strict=True))
        return cells | {name: getattr(node, name) for name in ("__defaults__", "__kwdefaults__", "__dict__")}
    if isinstance(node, MethodType):
        return {"__func__": node.__func__, "__self__": node.__self__}
    if isinstance(node, functools.partial):
        return {"func": node.func, "args": node.args, "keywords": node.keywords}
    package = type(node).__module__.partition(".")[0]
    made = trees.children(node) is not None or isinstance(node, SimpleNamespace)
    if not made and (package in sys.stdlib_module_names or package in ("numba", "s2s")):
        return None
    slots = [k for base in type(node).__mro__ for k, v in vars(base).items() if isinstance(v, MemberDescriptorType)]
    held = {name: getattr(node, name) for name in slots if not name.startswith("__") and hasattr(node, name)}
    return held | getattr(node, "__dict__", {})


def is_immutable(node: Any) -> bool:
    return isinstance(node, (tuple, MethodType))


def built(node: Any, parts: dict[Any, Any]) -> Any:
    """An immutable object like this one, with other parts."""
    return MethodType(*parts.values()) if isinstance(node, MethodType) else trees.rebuilt(node, parts)


def shell(node: Any) -> Any:
    """A mutable object like this one, to `put` parts in. No constructor of the user's runs."""
    if isinstance(node, CellType):
        return CellType()
    if isinstance(node, (dict, list, deque, np.ndarray, functools.partial, SimpleNamespace)):
        return copy.copy(node)
    try:
        return object.__new__(type(node))
    except TypeError:
        return copy.copy(node)


def put(node: Any, key: Any, value: Any) -> None:
    if isinstance(node, (dict, list, deque, np.ndarray)):
        node[key] = value
    elif isinstance(node, functools.partial):
        state = {"func": node.func, "args": node.args, "keywords": node.keywords, key: value}
        node.__setstate__((*state.values(), node.__dict__))  # type: ignore[attr-defined]
    elif key in getattr(node, "__dict__", ()):
        node.__dict__[key] = value
    else:
        object.__setattr__(node, key, value)


@dataclass(eq=False)
class Place:
    """A part of an object, and the same part of its shadow."""

    primal: Any
    shadow: Any
    parent: Place | None = None
    key: Any = None

    def replace(self, side: str, value: Any) -> bool:
        """Put a value in the primal or the shadow. If only tuples hold it, the root is rebuilt and this is False."""
        place = self
        while True:
            setattr(place, side, value)
            if place.parent is None:
                return False
            holder = getattr(place.parent, side)
            if not is_immutable(holder):
                put(holder, place.key, value)
                return True
            place, value = place.parent, built(holder, {**(parts_of(holder) or {}), place.key: value})

    @property
    def path(self) -> str:
        steps, place = list[str](), self
        while place.parent is not None and len(steps) < 8:
            if isinstance(place.parent.primal, (dict, list, tuple, deque, np.ndarray)):
                steps.append(f"[{place.key!r}]")
            elif place.key != "cell_contents":
                steps.append(f".{place.key}")
            place = place.parent
        return "".join(reversed(steps))


MISSING = object()


def places(root: Place) -> Iterator[Place]:
    """The leaves under a place. Where the shadow lacks a part, its side is `MISSING`."""
    stack, seen = [root], set()
    while stack:
        place = stack.pop()
        parts = parts_of(place.primal)
        if parts is None:
            yield place
        elif is_immutable(place.primal) or (id(place.primal), id(place.shadow)) not in seen:
            seen.add((id(place.primal), id(place.shadow)))
            others = parts_of(place.shadow) or {}
            stack += [Place(part, others.get(key, MISSING), place, key) for key, part in reversed(parts.items())]
