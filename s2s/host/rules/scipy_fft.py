"""`scipy.fft`, whose complex transforms are NumPy's."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import fft

from s2s.host.rules.kinds import Term, Unsupported, composite, primitive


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


def _orthogonal(function: Any, inverse: Any) -> None:
    @primitive(function, operands="x")
    def rule(y: Any, x: Any, type: int = 2, *, axis: int = -1, norm: Any = None, axes: Any = None) -> list[Term]:
        if norm != "ortho":
            raise Unsupported("any norm but 'ortho'")
        options = {"axes": axes} if function.__name__.endswith("n") else {"axis": axis}
        return [
            Term(x, lambda d: function(d, type, norm=norm, **options), lambda g: inverse(g, type, norm=norm, **options))
        ]


for _name in ("dct", "dst", "dctn", "dstn"):
    _orthogonal(getattr(fft, _name), getattr(fft, f"i{_name}"))
    _orthogonal(getattr(fft, f"i{_name}"), getattr(fft, _name))
