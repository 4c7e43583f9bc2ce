"""Shows the tracer the operators, subscripts and loops of rewritten Python. Calls reach it by way of `host.calls`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from s2s.host import arrays, operators
from s2s.host.calls import UNTRACED
from s2s.host.reverse import Reverse
from s2s.host.syntax import Hooks
from s2s.host.table import Args, Kwargs
from s2s.host.trace import operations
from s2s.host.trace.operations import READING, WRITING, Kind


def _operate(level: Reverse, how: str, name: str, args: Args, kwargs: Kwargs) -> Any:
    if how == "compare":
        return operators.compare(level, name, *args)
    return getattr(operators, how)(level, (operators.UNARY if how == "unary" else operators.BINARY)[name], *args)


def _subscript(level: Reverse, args: Args, kwargs: Kwargs) -> Any:
    return (arrays.getitem if len(args) == 2 else arrays.setitem)(level, *args)


class TracingHooks(Hooks):
    __slots__ = ()
    level: Any

    def _operator(self, how: str, name: str, *args: Any) -> Any:
        result, tracer = UNTRACED, self.level.tracer
        if tracer is not None and (type(args[0]) is np.ndarray or type(args[-1]) is np.ndarray):
            changes = how == "in_place" and not operations.is_atom(args[0])
            if not changes or type(args[0]) is np.ndarray:
                result = tracer.run(_operate, (how, name), args, {}, WRITING if changes else READING)
        return _operate(self.level, how, name, args, {}) if result is UNTRACED else result

    def binary(self, name: str, a: Any, b: Any) -> Any:
        return self._operator("binary", name, a, b)

    def in_place(self, name: str, a: Any, b: Any) -> Any:
        return self._operator("in_place", name, a, b)

    def compare(self, name: str, a: Any, b: Any) -> Any:
        return self._operator("compare", name, a, b)

    def unary(self, name: str, a: Any) -> Any:
        return self._operator("unary", name, a)

    def getitem(self, container: Any, key: Any) -> Any:
        result, tracer = UNTRACED, self.level.tracer
        if tracer is not None and type(container) is np.ndarray and not _gives_view(container, key):
            if self.level.memory.is_active(container) or (not np.isscalar(key) and tracer.follows(container)):
                result = tracer.run(_subscript, (), (container, key), {}, READING)
        return super().getitem(container, key) if result is UNTRACED else result

    def setitem(self, container: Any, key: Any, value: Any) -> None:
        result, tracer = UNTRACED, self.level.tracer
        if tracer is not None and type(container) is np.ndarray:
            kind = Kind(writes=True, unread=(0,), covers=operations.stores_whole(key))
            result = tracer.run(_subscript, (), (container, key, value), {}, kind)
        if result is UNTRACED:
            super().setitem(container, key, value)

    def iterate(self, iterable: Any, *pattern: Any) -> Any:
        items, tracer = super().iterate(iterable, *pattern), self.level.tracer
        is_loop = len(pattern) == 1 and tracer is not None and tracer.stretches.loop is None and not tracer.inside
        count = operator.length_hint(iterable) if is_loop and type(iterable) in (range, list, tuple, np.ndarray) else 0
        return tracer.stretches.turns(items, count) if count > 1 else items


def _gives_view(array: np.ndarray, key: Any) -> bool:
    entries = key if type(key) is tuple else (key,)
    integers = sum(isinstance(entry, (int, np.integer)) and not isinstance(entry, bool) for entry in entries)
    others = sum(entry is None or entry is ... or type(entry) is slice for entry in entries)
    return integers + others == len(entries) and (others > 0 or integers < array.ndim)
