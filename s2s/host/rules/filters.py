"""The linear filters of `scipy.ndimage`, as sums of shifted copies of the padded input."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.ndimage import _nd_image

from s2s.host.rules.kinds import Unsupported, composite

_MODES = ("nearest", "wrap", "reflect", "mirror", "constant", "wrap", "constant")  # by SciPy's codes


def _folded(index: Any, n: int, mode: str) -> Any:
    """The element that stands at each position beyond the ends."""
    if mode == "wrap":
        return index % n
    if mode in ("reflect", "mirror"):
        period = 2 * n if mode == "reflect" else max(2 * n - 2, 1)
        return np.minimum(index % period, period - (mode == "reflect") - index % period)
    return np.clip(index, 0, n - 1)


def padded(a: Any, widths: Any, mode: str, fill: Any) -> Any:
    for axis, (before, after) in enumerate(widths):
        if before or after:
            n = a.shape[axis]
            index = np.arange(-before, n + after)
            a = a.take(_folded(index, n, mode), axis)
            if mode == "constant":
                np.moveaxis(a, axis, 0)[(index < 0) | (index >= n)] = fill
    return a


def slid(a: Any, weights: Any) -> Any:
    """The weighted sum at each place where the weights lie wholly within the array."""
    shape = [n - k + 1 for n, k in zip(a.shape, weights.shape, strict=True)]
    total = 0
    for corner in np.ndindex(weights.shape):
        total = total + weights[corner] * a[tuple([slice(k, k + n) for k, n in zip(corner, shape, strict=True)])]
    return total


@composite(_nd_image.correlate)
def _correlate(a: Any, weights: Any, result: Any, mode: int, fill: Any, origins: Any) -> None:
    widths = [(k // 2 + origin, (k - 1) // 2 - origin) for k, origin in zip(weights.shape, origins, strict=True)]
    result[...] = slid(padded(a.astype(float), widths, _MODES[mode], fill), weights)


@composite(_nd_image.correlate1d)
def _correlate1d(a: Any, weights: Any, axis: int, result: Any, mode: int, fill: Any, origin: int) -> None:
    on = np.arange(a.ndim) == axis
    _correlate(a, weights.reshape(np.where(on, len(weights), 1)), result, mode, fill, on * origin)


@composite(_nd_image.uniform_filter1d)
def _uniform(a: Any, size: int, axis: int, result: Any, mode: int, fill: Any, origin: int) -> None:
    _correlate1d(a, np.full(size, 1 / size), axis, result, mode, fill, origin)


@composite(_nd_image.spline_filter1d)
def _prefilter(a: Any, order: int, axis: int, result: Any, mode: int) -> None:
    matrix = np.empty((a.shape[axis],) * 2)
    _nd_image.spline_filter1d(np.eye(len(matrix)), order, 1, matrix, mode)
    result[...] = np.moveaxis(np.moveaxis(a, axis, -1) @ matrix, -1, axis)


@composite(ndimage.map_coordinates, operands="input coordinates")
def _sampled(
    input: Any, coordinates: Any, output: Any = None, order: int = 3, mode: str = "constant", cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:  # fmt: skip
    exact = ("constant", "mirror", "grid-wrap") + ("nearest", "reflect") * (order == 1)
    if order not in (1, 3) or mode not in exact or output is not None or input.dtype.kind != "f":
        raise Unsupported(f"order={order} with mode={mode!r}, an `output`, or an input that is not of floats")
    values = ndimage.spline_filter(input, order, mode=mode) if prefilter and order > 1 else input
    fold, axes, outside = {"constant": "mirror", "grid-wrap": "wrap"}.get(mode, mode), [], False
    for x, n in zip(coordinates, input.shape, strict=True):
        cell = np.floor(x).astype(np.intp) - (x == n - 1) * (mode == "constant")
        u, first, outside = x - cell, cell - order // 2, outside | (x < 0) | (x > n - 1)
        v = 1 - u
        weights = (
            (v, u) if order == 1 else (v**3 / 6, 2 / 3 - u * u * (1 + v) / 2, 2 / 3 - v * v * (1 + u) / 2, u**3 / 6)
        )
        axes.append([(_folded(first + k, n, fold), weight) for k, weight in enumerate(weights)])
    total = 0
    for corner in itertools.product(*axes):
        term = values[tuple([index for index, _ in corner])]
        for _, weight in corner:
            term = term * weight
        total = total + term
    return np.where(outside & (mode == "constant"), cval, total).astype(input.dtype)
