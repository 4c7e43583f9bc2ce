"""The reductions, selections and products of CuPy whose derivatives stay on the device."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from s2s.device_arrays import is_cupy
from s2s.host.arithmetic import is_float
from s2s.host.level import Level
from s2s.host.rules.kinds import axes_of
from s2s.host.table import Args, Kwargs, Link

cupy: Any = sys.modules["cupy"]


def attempt(level: Level, function: Any, name: str, args: Args, kwargs: Kwargs) -> Any:
    """The result of the call, or `NotImplemented`."""
    if name in ("sum", "mean") and is_cupy(args[0]) and len(args) <= 3 and set(kwargs) <= {"axis", "dtype", "keepdims"}:
        maps = _of_sum(name, args[0], args[1] if len(args) > 1 else kwargs.get("axis"), kwargs.get("keepdims", False))
    elif name == "where" and len(args) == 3:
        mask = cupy.array(args[0] != 0)
        maps = [
            None,
            *((side, side, ()) for side in (lambda d: cupy.where(mask, d, 0), lambda d: cupy.where(mask, 0, d))),
        ]
    elif name in ("conj", "conjugate") and len(args) == 1:
        maps = [(cupy.conjugate, cupy.conjugate, ())]
    elif name in ("dot", "matmul") and len(args) == 2 and all(is_cupy(a) and a.ndim in (1, 2) for a in args):
        maps = _of_product(level, *args)
    else:
        return NotImplemented
    result = level.lower(function, *args, **kwargs)
    found = [(level.find(arg), each) for arg, each in zip(args, maps, strict=False) if each is not None]
    if is_float(result) and any(shadow is not None for shadow, _ in found):
        level.define(result, [Link(shadow, *each) for shadow, each in found if shadow is not None], private=True)
    return result


def _of_sum(name: str, a: Any, axis: Any, keepdims: bool) -> list[Any]:
    axes = axes_of(axis, a.ndim)
    kept = tuple(1 if k in axes else length for k, length in enumerate(a.shape))
    count = int(np.prod([a.shape[k] for k in axes])) if name == "mean" else 1
    return [(lambda d: d.sum(axes, keepdims=keepdims) / count, lambda g: g.reshape(kept) / max(count, 1), ())]


def _of_product(level: Level, a: Any, b: Any) -> list[Any]:
    rows, columns = a.shape[0] if a.ndim == 2 else 1, b.shape[1] if b.ndim == 2 else 1
    left, right, inner = a.shape, b.shape, b.shape[0]

    def into_a(g: Any, b: Any) -> Any:
        return (g.reshape(rows, columns) @ b.reshape(inner, columns).conj().T).reshape(left)

    def into_b(g: Any, a: Any) -> Any:
        return (a.reshape(rows, inner).conj().T @ g.reshape(rows, columns)).reshape(right)

    saved_a, saved_b = (None if level.find(other) is None else level.lower(x.copy) for x, other in ((a, b), (b, a)))
    return [(lambda d, b: d @ b, into_a, (saved_b,)), (lambda d, a: a @ d, into_b, (saved_a,))]
