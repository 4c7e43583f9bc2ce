"""A time loop makes the same compiled call on the same arrays again and again. Only its first goes the long way."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from s2s.host.table import Args
from s2s.host.trace import storage
from s2s.host.trace.operations import Buffer, Operation, View
from s2s.runtime.census import bytes_held

SETTLED = 9  # uses of each of its buffers, before a call is remembered
MOST = 16
_NUMBERS = frozenset({int, float, bool, complex, np.float64, np.float32, np.int64, np.int32})


class Repeat(NamedTuple):
    """`again(args)` takes the forward sweep, and gives a step for the tape and what that saves."""

    operation: Operation
    again: Callable[[Args], tuple[Any, list[Any]]]
    args: Args
    given: dict[Buffer, Any]
    live: list[Any]

    def run(self, args: Args) -> tuple[int, list[Any]]:
        step, saved = self.again(args)
        return bytes_held(saved, self.live), [step]

    def holds(self) -> bool:
        """Whether the first run would put the call on the trace just as it did before."""
        for view, array in zip(self.operation.args[1], self.args, strict=True):
            if type(view) is View:
                buffer: Any = view.buffer
                if buffer.place.key is None or (view.steady and buffer.changed) or array.shape != view.shape:
                    return False
                start = buffer.place.start
                if not view.active and (
                    buffer.place.key.shadow is not None
                    or not storage.same(buffer.known, start, start, start + buffer.place.size, array)
                ):
                    return False
        return True

    def with_numbers(self, args: Args) -> Operation:
        function, views, keywords = self.operation.args
        if all(type(view) is View or view is arg for view, arg in zip(views, args, strict=True)):
            return self.operation
        form = tuple([view if type(view) is View else arg for view, arg in zip(views, args, strict=True)])
        return replace(self.operation, args=(function, form, keywords))


def key_of(function: Any, args: Args, active: dict[int, Any]) -> Any:
    """Equal for calls that differ only in the values of inactive numbers."""
    return id(function), *[type(a) if type(a) in _NUMBERS and id(a) not in active else id(a) for a in args]


def is_repeatable(operation: Operation) -> bool:
    """A call on whole arrays that last, which overwrites only active ones."""
    _, views, keywords = operation.args

    def fits(view: Any) -> bool:
        if type(view) is not View:
            return type(view) in _NUMBERS
        buffer: Any = view.buffer
        lasting = buffer.host and view.kind is np.ndarray and buffer.reads >= SETTLED and not view.dtype.names
        whole = view.dtype.itemsize * np.prod(view.shape) == buffer.place.size
        return lasting and (view.active or (whole and buffer not in operation.written))

    return not keywords and all(map(fits, views))
