"""Functions whose results are elements of their arguments, in another order or shape."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.host import arrays
from s2s.host.arithmetic import is_float
from s2s.host.calls import no_rule
from s2s.host.level import Level
from s2s.host.rules.kinds import Term, Unsupported, composite, constant, deliver, primitive
from s2s.host.table import Args, Kwargs, handles

_A = np.ndarray


@primitive(_A.reshape)
def _reshape(y: Any, a: Any, *shape: Any, order: Any = "C", copy: Any = None) -> list[Term]:
    return _in_order(y, a, order)


@primitive(_A.ravel, _A.flatten)
def _ravel(y: Any, a: Any, order: Any = "C") -> list[Term]:
    return _in_order(y, a, order)


def _in_order(y: Any, a: Any, order: Any) -> list[Term]:
    order = (order or "C").upper()
    axes = list(range(a.ndim))
    if order == "K":
        if 0 in a.strides:
            raise Unsupported("order='K' on a broadcast array")
        axes.sort(key=lambda k: -abs(a.strides[k]))
    how: Any = "F" if order == "F" or (order == "A" and a.flags.fnc) else "C"
    before, after, back = a.transpose(axes).shape, y.shape, np.argsort(axes)

    def push(d: Any) -> Any:
        return d.transpose(axes).reshape(after, order=how)

    def pull(g: Any) -> Any:
        return g.reshape(before, order=how).transpose(back)

    return [Term(a, push, pull)]


@composite(_A.take, operands="a indices")
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    places = np.arange(a.shape[axis]).take(np.asarray(indices, np.intp), mode=mode)  # type: ignore[call-overload]
    return a[(slice(None),) * (axis % a.ndim) + (np.asarray(places),)].copy()


@composite(_A.repeat, operands="a repeats")
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    return a.take(np.arange(a.size if axis is None else a.shape[axis]).repeat(np.asarray(repeats, np.intp)), axis)


@composite(_A.compress, operands="a condition")
def _compress(a: Any, condition: Any, axis: Any = None, out: Any = None) -> Any:
    return a.take(np.flatnonzero(condition), axis)


@composite(_A.choose, operands="a")
def _choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    index, *options = np.broadcast_arrays(a, *choices)
    index = np.choose(index, range(len(options)), mode=mode)  # type: ignore[call-overload]
    return np.take_along_axis(np.stack(options), np.asarray(index)[None], 0)[0]


@composite(_A.sort)
def _sort(a: Any, axis: int = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> None:
    a[...] = np.take_along_axis(a, a.argsort(axis, "stable", order), axis)


@composite(_A.partition)
def _partition(a: Any, kth: Any, axis: int = -1, kind: Any = "introselect", order: Any = None) -> None:
    """The order that NumPy leaves is found by rank, since `argpartition` may leave another."""
    ranks = _partitioned(a, kth, axis, order).argsort(axis, "stable", order).argsort(axis)
    a[...] = np.take_along_axis(a, np.take_along_axis(a.argsort(axis, "stable", order), ranks, axis), axis)


def _partitioned(a: Any, kth: Any, axis: int, order: Any) -> Any:
    return np.partition(a, kth, axis, order=order)


constant(_partitioned)


@composite(np.unique, operands="ar")
def _unique(
    ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False, axis: Any = None,
    **options: Any,
) -> Any:  # fmt: skip
    ar = np.atleast_1d(ar)
    first, *others = _unique_places(ar, axis, options)
    wanted = (return_index, return_inverse, return_counts)
    extras = [part for part, flag in zip((first, *others), wanted, strict=True) if flag]
    return (ar.take(first, axis), *extras) if extras else ar.take(first, axis)


def _unique_places(ar: Any, axis: Any, options: Kwargs) -> Any:
    return np.unique(ar, True, True, True, axis, **options)[1:]


constant(_unique_places)


@handles(np.concatenate)
def _concatenate(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    options = dict(zip(("axis", "out"), args[1:], strict=False)) | kwargs
    parts = [level.call(np.asanyarray, part) for part in level.hooks.iterate(args[0])]
    arrays.check_plain(level, function, tuple(parts))
    axis, out = options.pop("axis", 0), options.pop("out", None)
    if axis is None:
        parts, axis = [level.call(part.ravel) for part in parts], 0
    result = level.lower(function, parts, axis, **options)
    if result.dtype.kind in "OSU":
        raise no_rule(level, function, f"to make an array of dtype {result.dtype}")
    start = 0
    for part in parts if is_float(result) else ():
        place = (slice(None),) * (axis % result.ndim) + (slice(start, start := start + part.shape[axis]),)
        if (source := level.find(part)) is not None:
            level.stored(level.activate(result), place, source)
    return deliver(level, result, out)
