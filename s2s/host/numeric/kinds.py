"""The types of translated code, and the paths by which it reaches values outside itself."""

from __future__ import annotations

import builtins
import functools
from dataclasses import dataclass, replace
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from s2s.compiler.portable import Launch, kernel
from s2s.compiler.rebuilt import first_built
from s2s.host.calls import lookup
from s2s.host.numeric.guards import LIMIT
from s2s.numba_internals import is_jitted
from s2s.rules.custom import RULES


class Untranslatable(Exception):
    """The function does something whose meaning might change, so it is recorded."""


@dataclass(frozen=True)
class Number:
    """A scalar or an array of booleans ("b"), integers ("i"), singles ("s") or doubles ("f")."""

    base: str
    ndim: int = 0
    numpy: bool = False  # a scalar of NumPy's, not of Python's
    roots: frozenset[int] = frozenset()  # the inputs that an array may be a view of
    # A variable has one kind, though Python may hold scalars of several in it.
    maybe_int: bool = False
    maybe_python: bool = False

    @property
    def is_strong(self) -> bool:
        """Whether it is surely NumPy's, so that its precision counts when it meets a single."""
        return self.numpy and not self.maybe_python


Path = tuple[Any, ...]  # a step, the path that it starts from, and its key


@dataclass(frozen=True)
class Outside:
    """A module, a function or an object that the code only looks into."""

    path: Path


@dataclass(frozen=True)
class Items:
    """A list or a tuple of scalars. One from outside is passed as an array, and is only read."""

    item: Number
    own: bool


@dataclass(frozen=True)
class Local:
    """A function that is defined inside the one that calls it."""

    node: Any


@dataclass(frozen=True)
class Configured:
    """A portable kernel with its grid. Its value is a tuple of the `ndrange` and any `group`."""

    source: Any
    sizes: Any


Kind = Number | Outside | Items | Local | Configured | tuple[Any, ...]
BOOL, INT, FLOAT = Number("b"), Number("i"), Number("f")
DTYPES: dict[str, Any] = {"b": np.bool_, "i": np.int64, "s": np.float32, "f": np.float64}


def require(condition: Any) -> None:
    if not condition:
        raise Untranslatable


def join(a: Kind | None, b: Kind) -> Kind:
    if a is None or a == b:
        return b
    if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
        joined = tuple(map(join, a, b))
        require(all(x.base == y.base for x, y in zip(a, b, strict=True) if isinstance(x, Number)))
        return joined
    if isinstance(a, Items) and isinstance(b, Items) and a.own and b.own:
        return replace(a, item=_joined(a.item, b.item))
    if not (isinstance(a, Number) and isinstance(b, Number)) or a.ndim != b.ndim:
        raise Untranslatable
    require(a.base == b.base or (not a.ndim and {a.base, b.base} == {"i", "f"}))
    return _joined(a, b)


def _joined(a: Number, b: Number) -> Number:
    numpy, alike = a.numpy or b.numpy, a.base == b.base
    maybe_int, maybe_python = a.maybe_int or b.maybe_int or not alike, numpy and not (a.is_strong and b.is_strong)
    return Number(a.base if alike else "f", a.ndim, numpy, a.roots | b.roots, maybe_int, maybe_python)


BASES = {np.dtype(dtype): base for base, dtype in DTYPES.items()} | {np.dtype(np.int32): "i"}
_SCALARS = {float: FLOAT, int: INT, bool: BOOL} | {DTYPES[base]: Number(base, 0, True) for base in "isf"}


class Listed(list[Any]):
    """The items of an outside list or tuple, on their way into compiled code."""


def number(value: Any) -> Number | Items | None:
    if type(value) is Listed:
        found = {number(item) if type(item) in _SCALARS else None for item in value}
        numbers = [kind for kind in found if isinstance(kind, Number) and kind.base in "if"]
        if not numbers or len(numbers) < len(found):
            return None
        return Items(functools.reduce(_joined, numbers), False)
    if type(value) is np.ndarray:
        return Number(BASES[value.dtype], value.ndim, True) if value.ndim and value.dtype in BASES else None
    kind = _SCALARS.get(type(value))
    return kind if kind is None or kind.base != "i" or abs(value) < LIMIT else None


def signature(value: Any) -> Any:
    """All that a translation may have assumed of an outside value."""
    kind = number(value)
    if kind is not None or id(value) in RULES:
        return kind
    if type(value) is FunctionType:
        return value.__code__, len(value.__defaults__ or ())
    if type(value) in (tuple, list):
        return type(value), len(value)
    if is_jitted(value):
        return first_built(value)
    if type(value) is kernel:
        return first_built(value.source)
    if type(value) is Launch:
        return first_built(value.kernel.source), value.rank, value.configuration.extents, value.configuration.threads
    library = isinstance(value, (ModuleType, type, np.ufunc, type(len), type(np.sum)))
    return value if library else type(value)


def follow(path: Path, function: Any, args: tuple[Any, ...]) -> Any:
    """The value at a path. No code of the user's runs."""
    step, start, key = path
    if step == "function":
        return function
    if step == "argument":
        return args[key]
    owner = follow(start, function, args)
    try:
        if step == "name" and key in owner.__code__.co_freevars:
            return owner.__closure__[owner.__code__.co_freevars.index(key)].cell_contents
        if step == "name":
            return owner.__globals__[key] if key in owner.__globals__ else vars(builtins)[key]
        if step == "items":
            require(type(owner) in (list, tuple))
            return Listed(owner)
        if step == "method":
            require(type(lookup(type(owner), "__getattribute__")) is not FunctionType)
            require(key not in getattr(owner, "__dict__", ()) and type(lookup(type(owner), key)) is FunctionType)
            return lookup(type(owner), key)
        if step == "default":
            return owner.__defaults__[key]
        if step == "item":
            require(type(owner) in (dict, list, tuple) or (isinstance(owner, tuple) and hasattr(owner, "_fields")))
            return owner[key]
        held = type(lookup(type(owner), key)).__name__ in ("member_descriptor", "_tuplegetter")
        require(type(lookup(type(owner), "__getattribute__")) is not FunctionType)
        require(held or not hasattr(lookup(type(owner), key), "__get__"))
        inherited = lookup(type(owner), key) is not None and not isinstance(owner, type)
        return getattr(owner, key) if held or inherited else vars(owner)[key]
    except (LookupError, ValueError, AttributeError, TypeError):
        raise Untranslatable from None
