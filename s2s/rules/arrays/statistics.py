"""Variances, averages and covariances, and the reductions that skip NaN."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.reductions import accumulator_type, squared_modulus
from s2s.rules.arrays.registry import implements, inlined
from s2s.rules.arrays.tuples import flattened


@inlined
def root(square: Any) -> Any:
    """A square root whose derivative at zero is zero, as that of `abs` is."""
    return 0 * square if square == 0 else np.sqrt(square)


@implements(np.var, "var")
def var(a: Any) -> Any:
    if a.size == 0:
        raise ZeroDivisionError("division by zero")
    mean, total = np.mean(a), 0.0
    for x in a.flat:
        total += squared_modulus(x - mean)
    return total / a.size


@implements(np.std, "std")
def std(a: Any) -> Any:
    return abs(a - a) * 1.0 if np.isscalar(a) else root(np.var(a))  # type: ignore[operator]


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if axis is not None:
        raise TypeError("Numba does not support average with axis.")
    a = np.asarray(a)
    if weights is None:
        return np.mean(a)
    weights = np.asarray(weights)
    if weights.ndim != 1 and a.shape != weights.shape:
        raise TypeError("1D weights expected when shapes of a and weights differ.")
    total = np.sum(weights)
    if total == 0:
        raise ZeroDivisionError("Weights sum to zero, can't be normalized.")
    return np.sum(a * weights) / total


@inlined
def _variables(m: Any, rowvar: bool, paired: bool) -> Any:
    """A copy with one variable in each row."""
    m = np.asarray(m)
    table = m if m.ndim == 2 else flattened(m)[None, :]
    return table.copy() if rowvar or (paired and table.shape[0] == 1) else table.T.copy()


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    if isinstance(m, np.ndarray) and m.ndim == 2 and m.shape[0] == 1:
        raise RuntimeError("2D array containing a single row is unsupported. Pass the row as a 1D array.")
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integral value")
    table = _variables(m, rowvar, y is not None)
    if y is not None:
        table = np.concatenate((table, _variables(y, rowvar, True)))
    table = table.astype(np.result_type(table, np.float64))
    for row in table:
        row -= np.mean(row)
    freedom = max(table.shape[1] - ((0 if bias else 1) if ddof is None else int(ddof)), 0)
    out = (table @ np.conj(table).T) * (1 / freedom)
    if y is None and np.asarray(m).ndim < 2:
        return np.array(out[0, 0] if out.size else np.nan)
    return out


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    c = np.cov(x, y, rowvar)
    if c.ndim == 0:
        return c[()] / c[()]
    spread = np.sqrt(np.diag(c).real)
    for i, j in np.ndindex(c.shape):
        r = c[i, j] / spread[i] / spread[j]
        c[i, j] = r / abs(r) if abs(r) > 1 else r
    return c


@implements(np.nansum)
def nansum(a: Any) -> Any:
    total = accumulator_type(a).type(0)
    for x in a.flat:
        if x == x:
            total += x
    return total


@implements(np.nanprod)
def nanprod(a: Any) -> Any:
    product = accumulator_type(a).type(1)
    for x in a.flat:
        if x == x:
            product *= x
    return product


@implements(np.nancumsum)
def nancumsum(a: Any) -> Any:
    return np.cumsum(np.where(a == a, a, a.dtype.type(0)))


@implements(np.nancumprod)
def nancumprod(a: Any) -> Any:
    return np.cumprod(np.where(a == a, a, a.dtype.type(1)))


@implements(np.nanmean)
def nanmean(a: Any) -> Any:
    total = 0.0
    for x in a.flat:
        if x == x:
            total += x
    return np.divide(total, np.sum(a == a))


@implements(np.nanvar)
def nanvar(a: Any, axis: None = None, dtype: None = None, out: None = None, ddof: int = 0) -> Any:
    mean, total, count = np.nanmean(a), 0.0, np.sum(a == a)
    for x in a.flat:
        if x == x:
            total += squared_modulus(x - mean)
    return total / (count - ddof) if count > ddof else np.nan


@implements(np.nanstd)
def nanstd(a: Any, axis: None = None, dtype: None = None, out: None = None, ddof: int = 0) -> Any:
    return root(np.nanvar(a, ddof=ddof))


@inlined
def _numbers_or_first(a: Any) -> Any:
    flat = flattened(a)
    chosen = flat == flat
    if flat.size and not chosen.any():
        chosen[0] = True
    return flat[chosen]


@implements(np.nanmax)
def nanmax(a: Any) -> Any:
    return np.max(_numbers_or_first(a))


@implements(np.nanmin)
def nanmin(a: Any) -> Any:
    return np.min(_numbers_or_first(a))
