"""Keeps a second run from showing: its prints are dropped, and random streams and arguments are put back."""

from __future__ import annotations

import contextlib
import math
import random
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import numba
import numpy as np

from s2s import numba_internals

CONTAINERS = (list, dict, set, numba.typed.List, numba.typed.Dict)
_COVERED = (np.ndarray, np.random.Generator, np.number, np.bool_, int, float, complex, str, type(None))


class Draws:
    """The state of the global random streams. Code that runs as Python draws from other streams than compiled code."""

    def __init__(self, interpreted: bool) -> None:
        self._compiled = numba_internals.random_state()
        self._python = (_numpy_state(), random.getstate()) if interpreted else None
        self.size = sum(map(len, self._compiled))

    def follows(self, other: Draws | None) -> bool:
        """Whether nothing has drawn since the other was taken."""
        return other is not None and self._compiled == other._compiled and self._python == other._python

    def restore(self) -> None:
        numba_internals.set_random_state(self._compiled)
        if self._python is not None:
            np.random.set_state(self._python[0])
            random.setstate(self._python[1])


def _numpy_state() -> tuple[Any, ...]:
    """In a form that can be compared."""
    name, words, *rest = np.random.get_state()
    return name, np.asarray(words).tolist(), *rest


class Lines:
    """Counts the lines that one call prints, and drops the first `skip` of them."""

    def __init__(self, skip: float = 0) -> None:
        self.skip, self.count = skip, 0

    def visible(self, text: str) -> str:
        parts = text.split("\n")
        hidden = int(min(max(self.skip - self.count, 0), len(parts)))
        self.count += len(parts) - 1
        return "\n".join(parts[hidden:])


class _Tap:
    """Stands in for standard output. What Numba's own threads print belongs to the call that was tapped last."""

    lock = threading.Lock()

    def __init__(self, stream: Any) -> None:
        self.stream, self.calls = stream, list[tuple[int, Lines]]()

    def write(self, text: str) -> int:
        caller, shown = threading.get_ident(), text
        calls = [lines for thread, lines in self.calls if thread == caller]
        if not calls and self.calls and all(thread.ident != caller for thread in threading.enumerate()):
            calls = [lines for thread, lines in self.calls if thread == self.calls[-1][0]]
        for lines in reversed(calls):
            shown = lines.visible(shown)
        if shown and self.stream is not None:
            self.stream.write(shown)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextlib.contextmanager
def tapped(lines: Lines | None) -> Iterator[None]:
    if lines is None:
        yield
        return
    call = threading.get_ident(), lines
    with _Tap.lock:
        tap = sys.stdout = sys.stdout if isinstance(sys.stdout, _Tap) else _Tap(sys.stdout)
        tap.calls.append(call)
    try:
        yield
    finally:
        with _Tap.lock:
            tap.calls.remove(call)
            if not tap.calls and sys.stdout is tap:
                sys.stdout = tap.stream


@contextlib.contextmanager
def unseen(prints: bool, draws: bool, interpreted: bool) -> Iterator[None]:
    """For steps that run again."""
    streams = Draws(interpreted) if draws else None
    try:
        with tapped(Lines(math.inf) if prints else None):
            yield
    finally:
        if streams is not None:
            streams.restore()


class Undo:
    """What it takes to abandon a call and make it again as if for the first time."""

    def __init__(self, written: Iterable[Any], prints: bool, draws: bool, interpreted: bool) -> None:
        self.lines = Lines() if prints else None
        self._draws = Draws(interpreted) if draws else None
        self._copies: list[tuple[Any, Any]] = []
        pending = list(written)
        while pending:
            value = pending.pop()
            if isinstance(value, np.ndarray):
                if value.flags.writeable:
                    self._copies.append((value, value.copy("K")))
                continue
            if isinstance(value, np.random.Generator):
                self._copies.append((value, value.bit_generator.state))
            elif isinstance(value, CONTAINERS):
                self._copies.append((value, value.copy()))
            if isinstance(value, (tuple, *CONTAINERS)):
                pending += _items(value)

    @staticmethod
    def covers(written: Iterable[Any]) -> bool:
        for value in written:
            if not (
                isinstance(value, _COVERED) or isinstance(value, (tuple, *CONTAINERS)) and Undo.covers(_items(value))
            ):
                return False
        return True

    def printed(self) -> Lines | None:
        """The lines for the second call to skip."""
        return self.lines and Lines(self.lines.count)

    def restore(self) -> None:
        for value, copy in self._copies:
            if isinstance(value, np.ndarray):
                value[...] = copy
            elif isinstance(value, np.random.Generator):
                value.bit_generator.state = copy
            else:
                value.clear()
                (value.extend if hasattr(value, "extend") else value.update)(copy)
        if self._draws is not None:
            self._draws.restore()


def _items(container: Any) -> list[Any]:
    """What a container holds, unless that is numbers."""
    items = container.values() if hasattr(container, "values") and not isinstance(container, tuple) else container
    return [] if not isinstance(container, tuple) and np.isscalar(next(iter(items), 0)) else list(items)
