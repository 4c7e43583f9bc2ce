"""Shelves: tables of references, on which lists, dicts and jitclasses keep their arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numba.typed import Dict, List

from s2s.runtime.shapes import placeholder


def new_container(kind: Any) -> Any:
    """An empty list, set or dict of this Numba type."""
    return {} if isinstance(kind, types.DictType) else set() if isinstance(kind, types.Set) else []


def address(array: Any) -> int:
    return array.ctypes.data


def touch(array: Any) -> None:
    """Marks where native code has used an array through its address."""


def fetch(shelf: Any, slot: int) -> Any:
    """A fetch may run ahead of the check that guards it, so a slot past the end gives a placeholder."""
    return shelf[slot] if slot < len(shelf) else None


def shelve(shelf: Any, slot: int, item: Any) -> Any:
    """Put an item in a slot, which may be the first past the end."""
    if slot < len(shelf):
        shelf[slot] = item
    else:
        shelf.append(item)
    return shelf


@overload(new_container)
def _new_container(kind):  # type: ignore[no-untyped-def]  # Numba compares the signatures, annotations included
    made = kind.instance_type
    if isinstance(made, types.DictType):
        key, value = made.key_type, made.value_type
        return lambda kind: Dict.empty(key, value)
    item = made.dtype
    if isinstance(made, types.ListType):
        return lambda kind: List.empty_list(item)

    def reflected(kind):  # type: ignore[no-untyped-def]
        items = [placeholder(item)]
        items.clear()
        return items

    def unordered(kind):  # type: ignore[no-untyped-def]
        items = {placeholder(item)}
        items.clear()
        return items

    return unordered if isinstance(made, types.Set) else reflected


@overload(fetch)
def _fetch(shelf, slot):  # type: ignore[no-untyped-def]
    item = shelf.dtype
    return lambda shelf, slot: shelf[slot] if slot < len(shelf) else placeholder(item)


overload(touch)(lambda array: lambda array: None)
overload(address)(lambda array: lambda array: np.int64(array.ctypes.data))
overload(shelve, strict=False)(lambda shelf, slot, item: shelve)
