"""Sums, products and extremes."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.registry import implements
from s2s.rules.arrays.tuples import element, without


@implements(np.sum, "sum", streams=True)
def sum_of(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    if dtype is None:
        dtype = np.int64 if a.dtype.kind in ("b", "i") else np.uint64 if a.dtype.kind == "u" else a.dtype
    if axis is None or a.ndim == 1:
        total = dtype.type(0)
        for x in a.flat:
            total += dtype.type(x)
        return total
    out = np.zeros(without(a.shape, axis), dtype)
    for index in np.ndindex(a.shape):
        out[without(index, axis)] += a[index]
    return out


@implements(np.prod, "prod", streams=True)
def product_of(a: Any) -> Any:
    product = a.dtype.type(1) if a.dtype.kind in ("f", "c") else 1
    for x in a.flat:
        product *= x
    return product


@implements(np.mean, "mean", streams=True)
def mean_of(a: Any) -> Any:
    total = a.dtype.type(0) if a.dtype.kind in ("f", "c") else 0.0
    for x in a.flat:
        total += x
    return total / a.size


@implements(np.max, np.amax, "max", inline=True)
def largest(a: Any) -> Any:
    if a.size == 0:
        raise ValueError("zero-size array to reduction operation maximum which has no identity")
    return element(a, np.argmax(a))


@implements(np.min, np.amin, "min", inline=True)
def smallest(a: Any) -> Any:
    if a.size == 0:
        raise ValueError("zero-size array to reduction operation minimum which has no identity")
    return element(a, np.argmin(a))


@implements(sum, inline=True)
def builtin_sum(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


@implements(max, inline=True)
def builtin_max(items: Any) -> Any:
    if len(items) == 0:
        raise ValueError("max() arg is an empty sequence")
    best = items[0]
    for item in items:
        best = max(best, item)
    return best


@implements(min, inline=True)
def builtin_min(items: Any) -> Any:
    if len(items) == 0:
        raise ValueError("min() arg is an empty sequence")
    best = items[0]
    for item in items:
        best = min(best, item)
    return best
