"""Sorting, order statistics and sets. Numba finds the order, and the derivative follows the elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.registry import implements, inlined
from s2s.rules.arrays.tuples import flattened


@implements(np.sort)
def sort(a: Any) -> Any:
    out = np.empty(a.shape, a.dtype)
    for index in np.ndindex(a.shape[:-1]):
        order = np.argsort(a[index])
        for i in range(order.size):
            out[(*index, i)] = a[(*index, order[i])]
    return out


@implements("sort")
def sort_in_place(a: Any) -> None:
    a[...] = np.sort(a)


@implements(np.partition)
def partition(a: Any, kth: Any) -> Any:
    a = np.asarray(a)
    out, order = np.empty_like(a), np.argpartition(a, kth)
    for index in np.ndindex(a.shape):
        out[index] = a[(*index[:-1], order[index])]
    return out


@inlined
def _middle(flat: Any) -> Any:
    if flat.size == 0:
        return np.nan
    order, half = np.argsort(flat), flat.size // 2
    return flat[order[half]] if flat.size % 2 else (flat[order[half - 1]] + flat[order[half]]) / 2


@inlined
def _numbers(a: Any) -> Any:
    flat = flattened(a)
    return flat[flat == flat]


@implements(np.median)
def median(a: Any) -> Any:
    return _middle(flattened(a))


@implements(np.nanmedian)
def nanmedian(a: Any) -> Any:
    return _middle(_numbers(a))


@inlined
def _percentiles(flat: Any, q: Any, whole: float) -> Any:
    """`whole` is the `q` of the largest element."""
    levels, order, n = flattened(q), np.argsort(flat), flat.size
    out = np.full(levels.size, np.nan)
    for i in range(levels.size):
        if not 0 <= levels[i] <= whole:
            raise ValueError("Quantiles must be in the range [0, 1], and percentiles in [0, 100]")
        if n == 0 or np.isnan(flat[order[-1]]):
            continue
        rank = 1 + (n - 1) * (levels[i] * (100 / whole) / 100)
        below = min(int(rank), n)
        if n == 1 or levels[i] == whole:
            out[i] = flat[order[-1]] if np.isfinite(flat[order[-1]]) else np.nan
        elif levels[i] == 0:
            out[i] = flat[order[0]] if np.isfinite(flat[order[1]]) else np.nan
        else:
            share = rank - below
            out[i] = flat[order[below - 1]] * (1 - share) + flat[order[min(below, n - 1)]] * share
    return out[0] if np.asarray(q).ndim == 0 else out


@implements(np.percentile)
def percentile(a: Any, q: Any) -> Any:
    return _percentiles(flattened(a), q, 100.0)


@implements(np.quantile)
def quantile(a: Any, q: Any) -> Any:
    return _percentiles(flattened(a), q, 1.0)


@implements(np.nanpercentile)
def nanpercentile(a: Any, q: Any) -> Any:
    return _percentiles(_numbers(a), q, 100.0)


@implements(np.nanquantile)
def nanquantile(a: Any, q: Any) -> Any:
    return _percentiles(_numbers(a), q, 1.0)


@implements(np.unique)
def unique(ar: Any) -> Any:
    ordered = np.sort(flattened(ar))
    first = np.ones(ordered.size, np.bool_)
    for i in range(1, ordered.size):
        first[i] = ordered[i] != ordered[i - 1] and ordered[i - 1] == ordered[i - 1]
    return ordered[first]


@inlined
def _as_set(a: Any, assume_unique: bool) -> Any:
    return flattened(a).copy() if assume_unique else np.unique(np.asarray(a))


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.append(ar1, ar2))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    both = np.sort(np.append(_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)))
    return both[:-1][both[1:] == both[:-1]]


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    both = np.sort(np.append(_as_set(ar1, assume_unique), _as_set(ar2, assume_unique)))
    alone = np.ones(both.size, np.bool_)
    for i in range(1, both.size):
        if both[i] == both[i - 1]:
            alone[i] = alone[i - 1] = False
    return both[alone]


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    first = _as_set(ar1, assume_unique)
    return first[~np.isin(first, flattened(ar2))]
