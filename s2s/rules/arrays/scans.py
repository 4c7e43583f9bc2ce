"""Running sums and products, differences and what undoes them."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.reductions import accumulator_type
from s2s.rules.arrays.registry import implements
from s2s.rules.arrays.tuples import checked_axis, flattened, replaced


@implements(np.cumsum, "cumsum")
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    if dtype is None:
        dtype = accumulator_type(a)
    if axis is not None:
        axis = checked_axis(axis, a.ndim)
    if axis is None or a.ndim == 1:
        out, total = np.empty(a.size, dtype), dtype.type(0)
        for k, x in enumerate(a.flat):
            total += dtype.type(x)
            out[k] = total
        return out
    out = np.empty(a.shape, dtype)
    for index in np.ndindex(a.shape):
        out[index] = a[index]
        if index[axis] > 0:
            out[index] += out[replaced(index, axis, index[axis] - 1)]
    return out


@implements(np.cumprod, "cumprod")
def cumprod(a: Any) -> Any:
    out, product = np.empty(a.size, accumulator_type(a)), accumulator_type(a).type(1)
    for k, x in enumerate(a.flat):
        product *= x
        out[k] = product
    return out


@implements(np.diff)
def diff(a: Any, n: int = 1) -> Any:
    if n < 0:
        raise ValueError("diff(): order must be non-negative")
    size = max(a.shape[-1] - n, 0)
    out = np.empty((*a.shape[:-1], size), a.dtype)
    for index in np.ndindex(a.shape[:-1]):
        if n == 1:
            for i in range(size):
                out[(*index, i)] = a[(*index, i + 1)] - a[(*index, i)]
        else:
            work = a[index].copy()
            for order in range(1, n + 1):
                for i in range(work.size - order):
                    work[i] = work[i + 1] - work[i]
            out[index] = work[:size]
    return out


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    out = np.diff(flattened(ary))
    if to_begin is not None:
        out = np.concatenate((flattened(to_begin).astype(out.dtype), out))
    if to_end is not None:
        out = np.concatenate((out, flattened(to_end).astype(out.dtype)))
    return out


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    y = np.asarray(y)
    widths = dx if x is None else np.diff(np.asarray(x))
    if y.ndim == 1 and np.ndim(np.asarray(widths)) <= 1:
        return np.sum(widths * ((y[1:] + y[:-1]) / 2.0))
    return np.sum(widths * ((y[..., 1:] + y[..., :-1]) / 2.0), -1)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: int = -1, period: Any = 2 * np.pi) -> Any:
    if axis != -1:
        raise ValueError('Value for argument "axis" is not supported')
    p = np.asarray(p)
    out = p.astype(np.result_type(p, period))
    half = period / 2 if out.dtype.kind == "f" else period // 2
    for index in np.ndindex(p.shape[:-1]):
        correction = 0 * half
        for i in range(1, p.shape[-1]):
            step = p[(*index, i)] - p[(*index, i - 1)]
            wrapped = (step + half) % period - half
            if wrapped == -half and step > 0 and 2 * half == period:
                wrapped += period
            if not abs(step) < (period / 2 if discont is None else discont):
                correction += wrapped - step
            out[(*index, i)] += correction
    return out
