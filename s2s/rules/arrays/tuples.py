"""Helpers on shapes and indices, for any rank. Each recursion ends while it is lowered."""

from __future__ import annotations

from typing import Any

from s2s.rules.arrays.registry import inlined


@inlined
def without(items: Any, axis: int) -> Any:
    """The tuple without the item at `axis`, which need not be a constant."""
    if axis < -len(items) or axis >= len(items):
        raise ValueError("axis is out of bounds for the array")
    return _without(items, axis % len(items))


@inlined
def _without(items: Any, axis: int) -> Any:
    if len(items) == 1:
        return ()
    return (items[0] if axis > 0 else items[1], *_without(items[1:], axis - 1))


@inlined
def unravel(position: int, shape: Any) -> Any:
    """The index of the element at a position in C order."""
    if len(shape) <= 1:
        return (position,)[: len(shape)]
    return (*unravel(position // shape[-1], shape[:-1]), position % shape[-1])


@inlined
def element(a: Any, position: Any) -> Any:
    return a[unravel(position, a.shape)]
