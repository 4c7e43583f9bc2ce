"""Functions that work element by element, but are no ufuncs."""

from __future__ import annotations

import cmath
import math
from typing import Any

import numpy as np

from s2s.rules.arrays.registry import implements


@implements(np.clip, "clip", inline=True, streams=True)
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None) -> Any:
    if a_min is None and a_max is None:
        raise ValueError("array_clip: must set either max or min")
    if out is None:
        return _clipped(a, a_min, a_max)
    result = _clipped(a, a_min, a_max)
    if out.shape != result.shape:
        raise ValueError("clip: the shape of the 'out' array does not match the shape of the result")
    out[...] = result
    return out


def _clipped(a: Any, a_min: Any, a_max: Any) -> Any:
    above = a if a_min is None else max(a, a_min)
    return np.result_type(a).type(above if a_max is None else min(above, a_max))


def _finite(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    dtype = np.result_type(x)
    if dtype.kind == "c":
        return dtype.type(complex(_finite(x.real, nan, posinf, neginf), _finite(x.imag, nan, posinf, neginf)))
    if dtype.kind != "f":
        return x
    high = np.finfo(dtype).max if posinf is None else posinf
    low = np.finfo(dtype).min if neginf is None else neginf
    return dtype.type(nan if x != x else high if x == np.inf else low if x == -np.inf else x)


def _rounded(x: Any, decimals: int) -> Any:
    return np.result_type(x).type(np.round(x, decimals))


for _function in (_clipped, _finite, _rounded):
    implements(_function, elementwise=True)(_function)


@implements(np.nan_to_num, inline=True)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if np.isscalar(x):
        y = _finite(x, nan, posinf, neginf)
        return np.result_type(x, nan).type(y) if np.result_type(x).kind in ("f", "c") else x
    if x.dtype.kind not in ("f", "c"):
        return x
    if copy:
        return _finite(x, nan, posinf, neginf)
    x[...] = _finite(x, nan, posinf, neginf)
    return x


@implements(np.round, np.around, inline=True)
def rounded(a: Any, decimals: int = 0, out: Any = None) -> Any:
    if out is None:
        return np.round(a, decimals) if np.isscalar(a) else _rounded(a, decimals)  # type: ignore[arg-type]
    if np.shape(np.asarray(a)) != out.shape and not np.isscalar(a):
        raise ValueError("invalid output shape")
    out[0 if np.isscalar(a) else ...] = _rounded(a, decimals)
    return out


def _sinc(x: Any) -> Any:
    return np.result_type(x).type(np.sinc(x))


implements(_sinc, elementwise=True)(_sinc)


@implements(np.sinc, inline=True)
def sinc(x: Any) -> Any:
    return np.sinc(x) if np.isscalar(x) else _sinc(x)  # type: ignore[arg-type]


@implements(np.angle, elementwise=True)
def angle(z: Any, deg: bool = False) -> Any:
    radians = np.result_type(abs(z), np.float32).type(cmath.phase(complex(z)))
    return math.degrees(radians) if deg else radians
