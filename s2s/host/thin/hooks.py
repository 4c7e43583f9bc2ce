"""The hooks under which a thin wrapper runs. They lack every one that such a function has no use for."""

from __future__ import annotations

import operator
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from s2s.host.calls import lookup
from s2s.host.operators import BINARY, COMPARE, UNARY
from s2s.host.syntax import Hooks, Items
from s2s.host.thin import Unusual
from s2s.host.thin.journal import Journal
from s2s.host.thin.values import Values

NUMBERS = frozenset({int, float, bool, np.float64, np.int64, np.bool_})
PLAIN = NUMBERS | {str, type(None)}
_OF_ARRAYS = frozenset("shape size ndim dtype fill reshape ravel sum dot copy".split())
_USUAL_LOADS = [kind.__getattribute__ for kind in (object, tuple, list, SimpleNamespace)]
_USUAL_STORES = [kind.__setattr__ for kind in (object, SimpleNamespace)]
_MOST_UNPACKED = 32


def is_basic(key: Any) -> bool:
    if type(key) is slice:
        return all([part is None or type(part) is int for part in (key.start, key.stop, key.step)])
    return type(key) is int or key is ... or (type(key) is tuple and all(map(is_basic, key)))


class Syntax:
    key = Hooks.key

    def __init__(self) -> None:
        self.values, self.journal = Values(), Journal()
        self.active = self.values.active
        self.has_called = False  # a jitted function

    def reads_active(self, args: Any) -> bool:
        """For numbers and arrays that an operation is about to read."""
        found = False
        for value in args:
            if id(value) in self.active:
                found = True
            elif type(value) not in NUMBERS:
                self.journal.reading(value)
        return found

    def overwriting(self, array: Any, is_reset: bool = False) -> None:
        if type(array) is not np.ndarray or array.dtype.kind not in "biuf" or not array.flags.writeable:
            raise Unusual
        for value, whole in self.active.values():
            if value is whole and type(whole) is np.ndarray and np.may_share_memory(array, whole):
                raise Unusual
        self.journal.writing(array, is_reset and not self.has_called)  # a rehearsal may then take another branch

    def operate(self, function: Any, *args: Any) -> Any:
        return self.values.apply(function, args) if self.reads_active(args) else function(*args)

    def dot(self, a: Any, b: Any) -> Any:
        if not self.reads_active((a, b)) and max(a.ndim, b.ndim) <= 2:
            return a @ b
        if not (a.ndim == b.ndim == 1 and a.dtype == b.dtype == float):
            raise Unusual
        if a is b:
            return self.values.define(a @ a, [(a, a + a)])
        pairs = ((a, b), (b, a))
        return self.values.define(
            a @ b, [(one, self.values.kept(other)) for one, other in pairs if id(one) in self.active]
        )

    def binary(self, name: str, a: Any, b: Any) -> Any:
        if type(a) is int is type(b):
            return BINARY[name].function(a, b)
        return self.dot(a, b) if name == "MatMult" else self.operate(BINARY[name].function, a, b)

    def in_place(self, name: str, a: Any, b: Any) -> Any:
        if type(a) is not np.ndarray:
            return self.binary(name, a, b)
        if self.reads_active((a, b)):
            raise Unusual
        self.overwriting(a)
        return BINARY[name].in_place(a, b)

    def unary(self, name: str, a: Any) -> Any:
        return self.operate(UNARY[name].function, a)

    def compare(self, name: str, a: Any, b: Any) -> Any:
        operands = [value for value in (a, b) if not (type(value) is str or value is None or is_basic(value))]
        if self.reads_active(operands) and name in ("Eq", "NotEq") and np.any(a == b):  # perhaps the hit of a cache
            raise Unusual
        return COMPARE[name][0](a, b)

    def truth(self, value: Any) -> Any:
        if type(value) not in PLAIN:
            raise Unusual
        return value

    def attribute(self, owner: Any, name: str) -> Any:
        kind = type(owner)
        if kind is np.ndarray:
            usual = name in _OF_ARRAYS
        elif kind is ModuleType or kind is list:
            usual = True
        else:
            held = lookup(kind, name)
            usual = kind.__getattribute__ in _USUAL_LOADS and not hasattr(kind, "__getattr__")
            if hasattr(held, "__get__") and type(held) not in (FunctionType, MemberDescriptorType):
                usual = usual and type(held).__name__ == "_tuplegetter"
        if not usual:
            raise Unusual
        return getattr(owner, name)

    def attributes(self, owner: Any) -> Any:
        return _Target(self, owner)

    def store(self, owner: Any, name: str, value: Any) -> None:
        if type(owner).__setattr__ not in _USUAL_STORES or hasattr(lookup(type(owner), name), "__set__"):
            raise Unusual
        self.setitem(vars(owner), name, value)

    def getitem(self, container: Any, key: Any) -> Any:
        kind = type(container)
        if (kind is list or kind is dict or kind is tuple) and (type(key) is int or type(key) is str):
            return container[key]
        if kind is not np.ndarray or not is_basic(key):
            raise Unusual
        active, result = self.reads_active((container,)), container[key]
        if not active:
            return result
        if type(result) is not np.float64:
            return self.values.view(result, container)
        item = self.values.view(container[(*key, ...) if type(key) is tuple else (key, ...)], container)
        return self.values.define(result, [(item, 1.0)])

    def setitem(self, container: Any, key: Any, value: Any) -> None:
        kind = type(container)
        if (kind is list or kind is dict) and (type(key) is int or type(key) is str):
            return self.journal.store(container, key, value)
        if not is_basic(key) or self.reads_active((value,)):
            raise Unusual
        self.overwriting(container, key is ... or key == slice(None))
        operator.setitem(container, key, value)

    def items(self, container: Any) -> Any:
        return Items(self, container)  # type: ignore[arg-type]

    def item_place(self, container: Any, key: Any) -> tuple[Any, ...]:
        return self.setitem, container, key, self.getitem(container, key)

    def attribute_place(self, owner: Any, name: str) -> tuple[Any, ...]:
        return self.store, owner, name, self.attribute(owner, name)

    update = Hooks.update

    def iterate(self, items: Any) -> Any:
        if type(items) is tuple or type(items) is list:
            return items
        if type(items) is not np.ndarray or len(items) > _MOST_UNPACKED:
            raise Unusual
        return [self.getitem(items, k) for k in range(len(items))]

    def unpack(self, value: Any, pattern: tuple[Any, ...]) -> Any:
        if tuple in map(type, pattern):
            raise Unusual
        return self.iterate(value)

    def mapping(self, source: Any) -> Any:
        if type(source) is not dict:
            raise Unusual
        return source

    def text(self, value: Any, conversion: int, spec: str) -> str:
        if conversion >= 0 or type(value) not in PLAIN:
            raise Unusual
        return format(value, spec)

    def joined(self, *parts: str) -> str:
        return "".join(parts)


class _Target:
    syntax: Syntax
    owner: Any

    def __init__(self, syntax: Syntax, owner: Any) -> None:
        vars(self).update(syntax=syntax, owner=owner)

    def __setattr__(self, name: str, value: Any) -> None:
        self.syntax.store(self.owner, name, value)
