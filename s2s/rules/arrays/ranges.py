"""Evenly spaced numbers, whose ends may be active."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.registry import implements


@implements(np.arange)
def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    first, end, stride = 0 if stop is None else start, start if stop is None else stop, 1 if step is None else step
    if dtype is None:
        dtype = np.result_type(first, end, stride)
        kinds = (np.result_type(first).kind, np.result_type(end).kind, np.result_type(stride).kind)
        dtype = np.complex128 if "c" in kinds else np.float64 if "f" in kinds else np.int64
    if stride == 0:
        raise ValueError("Maximum allowed size exceeded")
    ratio = (end - first) / stride
    count = min(np.ceil(ratio.real), np.ceil(ratio.imag)) if np.iscomplexobj(ratio) else np.ceil(ratio)
    out = np.empty(max(int(count), 0), dtype)
    for i in range(out.size):
        out[i] = first + i * stride
    return out


@implements(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50) -> Any:
    out = np.empty(num, np.result_type(start, stop, np.float64))
    step = (stop * 1.0 - start * 1.0) / max(num - 1, 1)
    for i in range(num):
        out[i] = start + i * step
    if num > 1:
        out[-1] = stop
    return out


@implements(np.logspace)
def logspace(start: Any, stop: Any, num: int = 50) -> Any:
    return np.power(10.0, np.linspace(start, stop, num))


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: int = 50) -> Any:
    if start == 0 or stop == 0:
        raise ValueError("Geometric sequence cannot include zero")
    if np.iscomplexobj(start * stop):
        sign = complex(start) / abs(start)
    else:
        sign = -1.0 if start < 0 and stop < 0 else 1.0
    out = sign * np.logspace(np.log10(start / sign), np.log10(stop / sign), num)
    if num > 0:
        out[0] = start
    if num > 1:
        out[-1] = stop
    return out


@implements(np.kaiser)
def kaiser(M: int, beta: Any) -> Any:
    out = np.ones(max(M, 0))
    middle = (M - 1) / 2
    for i in range(M if M > 1 else 0):
        out[i] = _bessel(beta * beta * (1 - ((i - middle) / middle) ** 2)) / _bessel(1.0 * beta * beta)
    return out


def _bessel(square: float) -> float:
    """The modified Bessel function of order zero, as a series in the square of its argument."""
    total, term, k = 1.0, 1.0, 0
    while k < 3 or term > 1e-18 * total:
        k += 1
        term *= square / (4 * k * k)
        total += term
    return total
