"""Functions that overwrite their first argument, written as stores."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.host.rules.kinds import composite


@composite(np.copyto, operands="src where")
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    kind = np.result_type(dst, src) if type(src) in (int, float, complex) else np.result_type(src)
    if not np.can_cast(kind, dst.dtype, casting):
        raise TypeError(f"Cannot cast array data from {kind!r} to {dst.dtype!r} according to the rule {casting!r}")
    if where is True:
        dst[...] = src
    else:
        mask = np.broadcast_to(where, dst.shape)
        dst[mask] = np.broadcast_to(src, dst.shape)[mask]


@composite(np.ndarray.fill)
def _fill(a: Any, value: Any) -> None:
    a[...] = np.asarray(value).reshape(())


@composite(np.ndarray.put, operands="indices values")
def _put(a: Any, indices: Any, values: Any, mode: str = "raise") -> None:
    a.flat[np.ravel(np.arange(a.size).take(indices, mode=mode))] = np.ravel(values)  # type: ignore[call-overload]


@composite(np.putmask, operands="mask values")
def _putmask(a: Any, mask: Any, values: Any) -> None:
    places = np.flatnonzero(np.reshape(mask, a.shape))
    a.flat[places] = np.ravel(values)[places % np.size(values)]


@composite(np.place, operands="mask vals")
def _place(arr: Any, mask: Any, vals: Any) -> None:
    arr.flat[np.flatnonzero(np.reshape(mask, arr.shape))] = np.ravel(vals)
