"""Copies of what a compiled loop carries. Arrays that share memory have copies that share it alike."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from s2s.checkpoint.effects import CONTAINERS
from s2s.runtime.census import address

_WORD = 8
_GENERATOR = 64


def leaves(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        yield from leaves(value) if isinstance(value, (list, tuple)) else (value,)


def arrays_in(values: Sequence[Any]) -> list[np.ndarray]:
    return [leaf for leaf in leaves(values) if isinstance(leaf, np.ndarray)]


def mapped(change: Callable[[Any], Any], values: Sequence[Any], seen: dict[int, Any] | None = None) -> list[Any]:
    """The same lists and tuples, with other leaves. Two names for one list stay so."""
    seen = {} if seen is None else seen

    def one(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple.__new__(type(value), mapped(change, value, seen))
        if id(value) not in seen:
            seen[id(value)] = mapped(change, value, seen) if isinstance(value, list) else change(value)
        return seen[id(value)]

    return list(map(one, values))


def extents(values: Sequence[Any]) -> list[list[Any]]:
    """The start and the end of each stretch of memory that the arrays cover, and those that lie in it."""
    spans = sorted(((*byte_bounds(a), a) for a in arrays_in(values) if a.size), key=lambda span: span[:2])
    groups: list[list[Any]] = []
    for low, high, array in spans:
        if not groups or low >= groups[-1][1]:
            groups.append([low, high, []])
        groups[-1][1] = max(groups[-1][1], high)
        groups[-1][2].append(array)
    return groups


def moved(values: Sequence[Any], fill: Callable[[np.ndarray, np.ndarray], Any], stay: Sequence[Any] = ()) -> Any:
    """The values in new memory, and its size. Arrays that overlap one in `stay` do not move. `fill(new, old)`."""
    fixed, new, size = [byte_bounds(array) for array in stay], {}, 0
    for low, high, members in extents(values):
        if not any(start < high and low < end for start, end in fixed):
            raw = np.empty(high - low, np.uint8)
            size += raw.size
            for array in members:
                new[id(array)] = np.ndarray(array.shape, array.dtype, raw, address(array) - low, array.strides)
                fill(new[id(array)], array)

    def change(leaf: Any) -> Any:
        nonlocal size
        if isinstance(leaf, np.ndarray):
            return new.get(id(leaf), leaf)
        if isinstance(leaf, np.random.Generator):
            size += _GENERATOR
            return copy.deepcopy(leaf)
        size += _WORD * (len(leaf) if isinstance(leaf, CONTAINERS) else leaf is not None)
        return leaf.copy() if isinstance(leaf, (*CONTAINERS, np.void)) else leaf

    return mapped(change, values), size


def copied(values: Sequence[Any]) -> tuple[list[Any], int]:
    return moved(values, np.copyto)


def zeroed(shadows: Sequence[Any], stay: Sequence[np.ndarray]) -> list[Any]:
    return moved(shadows, lambda new, _: new.fill(0), stay)[0]


def outlines(shadows: Sequence[Any], stay: Sequence[np.ndarray]) -> list[Any]:
    """For `zeroed` to work from: the shadows that last as they are, and the place and shape of each other one."""
    fixed = [byte_bounds(array) for array in stay]

    def change(leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray) or not leaf.size:
            return leaf
        low, high = byte_bounds(leaf)
        lasts = any(start < high and low < end for start, end in fixed)
        return leaf if lasts else np.asarray(_Outline(leaf))

    return mapped(change, shadows)


class _Outline:
    """An array's address, shape and strides, without its memory. Its elements must never be touched."""

    def __init__(self, array: np.ndarray) -> None:
        self.__array_interface__ = array.__array_interface__
