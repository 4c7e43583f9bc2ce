"""The hooks that rewritten code calls: Python's syntax, with every call that it implies made through the level."""

from __future__ import annotations

import functools
import operator
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from types import FunctionType, GeneratorType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from s2s.errors import Error
from s2s.host import arrays, attributes, implicit, memos, operators
from s2s.host.arithmetic import is_float
from s2s.host.calls import call, lookup, opaque
from s2s.host.hooked import HOOKS
from s2s.host.origin import package_of
from s2s.host.reach import reachable, touches

if TYPE_CHECKING:
    from s2s.host.level import Level

_FLOATS = frozenset({float, np.float64, np.ndarray})
_SEQUENCES = frozenset({list, tuple, str, range, deque})
_CONTAINERS = (list, tuple, str, bytes, range, deque, dict, set, frozenset, type)
_PLAIN = _SEQUENCES | {dict, set, frozenset, OrderedDict, defaultdict, zip, enumerate}


class _Key:
    def __getitem__(self, key: Any) -> Any:
        return key


class Hooks:
    __slots__ = ("level",)
    key = _Key()

    def __init__(self, level: Level) -> None:
        self.level = level

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return call(self.level, function, args, kwargs)

    def bound(self, function: Any) -> Any:
        """A callable for code that is not rewritten to call."""
        return functools.partial(self.call, function)

    def binary(self, name: str, a: Any, b: Any) -> Any:
        op = operators.BINARY[name]
        if type(a) in _FLOATS and type(b) in _FLOATS:
            if partials := arrays.PARTIALS.get(op.function):
                return arrays.elementwise(self.level, op.function, partials, (a, b))
            return arrays.operate(self.level, op.function, (a, b))
        return operators.binary(self.level, op, a, b)

    def in_place(self, name: str, a: Any, b: Any) -> Any:
        return operators.in_place(self.level, operators.BINARY[name], a, b)

    def unary(self, name: str, a: Any) -> Any:
        return operators.unary(self.level, operators.UNARY[name], a)

    def compare(self, name: str, a: Any, b: Any) -> Any:
        return operators.compare(self.level, name, a, b)

    def recalled(self, name: str, a: Any, b: Any) -> Any:
        """A comparison of a value with the place where the function keeps it."""
        memos.check_recall(self.level, a, b)
        return self.compare(name, a, b)

    def truth(self, value: Any) -> Any:
        if type(value) is not bool:
            method = lookup(type(value), "__bool__") or lookup(type(value), "__len__")
            if type(method) is FunctionType:
                return self.call(method, value)
        return value

    def attribute(self, owner: Any, name: str) -> Any:
        return getattr(owner, name) if type(owner) is ModuleType else attributes.load(self.level, owner, name)

    def attributes(self, owner: Any) -> Any:
        return attributes.Target(self.level, owner)

    def getitem(self, container: Any, key: Any) -> Any:
        kind = type(container)
        if kind is np.ndarray:
            return arrays.getitem(self.level, container, key)
        if kind in _SEQUENCES:
            return container[key]
        method = lookup(kind, "__getitem__")
        if type(method) is FunctionType:
            return call(self.level, method, (container, key), {})
        if method is None and isinstance(container, type) and hasattr(container, "__class_getitem__"):
            return self.call(container.__class_getitem__, key)
        if isinstance(container, dict):
            if kind is not dict and key not in container and hasattr(container, "__missing__"):
                if isinstance(container, defaultdict) and container.default_factory is not None:
                    return container.setdefault(key, self.call(container.default_factory))
                return self.call(container.__missing__, key)
            return self.looked_up(container[key], key)
        if isinstance(container, (np.ndarray, np.generic, np.flatiter)):
            return arrays.getitem(self.level, container, key)
        return (
            container[key]
            if method is None or isinstance(container, _CONTAINERS)
            else self.call(method, container, key)
        )

    def looked_up(self, value: Any, key: Any) -> Any:
        """Refuse a result remembered from another call: it depends on its key, in a way that nothing records."""
        level = self.level
        if type(key) is not str and touches(level, (key,)) and not touches(level, (value,)):
            if any(map(is_float, reachable([value]))):
                raise level.refuse(
                    Error(
                        "a constant is looked up by an active key, as in a cache of results",
                        "Its derivative would be lost. Compute the value each time, or use functools.cache. If it "
                        "is truly constant, look it up by s2s.stop_gradient(key).",
                    )
                )
        return value

    def setitem(self, container: Any, key: Any, value: Any) -> None:
        method = lookup(type(container), "__setitem__")
        if type(method) is FunctionType:
            call(self.level, method, (container, key, value), {})
        elif isinstance(container, (np.ndarray, np.void, np.flatiter)):
            arrays.setitem(self.level, container, key, value)
        elif method is None or isinstance(container, _CONTAINERS):
            container[key] = self.iterate(value) if type(key) is slice else value
        else:
            self.call(method, container, key, value)

    def items(self, container: Any) -> Any:
        return container if type(container) is dict else Items(self, container)

    def item_place(self, container: Any, key: Any) -> tuple[Any, ...]:
        return self.setitem, container, key, self.getitem(container, key)

    def attribute_place(self, owner: Any, name: str) -> tuple[Any, ...]:
        return functools.partial(attributes.store, self.level), owner, name, self.attribute(owner, name)

    def update(self, place: tuple[Any, ...], name: str, value: Any) -> None:
        store, owner, key, old = place
        store(owner, key, self.in_place(name, old, value))

    def iterate(self, iterable: Any, pattern: Any = None) -> Any:
        """An iterable of the same items, each read at this level, and ready to be unpacked as `pattern` says."""
        if pattern is not None:
            return (self.unpack(item, pattern) for item in self.iterate(iterable))
        kind = type(iterable)
        if kind in _PLAIN:
            return iterable
        if kind is GeneratorType:
            return self.generator(iterable)
        method = lookup(kind, "__iter__")
        if type(method) is FunctionType:
            iterator = self.call(method, iterable)
            if type(lookup(type(iterator), "__next__")) is FunctionType:
                return _Iterator(self, iterator)
            return self.iterate(iterator)
        if isinstance(iterable, np.ndarray):
            return _Elements(self, iterable) if iterable.ndim == 1 and is_float(iterable) else iterable
        if kind is np.flatiter:
            return _Elements(self, iterable)
        if method is None and type(lookup(kind, "__getitem__")) is FunctionType:
            return _Elements(self, iterable)
        if kind is np.nditer and id(iterable) in self.level.unbuffered:
            return iterable
        if kind in (np.nditer, np.broadcast, np.ndenumerate, memoryview):
            return opaque(self.level, method or iter, (iterable,), {})
        return iterable

    def mapping(self, source: Any) -> Any:
        """What `dict(source)` and `**source` may read without running the user's code."""
        if isinstance(source, dict):
            return source
        if hasattr(source, "keys"):
            return {key: self.getitem(source, key) for key in self.iterate(self.call(source.keys))}
        return self.iterate(source, (None, None))

    def text(self, value: Any, conversion: int, spec: str) -> str:
        seen = self.printable(value)
        text = format(seen if conversion < 0 else {"s": str, "r": repr, "a": ascii}[chr(conversion)](seen), spec)
        return operators.shown(self.level, text, (value,))

    def joined(self, *parts: str) -> str:
        return self.call(str.join, "", parts) if self.level.texts else "".join(parts)

    def printable(self, value: Any) -> Any:
        return implicit.printable(self, value)

    def subject(self, value: Any, kind: Any, positional: int, names: tuple[str, ...]) -> Any:
        """A class pattern reads attributes out of the recorder's sight, so they must not be computed."""
        for name in (*getattr(kind, "__match_args__", ())[:positional], *names):
            if isinstance(lookup(kind, name), (property, functools.cached_property)) and touches(self.level, (value,)):
                cause = f"a pattern reads the property `{name}` of an object that holds active data"
                raise self.level.refuse(Error(cause, "Match the class, and read the property in the body of the case."))
        return value

    def searchable(self, container: Any) -> Any:
        return implicit.searchable(self, container)

    def generator(self, generator: Any) -> Any:
        code = generator.gi_code
        if HOOKS not in code.co_freevars and package_of(code.co_filename) is None and touches(self.level, (generator,)):
            raise self.level.refuse(
                Error(
                    f"the generator `{code.co_name}` was started outside the derivative, and can reach active data",
                    "Create the generator inside the function that is differentiated.",
                )
            )
        return generator

    def unpack(self, value: Any, pattern: Any) -> Any:
        if type(pattern) is not tuple:
            return value
        items = self.iterate(value)
        if tuple not in map(type, pattern):
            return items
        items, patterns = list(items), list(pattern)
        if ... in patterns:
            star = patterns.index(...)
            patterns[star : star + 1] = [None] * max(len(items) - len(patterns) + 1, 0)
        return list(map(self.unpack, items, patterns)) if len(items) == len(patterns) else items

    def unpack_each(self, value: Any, patterns: tuple[Any, ...]) -> list[Any]:
        return [self.unpack(value, pattern) for pattern in patterns]

    def context(self, manager: Any, pattern: Any) -> Any:
        return _Context(self, manager, pattern) if type(lookup(type(manager), "__exit__")) is FunctionType else manager


class Items:
    __slots__ = ("container", "hooks")

    def __init__(self, hooks: Hooks, container: Any) -> None:
        self.hooks, self.container = hooks, container

    def __setitem__(self, key: Any, value: Any) -> None:
        self.hooks.setitem(self.container, key, value)

    def __delitem__(self, key: Any) -> None:
        method = lookup(type(self.container), "__delitem__")
        if type(method) is FunctionType:
            self.hooks.call(method, self.container, key)
        else:
            del self.container[key]


class _Elements(Items):
    """A sequence whose items are read as they are needed, since the loop may be writing them."""

    def __len__(self) -> int:
        return len(self.container)

    def __getitem__(self, index: int) -> Any:
        return self.hooks.getitem(self.container, index)


class _Iterator(Items):
    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return self.hooks.call(self.container.__next__)

    def __length_hint__(self) -> int:
        return operator.length_hint(self.container)


class _Context:
    def __init__(self, hooks: Hooks, manager: Any, pattern: Any) -> None:
        self.hooks, self.manager, self.pattern = hooks, manager, pattern

    def __enter__(self) -> Any:
        return self.hooks.unpack(self.hooks.call(self.manager.__enter__), self.pattern)

    def __exit__(self, *details: Any) -> Any:
        return self.hooks.call(self.manager.__exit__, *details)
