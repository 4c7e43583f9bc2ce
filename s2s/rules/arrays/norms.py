"""Norms of vectors and matrices. The derivative of a norm at zero is zero."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.reductions import squared_modulus
from s2s.rules.arrays.registry import implements, inlined

_SAFE = 2.0**900  # between this and its inverse, a sum of squares has lost nothing to overflow or underflow
_RESCALE = 2.0**600


@inlined
def _real_type(x: Any) -> Any:
    return np.result_type(abs(x.dtype.type(0)))


def _rescaled_length(x: Any, factor: float) -> float:
    total = 0.0
    for z in x.flat:
        total += squared_modulus(z * factor)
    return 0.0 if total == 0 else np.sqrt(total) / factor


@implements(np.linalg.norm, streams=True)
def norm(x: Any, ord: Any = None) -> Any:
    if ord is not None:
        return np.float64(0 if x.size == 0 else _vector_norm(x, ord) if x.ndim == 1 else _matrix_norm(x, ord))
    total = 0.0
    for z in x.flat:
        total += squared_modulus(z * 1.0)
    length = (
        np.sqrt(total) if 1 / _SAFE < total < _SAFE else _rescaled_length(x, _RESCALE if total < 1 else 1 / _RESCALE)
    )
    return _real_type(x).type(length) if x.ndim == 1 else length


@inlined
def _extreme(values: Any, greatest: bool, best: Any) -> Any:
    """Unlike `np.max`, Numba's norms pass over a NaN that is not their first candidate."""
    for value in values:
        if value > best if greatest else value < best:
            best = value
    return best


@inlined
def _vector_norm(x: Any, order: Any) -> Any:
    if order == 2:
        return np.linalg.norm(x)
    if abs(order) == np.inf:
        return _extreme(np.abs(x), order > 0, abs(x[0]))
    if order == 0:
        return 1.0 * np.sum(x != 0)
    total = 0.0
    for z in x:
        total += abs(z) if order == 1 else abs(z) ** order
    return total if order == 1 or total == 0 else total ** (1.0 / order)


@inlined
def _matrix_norm(x: Any, order: Any) -> Any:
    if abs(order) == 2:
        return np.linalg.svd(x, False)[1][0 if order > 0 else -1]
    if abs(order) != 1 and abs(order) != np.inf:
        raise ValueError("Invalid norm order for matrices.")
    sums = np.sum(np.abs(x) * 1.0, 0 if abs(order) == 1 else 1)
    return _extreme(sums, order > 0, 0.0 if order > 0 else 1.0 * np.finfo(_real_type(x)).max)


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    order = 2 if p is None else p
    if abs(order) == 2:
        s = np.linalg.svd(x, False)[1]
        ratio = s[0] / s[-1] if order > 0 else s[-1] / s[0]
    else:
        ratio = np.linalg.norm(x, order) * np.linalg.norm(np.linalg.inv(x), order)
    return np.inf if np.isnan(ratio) else ratio
