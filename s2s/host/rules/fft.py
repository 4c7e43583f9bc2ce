"""Fourier transforms along one axis. NumPy writes the others in terms of these."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.host.rules.kinds import Term, primitive

_SWAPPED = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _resized(a: Any, length: int, axis: int) -> Any:
    """Cut or padded with zeros along an axis."""
    rows = np.moveaxis(a, axis, 0)
    padding = np.zeros((max(length - len(rows), 0), *rows.shape[1:]), rows.dtype)
    return np.moveaxis(np.concatenate([rows[:length], padding]), 0, axis)


def _doubled(g: Any, n: int, axis: int) -> Any:
    """Half a spectrum, with twice each frequency that stands for two."""
    k = np.arange(g.shape[axis])
    return np.moveaxis(np.moveaxis(g, axis, -1) * np.where((k == 0) | (2 * k == n), 1, 2).astype(np.float32), -1, axis)


def _transform(function: Any, transpose: Any) -> None:
    @primitive(function)
    def rule(y: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None, out: Any = None) -> list[Term]:
        length = a.shape[axis]
        size = y.shape[axis] if function is not np.fft.rfft else n or length

        def pull(g: Any) -> Any:
            return _resized(transpose(g, size, axis, _SWAPPED[norm]), length, axis)

        return [Term(a, lambda d: function(d, n, axis, norm), pull)]


_transform(np.fft.fft, np.fft.ifft)
_transform(np.fft.ifft, np.fft.fft)
_transform(np.fft.rfft, np.fft.ifft)
_transform(np.fft.irfft, lambda g, n, axis, norm: _doubled(np.fft.rfft(g, n, axis, norm), n, axis))
