"""Convolutions and recursive filters of `scipy.signal`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal
from scipy.signal import _sigtools

from s2s.host.rules.filters import padded, slid
from s2s.host.rules.kinds import Term, composite, constant, primitive

_BOUNDARIES = {0: "constant", 4: "reflect", 8: "wrap"}  # by SciPy's codes
_VALID, _SAME = 0, 1

constant(signal.choose_conv_method)


def _correlated(a: Any, weights: Any, mode: int, late: bool, boundary: str = "constant", fill: Any = 0) -> Any:
    """If `late`, weights of even length have the later of their two middle elements as their centre."""
    lead = [0 if mode == _VALID else (k - 1 + late) // 2 if mode == _SAME else k - 1 for k in weights.shape]
    widths = [(n, k - 1 - n if mode == _SAME else n) for n, k in zip(lead, weights.shape, strict=True)]
    return slid(padded(a, widths, boundary, fill), weights)


@composite(_sigtools._convolve2d)
def _convolve2d(a: Any, b: Any, flip: int, mode: int, boundary: int, fill: Any) -> Any:
    a = a.astype(np.result_type(a, b))
    return _correlated(a, np.flip(b) if flip else b, mode, bool(flip), _BOUNDARIES[boundary], fill)


@composite(_sigtools._correlateND)
def _correlate(a: Any, b: Any, result: Any, mode: int) -> Any:
    whole = _correlated(a, b.conj(), _SAME if mode == _SAME else _VALID if mode == _VALID else 2, True)
    result[...] = whole[tuple([slice(n) for n in result.shape])]
    return result


def _delayed(x: Any, taps: Any, length: int) -> Any:
    """The first terms of a convolution along the last axis."""
    widths = [(0, 0)] * (x.ndim - 1) + [(len(taps) - 1, length - x.shape[-1])]
    return slid(np.pad(x, widths), taps[::-1].reshape([1] * (x.ndim - 1) + [-1]))


def _recursive(a: Any, u: Any) -> Any:
    return signal.lfilter(np.ones(1, a.dtype), a, u)


@primitive(_recursive, operands="a u")
def _recursive_rule(y: Any, a: Any, u: Any) -> list[Term]:
    n = y.shape[-1]

    def back(g: Any, a: Any) -> Any:
        return _recursive(a.conj(), g[..., ::-1])[..., ::-1]

    def pull(g: Any, a: Any, y: Any) -> Any:
        g = back(g, a)
        return -np.array([np.sum(g[..., k:] * y[..., : max(n - k, 0)].conj()) for k in range(len(a))])

    return [
        Term(a, lambda d, a, y: -_recursive(a, _delayed(y, d, n)), pull, (a, y)),
        Term(u, lambda d, a: _recursive(a, d), back, (a,)),
    ]


@composite(_sigtools._linear_filter, operands="b a x zi")
def _filter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    x, b, a = np.moveaxis(x, axis, -1), b / a[0], a / a[0]
    n, states = x.shape[-1], max(len(a), len(b)) - 1
    u = _delayed(x, b, n + states)
    if zi is not None:
        u = u + _delayed(np.moveaxis(zi, axis, -1), np.ones(1, zi.dtype), n + states)
    y = _recursive(a, u[..., :n])
    if zi is None:
        return np.moveaxis(y, -1, axis)
    return np.moveaxis(y, -1, axis), np.moveaxis((u - _delayed(y, a, n + states))[..., n:], -1, axis)


@composite(signal.sosfilt, operands="sos x zi")
def _sections(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    states = []
    for k, section in enumerate(np.atleast_2d(sos)):
        if zi is None:
            x = signal.lfilter(section[:3], section[3:], x, axis)
        else:
            x, state = signal.lfilter(section[:3], section[3:], x, axis, zi[k])
            states.append(state)
    return x if zi is None else (x, np.stack(states))
