"""Functions made by `@vectorize`, `@guvectorize` and `@stencil`, called from Python. Each runs as one compiled loop."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numba import njit, types

from s2s.host import arrays
from s2s.host.calls import KINDS, no_rule, run
from s2s.host.level import Level
from s2s.host.numeric.speculation import module_of
from s2s.host.reach import captured, touches
from s2s.host.rules.kinds import constant
from s2s.host.table import ENTRIES, Args, Kwargs, handles, named
from s2s.numba_internals import (
    GUVECTORIZED,
    STENCIL,
    VECTORIZED,
    core_dimensions,
    kernel_of,
    kernel_types,
    overwrites_inputs,
)


def _call(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if touches(level, tuple(captured(kernel_of(function)))):
        raise no_rule(level, function, "through a global or a closure, which Numba takes as constant")
    if not touches(level, args, kwargs):
        return level.lower(function, *args, **kwargs)
    kwargs = {name: value for name, value in kwargs.items() if value is not None}
    if kwargs.keys() - {"out"}:
        raise no_rule(level, function, f"with the option `{min(kwargs.keys() - {'out'})}`")
    generalized = isinstance(function, GUVECTORIZED)
    if generalized and overwrites_inputs(function):
        raise no_rule(level, function, "which may overwrite its inputs")
    count = len(core_dimensions(function)[0]) if generalized else kernel_of(function).__code__.co_argcount
    out = kwargs.get("out", args[count:])
    inputs = [arrays.as_array(level, value) for value in args[:count]]
    outs = list(out) if isinstance(out, tuple) else [out]
    return run(level, _generalized if generalized else _elementwise, (function, inputs, outs), {})


def _call_stencil(level: Level, stencil: Any, args: Args, kwargs: Kwargs) -> Any:
    if touches(level, tuple(captured(kernel_of(stencil)))):
        raise no_rule(level, stencil, "through a global or a closure, which Numba takes as constant")
    if not touches(level, args, kwargs):
        return level.lower(stencil, *args, **kwargs)
    return level.call(_stencil_caller(stencil, len(args), "out" in kwargs), *args, **kwargs)


@functools.lru_cache(maxsize=256)
def _stencil_caller(stencil: Any, count: int, has_out: bool) -> Any:
    names = ", ".join(f"a{k}" for k in range(count))
    text = f"def apply({names}{', out' * has_out}):\n    return stencil({names}{', out=out' * has_out})\n"
    return njit(module_of(text, f"<s2s stencil({names}, {has_out})>", {"stencil": stencil})["apply"])


KINDS += [(VECTORIZED, _call), (GUVECTORIZED, _call), (STENCIL, _call_stencil)]


def _method(level: Level, method: Any, args: Args, kwargs: Kwargs) -> Any:
    """`reduce` and its kin are written in calls of the function, for any ufunc."""
    return ENTRIES[id(getattr(np.ufunc, method.__name__))].handler(level, method, args, kwargs)


handles(*named(VECTORIZED, "reduce accumulate reduceat outer"))(_method)


def _elementwise(function: Any, inputs: list[Any], outs: list[Any]) -> Any:
    loop, kinds = _plan(function, inputs, [])
    shape = np.broadcast_shapes(*[np.shape(value) for value in inputs])
    columns = [np.broadcast_to(np.asarray(value, kind), shape).flatten() for value, kind in zip(inputs, kinds)]  # noqa: B905
    result = np.zeros(shape, kinds[-1])
    loop(*columns, result.reshape(-1))
    if outs and outs[0] is not None:
        np.copyto(outs[0], result)
        return outs[0]
    return result if shape else result[()]


def _generalized(function: Any, inputs: list[Any], outs: list[Any]) -> Any:
    loop, kinds = _plan(function, inputs, outs)
    ins, results = core_dimensions(function)
    given = [*inputs, *outs, *[None] * (len(results) - len(outs))]
    sizes, outer = dict[str, int](), []
    for value, core in zip(given, ins + results, strict=True):
        if value is not None:
            split = np.ndim(value) - len(core)
            outer.append(np.shape(value)[:split])
            sizes.update(zip(core, np.shape(value)[split:], strict=True))
    shape, rows = np.broadcast_shapes(*outer), []
    for value, core, kind in zip(given, ins + results, kinds, strict=True):
        inner = tuple(sizes[name] for name in core)
        whole = np.zeros(shape + inner, kind)
        whole[...] = 0 if value is None else value
        rows.append(whole)
    loop(*[whole.reshape(int(np.prod(shape)), *whole.shape[len(shape) :]) for whole in rows])
    for out, whole in zip(given[len(ins) :], rows[len(ins) :], strict=True):
        if out is not None:
            np.copyto(out, whole)
    finals = [whole[()] if out is None else out for out, whole in zip(given, rows, strict=True)][len(ins) :]
    return finals[0] if len(finals) == 1 else tuple(finals) or None


def _plan(function: Any, inputs: list[Any], outs: list[Any]) -> tuple[Any, list[np.dtype]]:
    """The loop and its dtypes. A call on no elements lets Numba choose them, and check the shapes."""
    generalized = isinstance(function, GUVECTORIZED)
    cores = [core for side in core_dimensions(function) for core in side] if generalized else [()] * len(inputs)
    given = [*inputs, *outs]
    rank = max(np.ndim(value) for value in given)

    def kind_of(value: Any) -> Any:
        return type(value) if type(value) in (int, float, complex) else None if value is None else value.dtype

    empty = [_without_elements(value, len(core), rank) for value, core in zip(given, cores, strict=False)]
    function(*empty)
    kinds = function.ufunc.resolve_dtypes((*map(kind_of, empty[: len(inputs)]), *[None] * function.ufunc.nout))
    if not generalized:
        return _loop(function, ()), list(kinds)
    signatures = kernel_types(function)
    chosen = next(s for s in signatures if [np.dtype(str(getattr(t, "dtype", t))) for t in s] == list(kinds))
    return _loop(
        function, tuple(isinstance(t, types.Array) and not core for t, core in zip(chosen, cores, strict=True))
    ), list(kinds)


def _without_elements(value: Any, core: int, rank: int) -> Any:
    if value is None or (type(value) in (int, float, complex) and rank):
        return value
    return np.empty((0,) + (1,) * (rank + core - np.ndim(value)) + np.shape(value), np.result_type(value))


constant(_plan)


@functools.lru_cache(maxsize=256)
def _loop(function: Any, as_arrays: tuple[bool, ...]) -> Any:
    """`as_arrays` tells which scalars the kernel of a generalized function takes as arrays of one element."""
    kernel = kernel_of(function)
    names = [f"a{k}" for k in range(len(as_arrays) or kernel.__code__.co_argcount + 1)]
    items = [
        f"{name}[i : i + 1]" if k < len(as_arrays) and as_arrays[k] else f"{name}[i]" for k, name in enumerate(names)
    ]
    step = f"kernel({', '.join(items)})" if as_arrays else f"{items[-1]} = kernel({', '.join(items[:-1])})"
    text = f"def loop({', '.join(names)}):\n    for i in range(len(a0)):\n        {step}\n"
    inner = njit(error_model="numpy")(kernel)
    return njit(error_model="numpy")(module_of(text, f"<s2s {step}>", {"kernel": inner})["loop"])
