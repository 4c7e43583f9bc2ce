"""`scipy.fft`, whose complex transforms are NumPy's."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import fft

from s2s.host.rules.kinds import Term, axes_of, composite, primitive


def _as_in_numpy(name: str) -> None:
    function = getattr(np.fft, name)
    last = (-2, -1) if name.endswith("2") else None

    def along_one(
        x: Any, n: Any = None, axis: int = -1, norm: Any = None, overwrite_x: bool = False, workers: Any = None
    ) -> Any:
        return function(x, n, axis, norm)

    def along_several(
        x: Any, s: Any = None, axes: Any = last, norm: Any = None, overwrite_x: bool = False, workers: Any = None
    ) -> Any:
        return function(x, s, range(-len(s), 0) if axes is None and s is not None else axes, norm)

    composite(getattr(fft, name), operands="x")(along_one if name.endswith("fft") else along_several)


for _name in "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn".split():
    _as_in_numpy(_name)


# For each real transform and type: the ends of its input, and of its output, that the orthogonal form weighs apart.
_ENDS = {
    ("dct", 1): ([0, -1], [0, -1]), ("dct", 2): ([], [0]), ("dct", 3): ([0], []),
    ("dst", 2): ([], [-1]), ("dst", 3): ([-1], []),
}  # fmt: skip


def _orthogonal(x: Any, name: str, kind: int) -> Any:
    return getattr(fft, name)(x, kind, norm="ortho")


def _inverse(kind: int) -> int:
    return {2: 3, 3: 2}.get(kind, kind)


@primitive(_orthogonal, operands="x")
def _orthogonal_rule(y: Any, x: Any, name: str, kind: int) -> list[Term]:
    return [Term(x, lambda d: _orthogonal(d, name, kind), lambda g: _orthogonal(g, name, _inverse(kind)))]


def _real_transform(name: str, inverted: bool) -> None:
    @composite(getattr(fft, "i" * inverted + name), operands="x")
    def along_one(x: Any, type: int = 2, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
        x, kind = np.moveaxis(x, axis, -1)[..., :n], _inverse(type) if inverted else type
        x = x if n is None else np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, n - x.shape[-1])])
        if norm == "ortho":
            return np.moveaxis(_orthogonal(x, name, kind), -1, axis)
        before, after = np.ones((2, x.shape[-1]), x.real.dtype)
        first, last = _ENDS.get((name, kind), ([], []))
        before[first], after[last] = 0.5**0.5, 2**0.5
        period = 2 * (x.shape[-1] + (kind == 1) * (1 if name == "dst" else -1))
        after *= period ** (0.5 if inverted == (norm == "forward") else -0.5)
        return np.moveaxis(_orthogonal(x * before, name, kind) * after, -1, axis)

    @composite(getattr(fft, "i" * inverted + name + "n"), operands="x")
    def along_several(x: Any, type: int = 2, *, axes: Any = None, norm: Any = None) -> Any:
        for axis in axes_of(axes, x.ndim):
            x = along_one(x, type, None, axis, norm)
        return x


for _name in ("dct", "dst"):
    _real_transform(_name, False)
    _real_transform(_name, True)
