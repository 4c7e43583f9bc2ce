"""Interpolation, convolution and bins."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.registry import implements, inlined
from s2s.rules.arrays.statics import native


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any) -> Any:
    knots, values = np.asarray(xp), np.asarray(fp)
    if len(knots) == 0:
        raise ValueError("array of sample points is empty")
    if len(knots) != len(values):
        raise ValueError("fp and xp are not of the same size.")
    if np.isscalar(x):
        return _interpolated(np.float64(x), knots, values)  # type: ignore[arg-type]
    points = np.asarray(x)
    out = np.empty(points.shape, np.result_type(values, np.float64))
    for index in np.ndindex(points.shape):
        out[index] = _interpolated(np.float64(points[index]), knots, values)
    return out


def _last_not_above(knots: Any, x: float) -> int:
    low, high = 0, len(knots)
    while low < high:
        middle = (low + high) // 2
        if x >= knots[middle]:
            low = middle + 1
        else:
            high = middle
    return low - 1


@inlined
def _interpolated(x: float, knots: Any, values: Any) -> Any:
    """At a knot the slope is that of the piece to its right."""
    dtype, j = np.result_type(values, np.float64), _last_not_above(knots, x)
    left = dtype.type(values[max(j, 0)])
    if j < 0 or j == len(knots) - 1:
        return dtype.type(x) if x != x and len(knots) > 1 else left
    right = dtype.type(values[j + 1])
    y = (right - left) / (np.float64(knots[j + 1]) - knots[j]) * (x - knots[j]) + left
    if y != y:  # one end is not finite
        return left if x == knots[j] or left == right else left + right
    return y


@inlined
def _sliding(a: Any, v: Any, mode: str, backwards: bool) -> Any:
    """The products of `v` with each window of `a`, which is no shorter."""
    if len(v) == 0:
        raise ValueError("neither array can be empty")
    if mode not in ("valid", "full", "same"):
        raise ValueError("Invalid 'mode', valid are 'full', 'same', 'valid'")
    n = len(v)
    before = 0 if mode == "valid" else n - 1 if mode == "full" else n // 2
    length = len(a) - n + 1 if mode == "valid" else len(a) + n - 1 if mode == "full" else len(a)
    out = np.empty(length, np.result_type(a, v))
    for i in range(length):
        total = out.dtype.type(0)
        for k in range(max(0, before - i), min(n, len(a) + before - i)):
            total += a[i + k - before] * v[k]
        out[length - 1 - i if backwards else i] = total
    return out


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    return _sliding(v, a[::-1], mode, False) if len(a) < len(v) else _sliding(a, v[::-1], mode, False)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    v = np.conj(v) if np.iscomplexobj(v) else v
    return _sliding(v, a, mode, True) if len(a) < len(v) else _sliding(a, v, mode, False)


@implements(np.bincount)
def bincount(a: Any, weights: Any = None, minlength: int = 0) -> Any:
    if weights is not None and len(a) != len(weights):
        raise ValueError("bincount(): weights and list don't have the same length")
    if minlength < 0:
        raise ValueError("'minlength' must not be negative")
    length = minlength
    for i in range(len(a)):
        if a[i] < 0:
            raise ValueError("bincount(): first argument must be non-negative")
        length = max(length, np.int64(a[i]) + 1)  # type: ignore[assignment]
    out = np.zeros(length, np.int64 if weights is None else np.float64)
    for i in range(len(a)):
        out[a[i]] += 1 if weights is None else weights[i]
    return out


@implements(np.histogram, inline=True)
def histogram(a: Any, bins: Any = 10, range: Any = None) -> Any:
    counts = native(np.histogram, a, bins, range)[0].copy()
    if not np.isscalar(bins):
        return counts, bins
    low, high = (np.min(a), np.max(a)) if range is None else range
    return counts, np.linspace(low, high, bins + 1)  # type: ignore[arg-type, operator]
