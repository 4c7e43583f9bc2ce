"""Sums, products and extremes."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.registry import implements, inlined
from s2s.rules.arrays.statics import fortran, is_constant, unrolled
from s2s.rules.arrays.tuples import element, without


@inlined
def accumulator_type(a: Any) -> Any:
    dtype = np.result_type(a)
    return np.int64 if dtype.kind in ("b", "i") else np.uint64 if dtype.kind == "u" else dtype


@inlined
def squared_modulus(z: Any) -> Any:
    return z.real * z.real + z.imag * z.imag if np.iscomplexobj(z) else z * z


@implements(np.sum, "sum", streams=True)
def sum_of(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    if np.isscalar(a):
        return _scalar_total(a, dtype)
    if dtype is None:
        dtype = accumulator_type(a)
    if isinstance(axis, tuple):
        return _sum_over(a, axis, dtype) if len(axis) else a.astype(dtype)
    if axis is not None and (axis < -a.ndim or axis >= a.ndim):
        raise np.exceptions.AxisError("axis is out of bounds for the array")
    if axis is None or a.ndim == 1:
        total = dtype.type(0)
        for x in a.flat:
            total += dtype.type(x)
        return dtype.type(total)  # a sum of narrow integers has grown wide
    if is_constant(axis) and axis % a.ndim == a.ndim - 1 and not fortran(a):
        return _row_totals(a, dtype)
    out = np.zeros(without(a.shape, axis), dtype)
    for index in np.ndindex(a.shape):
        out[without(index, axis)] += a[index]
    return out


@inlined
def _row_totals(a: Any, dtype: Any) -> Any:
    """Each in a variable, so that its loop can fuse with the one that makes the row."""
    out = np.empty(a.shape[:-1], dtype)
    for index in np.ndindex(out.shape):
        total = dtype.type(0)
        for k in range(a.shape[-1]):
            total = dtype.type(total + a[(*index, k)])
        out[index] = total
    return out


@inlined
def _scalar_total(x: Any, dtype: Any) -> Any:
    if dtype is None:
        dtype = accumulator_type(x)
    return dtype.type(x)


@inlined
def _sum_over(a: Any, axes: Any, dtype: Any) -> Any:
    partial = np.sum(a, axes[0], dtype)
    if len(axes) == 1:
        return partial
    first, rest = axes[0] % a.ndim, axes[:0]
    for axis in unrolled(axes[1:]):
        if axis < -a.ndim or axis >= a.ndim:
            raise np.exceptions.AxisError("axis is out of bounds for the array")
        if axis % a.ndim == first:
            raise ValueError("duplicate value in 'axis'")
        rest = (*rest, axis % a.ndim - (1 if axis % a.ndim > first else 0))
    return _sum_over(partial, rest, dtype)


@implements(np.prod, "prod", streams=True)
def product_of(a: Any) -> Any:
    if np.isscalar(a):
        return _scalar_total(a, None)
    product = accumulator_type(a).type(1)
    for x in a.flat:
        product *= x
    return product


@implements(np.mean, "mean", streams=True)
def mean_of(a: Any) -> Any:
    dtype = np.result_type(a) if np.result_type(a).kind in ("f", "c") else np.float64
    if np.isscalar(a):
        return dtype.type(a)  # type: ignore[union-attr]
    total = dtype.type(0)  # type: ignore[union-attr]
    for x in a.flat:
        total += x
    return dtype.type(np.divide(total, a.size))  # type: ignore[union-attr]


@implements(np.max, np.amax, "max", inline=True)
def largest(a: Any) -> Any:
    if np.isscalar(a):
        return a
    if a.size == 0:
        raise ValueError("zero-size array to reduction operation maximum which has no identity")
    return element(a, _extreme_complex(a, 1) if np.iscomplexobj(a) else np.argmax(a))


@implements(np.min, np.amin, "min", inline=True)
def smallest(a: Any) -> Any:
    if np.isscalar(a):
        return a
    if a.size == 0:
        raise ValueError("zero-size array to reduction operation minimum which has no identity")
    return element(a, _extreme_complex(a, -1) if np.iscomplexobj(a) else np.argmin(a))


def _extreme_complex(a: Any, sign: int) -> Any:
    """The position of the largest `sign * a`, by real part and then by imaginary part."""
    best, found = sign * element(a, 0), 0
    for position, x in enumerate(a.flat):
        z = sign * x
        if z.real > best.real or (z.real == best.real and z.imag > best.imag):
            best, found = z, position
    return found


@implements(np.ptp)
def peak_to_peak(a: Any) -> Any:
    a = np.asarray(a)
    spread = np.max(a) - np.min(a)
    return spread if a.dtype.kind in ("i", "u") else np.result_type(a, np.float64).type(spread)


@implements(sum, inline=True)
def builtin_sum(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


@inlined
def _best(pick: Any, items: Any, complaint: str) -> Any:
    if len(items) == 0:
        raise ValueError(complaint)
    best = items[0]
    for item in items:
        best = pick(best, item)
    return best


@implements(max, inline=True)
def builtin_max(items: Any) -> Any:
    return _best(max, items, "max() arg is an empty sequence")


@implements(min, inline=True)
def builtin_min(items: Any) -> Any:
    return _best(min, items, "min() arg is an empty sequence")
