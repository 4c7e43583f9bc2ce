"""Launches of kernels. Each is one step on the tape, and its reverse is one launch on the same grid and stream."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from s2s import cuda_adapter, device_arrays
from s2s.compiler import arguments, launches, portable
from s2s.compiler.kernel_routines import Adjoint, KernelRoutine
from s2s.cuda_adapter import Configuration
from s2s.device_arrays import move
from s2s.errors import Error
from s2s.host import transfers
from s2s.host.arithmetic import is_array
from s2s.host.calls import KINDS
from s2s.host.forward import tangent_in
from s2s.host.level import Level
from s2s.host.memory import repeats_elements
from s2s.host.origin import name_of
from s2s.host.reach import captured, touches
from s2s.host.reverse import Reverse
from s2s.host.table import Args, Kwargs, Slot, transparent
from s2s.ir.types import numpy_class

transparent(portable.kernel, portable.kernel.configure, portable.kernel.__getitem__, launches.bound)


def _checked(level: Level, python: Any, args: Args, kwargs: Kwargs) -> bool:
    """Whether active data reaches a launch, in a way that it can."""
    if touches(level, tuple(captured(python))):
        cause = f"`{name_of(python)}` reads active data from a global or a closure, which a kernel takes as constant"
        raise Error(cause, "Pass that data as an argument.")
    return touches(level, args, kwargs)


def launch_cuda(level: Level, launch: Any, args: Args, kwargs: Kwargs) -> Any:
    """`kernel[blocks, threads](...)`. As in Numba, each host array is copied to the device and back."""
    if cuda_adapter.is_device_function(launch):  # a thread of the simulator has called a derivative
        return level.call(launch.py_func, *args, **kwargs)
    found = cuda_adapter.configured(launch)
    hinted = list(map(cuda_adapter.hint, args))
    try:
        if found is None or kwargs or not _checked(level, found[0].py_func, tuple(v for v, _ in hinted), {}):
            return level.lower(launch, *args, **kwargs)
        (kernel, configuration), returning = found, []

        def staged(value: Any, returns: bool) -> Any:
            if isinstance(value, tuple):
                return tuple.__new__(type(value), [staged(item, returns) for item in value])
            if not isinstance(value, np.ndarray):
                return value
            copy = level.call(cuda_adapter.available().to_device, value, configuration.stream)
            returning.extend([(value, copy)] * returns)
            return copy

        values = launches.bound(kernel, [staged(*each) for each in hinted], {})
        chosen, flat = launches.specialised(kernel, None, configuration, values, True), arguments.leaves(values)
        values = tuple(flat[place] for place in chosen.places)
        level.call(chosen.routine, configuration, *values)
    except Error as error:
        raise level.refuse(error) from None
    changed = [host for host, copy in returning if any(copy is values[k] for k in chosen.routine.written)]
    for host, copy in returning:
        if any(np.may_share_memory(host, other) for other in changed):
            transfers.assign(level, host, copy, configuration.stream)
    return None


def _launch_portable(level: Level, launch: Any, args: Args, kwargs: Kwargs) -> None:
    if isinstance(launch, portable.kernel):
        kwargs = dict(kwargs)
        launch = launch.configure(*(kwargs.pop(name, None) for name in ("ndrange", "group", "stream")))
    try:
        _checked(level, launch.py_func, (), {})
        routine, configuration, values = launch.prepared(args, kwargs)
    except Error as error:
        raise level.refuse(error) from None
    level.call(routine, configuration, *values)


def _launch_routine(level: Level, routine: KernelRoutine, args: Args, kwargs: Kwargs) -> None:
    configuration, *values = args
    shadows = [level.find(value) for value in values]
    inputs = frozenset(k for k, shadow in enumerate(shadows) if shadow is not None)
    if not inputs:
        return level.lower(routine, *args)
    try:
        for k in inputs:
            _check_operand(routine, k, values[k])
            if is_array(values[k]) and _repeats(values[k]) and k not in routine.written:  # no thread owns its shadow
                values[k] = level.call(_spelt_out, values[k], configuration.stream)
        (_record if isinstance(level, Reverse) else _push)(level, routine, inputs, configuration, values)
    except Error as error:
        raise level.refuse(error) from None


KINDS.extend(
    [(portable.kernel, _launch_portable), (portable.Launch, _launch_portable), (KernelRoutine, _launch_routine)]
)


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
    adjoint = routine.adjoint(inputs)
    adjoint.reverse.check_fits(launch)
    pair = adjoint.pair
    shadows = [
        level.activate(values[k], k in routine.written, launch.stream) if is_array(values[k]) else level.find(values[k])
        for k in pair.active
    ]
    saved = run_forward(level.lower, adjoint, launch, values)
    kept = [values[k] for k in pair.kept]
    for k in adjoint.reverse.read:
        if 0 <= (j := k - len(shadows)) < len(kept):
            kept[j] = (
                level.lower(device_arrays.copied, kept[j], launch.stream) if routine.on_gpu else level.save(kept[j])
            )
    level.record(_pull, adjoint.reverse, launch, shadows, (*kept, *saved))


def run_forward(call: Any, adjoint: Adjoint, launch: Configuration, values: Sequence[Any]) -> list[Any]:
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
        saved = [device_arrays.empty(shape, dtype, forward.like) for shape, dtype in zip(shapes, dtypes, strict=True)]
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


def _pull(level: Reverse, reverse: KernelRoutine, launch: Configuration, shadows: list[Any], rest: Args) -> None:
    totals = {
        k: device_arrays.filled((1,), numpy_class(reverse.given[k].type.dtype), 0, reverse.like, launch.stream)
        for k, shadow in enumerate(shadows)
        if not is_array(shadow)
    }
    level.lower(reverse, launch, *(totals.get(k, shadow) for k, shadow in enumerate(shadows)), *rest)
    for k, total in totals.items():
        if isinstance(shadows[k], Slot):
            level.accumulate(shadows[k], level.lower(device_arrays.on_host, total, launch.stream))
