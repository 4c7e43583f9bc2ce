"""Keeps the arrays that a reverse launch on CPU threads will read, and copies one only if something may overwrite it.

Whatever writes to active memory first looks up its shadow, and that fires a watch. A launch that only reads looks past.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numba import types

from s2s.backends.loader import load
from s2s.compiler.pipeline import compiling
from s2s.emit.module import emit
from s2s.host.memory import Watch, overlap, same_view
from s2s.host.reverse import Reverse
from s2s.ir import ops
from s2s.ir.builder import Builder
from s2s.ir.nodes import Function, Symbol, Var
from s2s.ir.types import INT, array_type
from s2s.settings import jit_disabled

_LARGE = 100_000  # bytes: below this, neither a watch nor the pool saves any time


class _Deferred(Watch):
    """When it fires, the copy takes the array's place in each list that holds it."""

    __slots__ = ("holders", "muted")
    holders: list[tuple[list[Any], int]]
    muted: bool

    def fire(self) -> None:
        if self.muted:
            return
        self.before = pooled_copy(self.array)
        for values, k in self.holders:
            values[k] = self.before


def is_plain(level: Any) -> bool:
    """Whether the reverse sweep follows at once, with no other derivative or checkpoint that must see each copy."""
    return type(level) is Reverse and not (level.below or level.reusable or level.budget or level.tracer)


def keep(level: Reverse, values: list[Any], k: int) -> None:
    """See to it that `values[k]` holds, in the reverse sweep, what it holds now."""
    array = values[k]
    region = level.memory.region(array) if is_plain(level) and array.nbytes > _LARGE else None
    if region is None or region.shadow is None:
        values[k] = level.save(array)
        return
    waiting = [watch for watch in region.watches if type(watch) is not _Deferred or watch.before is None]
    watch = next((w for w in waiting if isinstance(w, _Deferred) and same_view(w.array, array)), None)
    if watch is None:
        waiting.append(watch := _Deferred(array))
        watch.holders, watch.muted = [], False
    watch.holders.append((values, k))
    level.memory.register(array).watches = tuple(waiting)


@contextlib.contextmanager
def only_writing(level: Any, read: Iterable[Any], written: list[Any]) -> Iterator[None]:
    """Mutes the watches on what is only read."""
    regions = {level.memory.region(array) for array in read if isinstance(array, np.ndarray)} - {None}
    waiting = (w for region in regions for w in region.watches if isinstance(w, _Deferred) and w.before is None)
    muted = [watch for watch in waiting if not any(overlap(watch.array, array) for array in written)]
    for watch in muted:
        watch.muted = True
    try:
        yield
    finally:
        for watch in muted:
            watch.muted = False


def give_shadow(level: Reverse, array: np.ndarray) -> None:
    """Let a large array's shadow come from the pool, whose pages the system need not map again."""
    if is_plain(level) and array.nbytes > _LARGE and (region := level.memory.register(array)).shadow is None:
        region.shadow = pooled((region.end - region.start,), np.uint8)
        region.shadow.fill(0)
        level.allocated(region.shadow)


def pooled_copy(array: np.ndarray) -> np.ndarray:
    copy = pooled(array.shape, array.dtype) if array.flags.c_contiguous else np.empty_like(array)
    copy[...] = array
    return copy


def pooled(shape: Any, dtype: Any) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.empty(shape, dtype) if size <= _LARGE or jit_disabled() else _allocator()(size).view(dtype).reshape(shape)


@functools.cache
def _allocator() -> Any:
    b, size, root = Builder(), Var("size", INT), Symbol("allocate")
    memory = b.allocate(ops.EMPTY, array_type(types.uint8, 1), [size], "memory")
    with compiling():
        return load(emit({root: Function((size,), tuple(b.statements), (memory,))}, [root], tuned=True))[0]
