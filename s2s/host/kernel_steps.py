"""A launch of a routine under a derivative. Its reverse is one launch on the same grid and stream."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from s2s import device_arrays
from s2s.compiler.kernel_routines import Adjoint, KernelRoutine
from s2s.cuda_adapter import Configuration
from s2s.device_arrays import move
from s2s.errors import Error
from s2s.host import keeping
from s2s.host.arithmetic import is_array, scale
from s2s.host.forward import tangent_in
from s2s.host.level import Level
from s2s.host.reverse import Reverse
from s2s.host.table import Args, Kwargs, Link, Slot
from s2s.ir.types import numpy_class
from s2s.runtime import repeats_elements

_SMALL_GRADIENT = 4096  # elements


def launch_routine(level: Level, routine: KernelRoutine, args: Args, kwargs: Kwargs) -> None:
    changed = [args[k + 1] for k in routine.written]
    with contextlib.nullcontext() if routine.on_gpu else keeping.only_writing(level, args[1:], changed):
        _differentiate(level, routine, *args)


def _differentiate(level: Level, routine: KernelRoutine, configuration: Configuration, *given: Any) -> None:
    values = list(given)
    shadows = [level.find(value) for value in values]
    inputs = frozenset(k for k, shadow in enumerate(shadows) if shadow is not None)
    if not inputs:
        return level.lower(routine, configuration, *values)
    try:
        for k in inputs:
            _check_operand(routine, k, values[k])
            if is_array(values[k]) and _repeats(values[k]) and k not in routine.written:  # no thread owns its shadow
                values[k] = level.call(_spelt_out, values[k], configuration.stream)
        (_record if isinstance(level, Reverse) else _push)(level, routine, inputs, configuration, values)
    except Error as error:
        raise level.refuse(error) from None


def _check_operand(routine: KernelRoutine, position: int, value: Any) -> None:
    if is_array(value) and (value.dtype.kind not in "fc" or value.dtype.itemsize < 4):
        cause = f"`{routine.given[position].name}` is an active array of {value.dtype}"
        raise Error(cause, "Give a kernel its active data as arrays of float32, float64 or complex numbers.")


def _repeats(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return repeats_elements(array)
    return any(n > 1 and not stride for n, stride in zip(array.shape, array.strides, strict=True))


def _spelt_out(array: Any, stream: Any) -> Any:
    move(copy := device_arrays.empty(array.shape, array.dtype, array), array, False, stream)
    return copy


def _push(
    level: Level, routine: KernelRoutine, inputs: frozenset[int], launch: Configuration, values: list[Any]
) -> None:
    def tangent_of(k: int) -> Any:
        if is_array(values[k]):
            return level.activate(values[k], k in routine.written, launch.stream)
        found = level.find(values[k])
        return 0.0 if found is None or tangent_in(found) is None else tangent_in(found)

    tangent, active = routine.tangent(inputs)
    level.lower(tangent, launch, *values, *map(tangent_of, active))


def _record(
    level: Any, routine: KernelRoutine, inputs: frozenset[int], launch: Configuration, values: list[Any]
) -> None:
    plain = not routine.on_gpu and keeping.is_plain(level)
    if plain and _measured(level, routine, inputs, launch, values):
        return
    adjoint = routine.adjoint(inputs)
    adjoint.reverse.check_fits(launch)
    shadows = []
    for k in adjoint.pair.active:
        if plain and is_array(values[k]):
            keeping.give_shadow(level, values[k])
        written = k in routine.written
        shadows.append(
            level.activate(values[k], written, launch.stream) if is_array(values[k]) else level.find(values[k])
        )
    like = next(filter(device_arrays.is_cupy, values), routine.like)  # CuPy has a pool, and Numba has none
    saved = _run_forward(
        level.lower,
        adjoint,
        launch,
        values,
        keeping.pooled if plain else functools.partial(device_arrays.empty, like=like),
    )
    rest = [*(values[k] for k in adjoint.pair.kept), *saved]
    for k in (k - len(shadows) for k in adjoint.reverse.read if 0 <= k - len(shadows) < len(adjoint.pair.kept)):
        if routine.on_gpu:
            rest[k] = level.lower(device_arrays.copied, rest[k], launch.stream)
        else:
            keeping.keep(level, rest, k)
    level.record(_pull, adjoint.reverse, launch, shadows, rest)


def _measured(
    level: Reverse, routine: KernelRoutine, inputs: frozenset[int], launch: Configuration, values: list[Any]
) -> bool:
    """Differentiate at once a kernel that only adds up one number, if its gradient is small. Tell whether it was so."""
    if 0 in launch.blocks or len(routine.written) != 1 or sum(np.size(values[k]) for k in inputs) > _SMALL_GRADIENT:
        return False
    if (measure := routine.measure(inputs)) is None:
        return False
    value, *parts = measure.entry(*routine.cast(values), *launch.blocks, *launch.threads, 0)
    links = [Link(level.find(values[k]), scale, scale, (part,)) for k, part in zip(measure.wanted, parts, strict=True)]  # type: ignore[arg-type]
    level.define(value := np.float64(value), links, private=True)
    level.hooks.update(level.hooks.item_place(values[measure.place], measure.index), "Add", value)
    return True


def _run_forward(call: Any, adjoint: Adjoint, launch: Configuration, values: Sequence[Any], empty: Any) -> list[Any]:
    """Run a forward kernel through `call`, and give the arrays of saved values."""
    pair, forward, stream = adjoint.pair, adjoint.forward, launch.stream
    grid = [launch.blocks[axis] * launch.threads[axis] for axis in reversed(range(forward.kernel.rank))]
    steps: Any = []
    if adjoint.count is not None:
        counters = 1 + max(counter or 0 for _, counter in pair.saved)
        lengths = device_arrays.filled((counters,), np.int64, 0, forward.like, stream)
        with adjoint.count.undone(launch, values):
            adjoint.count(launch, *values, lengths)
        steps = device_arrays.on_host(lengths, stream)
    while True:
        shapes = [grid if counter is None else [int(steps[counter]), *grid] for _, counter in pair.saved]
        dtypes = [numpy_class(array.type.dtype) for array, _ in pair.saved]
        saved = list(map(empty, shapes, dtypes))
        if not pair.racy:
            call(forward, launch, *values, *saved)
            return saved
        before = {k: call(device_arrays.copied, values[k], stream) for k in forward.written if k < len(values)}
        call(forward, launch, *values, *saved, lengths)
        taken = device_arrays.on_host(lengths, stream)
        if (taken <= steps).all():
            return saved
        steps = 2 * taken
        for k, copy in before.items():
            call(move, values[k], copy, False, stream)


def _pull(level: Reverse, reverse: KernelRoutine, launch: Configuration, shadows: list[Any], rest: list[Any]) -> None:
    totals = {
        k: device_arrays.filled((1,), numpy_class(reverse.given[k].type.dtype), 0, reverse.like, launch.stream)
        for k, shadow in enumerate(shadows)
        if not is_array(shadow)
    }
    level.lower(reverse, launch, *(totals.get(k, shadow) for k, shadow in enumerate(shadows)), *rest)
    for k, total in totals.items():
        if isinstance(shadows[k], Slot):
            level.accumulate(shadows[k], level.lower(device_arrays.on_host, total, launch.stream))
