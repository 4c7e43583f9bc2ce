"""Sums, products and extremes along axes."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from s2s.host.rules.kinds import Term, axes_of, composite, constant, primitive

_A = np.ndarray


def _spread(a: Any, axis: Any, keepdims: bool) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The axes of a reduction, and the shape of its result with them kept."""
    shape = np.shape(a)
    axes = axes_of(axis, len(shape))
    return axes, tuple([1 if k in axes else length for k, length in enumerate(shape)])


@primitive(np.sum, _A.sum, operands="a where")
def _sum(
    y: Any, a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, initial: Any = 0,
    where: Any = True,
) -> list[Term]:  # fmt: skip
    if axis is None and where is True:
        whole = Term(a, functools.partial(np.sum, keepdims=True) if keepdims else np.sum)
        return [whole] if type(initial) is int else [whole, Term(initial)]
    (axes, kept), shape, mask = _spread(a, axis, keepdims), np.shape(a), np.array(where)

    def push(d: Any) -> Any:
        return np.sum(d, axes, keepdims=keepdims, where=mask)

    def pull(g: Any) -> Any:
        g = np.reshape(g, kept)
        return _everywhere(g if where is True else np.where(mask, g, 0), shape)

    return [Term(a, push, pull), Term(initial)]


def _everywhere(g: Any, shape: tuple[int, ...]) -> Any:
    return g if not np.ndim(g) else np.broadcast_to(g, shape)


@composite(np.mean, _A.mean, operands="a")
def _mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    total = np.sum(a, axis, dtype, keepdims=keepdims, where=where)
    if where is True:
        return total / (np.size(a) // max(np.size(total), 1))
    return total / np.sum(np.broadcast_to(where, np.shape(a)), axis, total.dtype, keepdims=keepdims)


@composite(_A.var, np.var, operands="a")
def _var(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: bool = False, *,
    where: Any = True, mean: Any = None, correction: Any = None,
) -> Any:  # fmt: skip
    gap = a - (np.mean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean)
    total = np.sum(
        gap.real**2 + gap.imag**2 if np.iscomplexobj(gap) else gap * gap, axis, dtype, None, keepdims, 0, where
    )
    count = np.sum(np.broadcast_to(where, np.shape(a)), axis, keepdims=keepdims) - (correction or ddof)
    return total / np.maximum(count, 0).astype(total.dtype)


@composite(_A.std, np.std, operands="a")
def _std(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *others: Any, **options: Any) -> Any:
    return np.sqrt(np.var(a, axis, dtype, None, *others, **options))


def _rows(a: Any, axes: tuple[int, ...]) -> Any:
    """The array with these axes moved last, and made one."""
    a = np.asarray(a)
    others = [k for k in range(a.ndim) if k not in axes]
    return a.transpose(*others, *axes).reshape(*[a.shape[k] for k in others], math.prod(a.shape[k] for k in axes))


def _extreme(find: Any, combine: Any, functions: tuple[Any, ...]) -> None:
    @composite(*functions, operands="a")
    def extreme(
        a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        if axis is None and not keepdims and initial is None and where is True and np.ndim(a):
            return a[np.unravel_index(find(a), a.shape)]
        if where is not True:
            if initial is None:
                raise ValueError("a reduction with no identity needs `initial` to use `where`")
            a = np.where(where, a, initial)
        axes, kept = _spread(a, axis, keepdims)
        rows = _rows(a, axes)
        result = np.take_along_axis(rows, find(rows, -1, keepdims=True), -1)
        result = result.reshape(kept if keepdims else rows.shape[:-1])[()]
        return result if initial is None else combine(result, initial)


_extreme(np.argmax, np.maximum, (np.max, np.amax, _A.max))
_extreme(np.argmin, np.minimum, (np.min, np.amin, _A.min))


@composite(np.prod, _A.prod, operands="a")
def _prod(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, initial: Any = 1,
    where: Any = True,
) -> Any:  # fmt: skip
    """Multiplies in pairs, with no division, so that zeros need no care."""
    axes, kept = _spread(a, axis, keepdims)
    rows = _rows(np.asarray(a if where is True else np.where(where, a, 1), dtype), axes)
    shape = kept if keepdims else rows.shape[:-1]
    while rows.shape[-1] > 1:
        half = rows.shape[-1] // 2
        rows = np.concatenate([rows[..., :half] * rows[..., half : 2 * half], rows[..., 2 * half :]], -1)
    return rows.reshape(shape)[()] * initial


@primitive(np.cumsum, _A.cumsum)
def _cumsum(y: Any, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> list[Term]:
    shape, along = np.shape(a), 0 if axis is None else axis

    def pull(g: Any) -> Any:
        return np.flip(np.cumsum(np.flip(g, along), along), along).reshape(shape)

    return [Term(a, lambda d: np.cumsum(d, axis), pull)]


@composite(np.cumprod, _A.cumprod, operands="a")
def _cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    result = np.array(np.ravel(a) if axis is None else a, dtype)
    rows, shift = np.moveaxis(result, axis or 0, 0), 1
    while shift < len(rows):
        rows[shift:] *= rows[:-shift]
        shift *= 2
    return result


@composite(_A.trace)
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> Any:
    return a.diagonal(offset, axis1, axis2).sum(-1, dtype)


@primitive(np.bincount, operands="x weights")
def _bincount(y: Any, x: Any, weights: Any = None, minlength: int = 0) -> list[Term]:
    return [Term(weights, lambda d, x: np.bincount(x, d, minlength), lambda g, x: g[x], (x,))]


@composite(np.histogram, operands="a weights")
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    a, edges = np.ravel(a), _edges(a, bins, range)
    if np.ndim(bins):
        edges = np.array(bins)
    else:
        low, high = (a.min(), a.max()) if range is None else range
        edges = np.linspace(low - 0.5 * (low == high), high + 0.5 * (low == high), len(edges))
    inside = (a >= edges[0]) & (a <= edges[-1])
    index = np.minimum(np.searchsorted(edges, a[inside], "right") - 1, len(edges) - 2)
    counts = np.bincount(index, None if weights is None else np.ravel(weights)[inside], len(edges) - 1)
    return counts / np.diff(edges) / counts.sum() if density else counts, edges


def _edges(a: Any, bins: Any, limits: Any) -> Any:
    return np.histogram_bin_edges(a, bins, limits)


constant(_edges)
