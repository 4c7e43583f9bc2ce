"""NumPy's universal functions: their options, and their methods."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from s2s.host import arrays
from s2s.host.arithmetic import is_float
from s2s.host.arrays import PARTIALS
from s2s.host.calls import KINDS, lookup, no_rule, run
from s2s.host.level import Level
from s2s.host.reach import touches
from s2s.host.rules.elementwise import exponent_of
from s2s.host.rules.kinds import Unsupported, axes_of, composite
from s2s.host.searches import comparisons
from s2s.host.table import Args, Kwargs, Link, handles, load_rules

_USUAL = frozenset({np.ndarray, float, int, np.float64, np.float32})
_TESTS = frozenset({np.sign, np.signbit, np.less, np.less_equal, np.greater, np.greater_equal})
COMPOSITES: dict[Any, Any] = {
    np.divmod: lambda a, b: (np.floor_divide(a, b), np.remainder(a, b)),
    np.modf: lambda x: (x - np.trunc(x), np.trunc(x)),
    np.frexp: lambda x: (np.ldexp(x, -exponent_of(x)), exponent_of(x)),
    np.sign: lambda z: z / np.where(z == 0, 1, np.abs(z)),  # only the complex sign has a derivative
    np._core.umath.clip: lambda a, low, high: np.minimum(np.maximum(a, low), high),  # type: ignore[attr-defined]
}


def call_ufunc(level: Level, ufunc: Any, args: Args, kwargs: Kwargs) -> Any:
    if not kwargs and len(args) == ufunc.nin and ufunc in PARTIALS and ufunc is not np.sign:
        if NotImplemented not in PARTIALS[ufunc] and _USUAL.issuperset(map(type, args)):
            return arrays.elementwise(level, ufunc, PARTIALS[ufunc], args)
    if not touches(level, args, kwargs):
        return level.lower(ufunc, *args, **kwargs)
    load_rules()
    for value in args:
        if hasattr(lookup(type(value), "__array_ufunc__"), "__code__"):
            return level.call(value.__array_ufunc__, ufunc, "__call__", *args, **kwargs)
    options = dict(kwargs)
    outs, where = options.pop("out", args[ufunc.nin :]), options.pop("where", True)
    where = True if where is np._NoValue else where
    outs = outs if isinstance(outs, tuple) else (outs,)
    inputs = tuple(arrays.as_array(level, value) for value in args[: ufunc.nin])
    given = [out for out in outs if isinstance(out, np.ndarray)]
    if not given and where is True:
        result = apply(level, ufunc, inputs, options)
        return level.call(np.asarray, result) if any(out is ... for out in outs) else result
    if not any(map(is_float, given)) and given:
        return ufunc(*inputs, out=tuple(outs), where=where, **options)
    with np.errstate(all="ignore" if where is not True else None):
        results = apply(level, ufunc, inputs, options)
    if not given:
        return results
    finals = list(results) if ufunc.nout > 1 else [results]
    for k, out in enumerate(outs):
        if out is not None:
            np.broadcast_to(finals[k], out.shape)  # raises if it does not fit
            level.call(np.copyto, out, finals[k], options.get("casting", "same_kind"), where)
            finals[k] = out
    return finals[0] if ufunc.nout == 1 else tuple(finals)


def apply(level: Level, ufunc: Any, inputs: Args, options: Kwargs) -> Any:
    if not touches(level, inputs):
        return level.lower(ufunc, *inputs, **options)
    if ufunc in _TESTS:
        comparisons.note(level, inputs[0], inputs[1] if ufunc.nin == 2 else 0, None)
    if ufunc in COMPOSITES and (ufunc is not np.sign or np.iscomplexobj(inputs[0])):
        return run(level, COMPOSITES[ufunc], inputs, {})
    if ufunc in PARTIALS:
        for value, partial in zip(inputs, PARTIALS[ufunc], strict=True):
            if partial is NotImplemented and touches(level, (value,)):
                raise no_rule(level, ufunc, "in an argument that its rule does not cover")
        return arrays.elementwise(level, ufunc, PARTIALS[ufunc], inputs, **options)
    arrays.check_plain(level, ufunc, inputs)
    result = level.lower(ufunc, *inputs, **options)
    if ufunc is np.conjugate:
        if is_float(result):
            level.define(result, [Link(level.find(inputs[0]), np.conjugate, np.conjugate)])  # type: ignore[arg-type]
    elif any(np.asarray(part).dtype.kind not in "biu" for part in (result if ufunc.nout > 1 else (result,))):
        raise no_rule(level, ufunc)
    return result


KINDS.insert(0, (np.ufunc, call_ufunc))

_REDUCTIONS: dict[Any, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.fmax: np.nanmax,
    np.fmin: np.nanmin,
    np.logical_and: np.all,
    np.logical_or: np.any,
}


@composite(np.ufunc.reduce, operands="array")
def _reduce(
    ufunc: Any, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None, keepdims: bool = False,
    initial: Any = np._NoValue, where: Any = True,
) -> Any:  # fmt: skip
    array = np.asarray(array, dtype)
    options = {"keepdims": keepdims} if where is True else {"keepdims": keepdims, "where": where}
    if initial is not np._NoValue and initial is not None:
        options["initial"] = initial
    axes = axes_of(axis, array.ndim)
    if ufunc in (np.fmax, np.fmin):
        ufunc, fill = (np.maximum, -np.inf) if ufunc is np.fmax else (np.minimum, np.inf)
        array = np.where(np.isnan(array) & ~np.isnan(array).all(axes, keepdims=True), fill, array)
    if ufunc in _REDUCTIONS:
        return _REDUCTIONS[ufunc](array, axes, **options)
    if len(options) > 1:
        raise Unsupported("`where` and `initial`")
    # NumPy's own identities change only a lone element, and `hypot` would gain a kink from its zero.
    matters = not isinstance(ufunc, np.ufunc) or all(array.shape[k] < 2 for k in axes)
    if axes and matters and ufunc.identity is not None and initial is not None:
        rows = np.moveaxis(array, axes, tuple(range(len(axes))))
        rest = rows.shape[len(axes) :]
        array = functools.reduce(ufunc, rows.reshape(-1, *rest), np.full(rest, ufunc.identity, array.dtype))
    else:
        for k in reversed(axes):
            array = functools.reduce(ufunc, np.moveaxis(array, k, 0))
    return np.array(np.expand_dims(array, axes) if keepdims else array)[()]


@composite(np.ufunc.accumulate, operands="array")
def _accumulate(ufunc: Any, array: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Any:
    if ufunc in (np.add, np.multiply):
        return (np.cumsum if ufunc is np.add else np.cumprod)(array, axis, dtype)
    result = np.array(array, dtype)
    rows = np.moveaxis(result, axis, 0)
    for k in range(1, len(rows)):
        rows[k] = ufunc(rows[k - 1], rows[k])
    return result


@composite(np.ufunc.reduceat, operands="array indices")
def _reduceat(ufunc: Any, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Any:
    rows = np.moveaxis(np.asarray(array, dtype), axis, 0)
    lengths = np.maximum(np.diff(indices, append=len(rows)), 1)
    if ufunc is not np.add:
        parts = [rows[k : k + n] for k, n in zip(indices, lengths, strict=True)]
        return np.stack([ufunc.reduce(part, initial=None) for part in parts], axis)
    group = np.repeat(np.arange(len(indices)), lengths)
    result = np.zeros((len(indices), *rows.shape[1:]), rows.dtype)
    np.add.at(result, group, rows[np.arange(group.size) + (indices - np.cumsum(lengths) + lengths)[group]])
    return np.moveaxis(result, 0, axis).copy()


@composite(np.ufunc.outer, operands="a b")
def _outer(ufunc: Any, a: Any, b: Any, *, dtype: Any = None) -> Any:
    return ufunc(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), b, dtype=dtype)


@handles(np.ufunc.at)
def _at(level: Level, function: Any, args: Args, kwargs: Kwargs) -> None:
    ufunc, array, key, *others = args
    key, values = arrays.frozen_key(key), [arrays.as_array(level, value) for value in others]
    if not is_float(array):
        return function(ufunc, array, key, *values)
    if ufunc not in (np.add, np.subtract):
        return run(level, _at_in_rounds, (ufunc, array, key, values), {})
    value = level.call(np.negative if ufunc is np.subtract else np.positive, values[0])  # a copy, in case they overlap
    source = level.find(value)
    level.memory.shadow(array)
    level.lower(np.add.at, array, key, value)
    if array.size:
        shadow = level.activate(array, written=True)
        if source is not None:
            level.added(shadow, key, source)


def _at_in_rounds(ufunc: Any, array: np.ndarray, key: Any, values: list[Any]) -> None:
    """Each round applies the first of the updates that remain for each element."""
    places = np.arange(array.size).reshape(array.shape)[key]
    values = [np.broadcast_to(value, np.shape(places)).flatten() for value in values]
    places, waiting = np.ravel(places), np.arange(np.size(places))
    while waiting.size:
        first = np.unique(places[waiting], return_index=True)[1]
        index = np.unravel_index(places[waiting[first]], array.shape)
        array[index] = ufunc(array[index], *[value[waiting[first]] for value in values])
        waiting = np.delete(waiting, first)
