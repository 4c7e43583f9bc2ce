"""Helpers on shapes and indices, for any rank. Each recursion ends while it is lowered."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.registry import inlined


@inlined
def without(items: Any, axis: int) -> Any:
    """The tuple without the item at `axis`, which need not be a constant."""
    return _without(items, checked_axis(axis, len(items)))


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


@inlined
def replaced(items: Any, axis: int, value: Any) -> Any:
    """The tuple with another item at `axis`, which is not negative and need not be a constant."""
    if len(items) == 0:
        return ()
    return (value if axis == 0 else items[0], *replaced(items[1:], axis - 1, value))


@inlined
def inserted(items: Any, axis: int, value: Any) -> Any:
    """The tuple with one more item, at `axis`."""
    if len(items) == 0:
        return (value,)
    first = value if axis == 0 else items[0]
    return (first, *inserted(items[1:], max(axis - 1, 0), items[0] if axis == 0 else value))


@inlined
def checked_axis(axis: int, ndim: int) -> Any:
    """The axis, counted from the front."""
    if axis < -ndim or axis >= ndim:
        raise ValueError("axis is out of bounds for the array")
    return axis % ndim


@inlined
def position_of(index: Any, shape: Any) -> Any:
    """The position in C order of the element at an index."""
    if len(index) <= 1:
        return (*index, 0)[0]
    return position_of(index[:-1], shape[:-1]) * shape[-1] + index[-1]


@inlined
def flattened(a: Any) -> Any:
    """The elements of an array, a tuple or a number along one axis, to be read only."""
    a = np.asarray(a)
    return a if a.ndim == 1 else a.ravel()
