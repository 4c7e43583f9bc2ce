"""Shelves: tables of references, on which lists, dicts and jitclasses keep their arrays."""

from __future__ import annotations

from typing import Any

from numba import types
from numba.extending import overload
from numba.typed import Dict, List

from s2s.runtime.shapes import placeholder


def new_container(kind: Any) -> Any:
    """An empty list or dict of this Numba type."""
    return {} if isinstance(kind, types.DictType) else []


def fetch(shelf: Any, slot: int) -> Any:
    return shelf[slot]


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

    return reflected


overload(fetch)(lambda shelf, slot: lambda shelf, slot: shelf[slot])
overload(shelve, strict=False)(lambda shelf, slot, item: shelve)
