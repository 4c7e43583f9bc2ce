"""Launches in host code: finds the routine of each, and stages the host arrays of a CUDA kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s import cuda_adapter
from s2s.compiler import arguments, launches, portable
from s2s.compiler.kernel_routines import KernelRoutine
from s2s.errors import Error
from s2s.host import kernel_steps, transfers
from s2s.host.calls import KINDS
from s2s.host.level import Level
from s2s.host.origin import name_of
from s2s.host.reach import captured, touches
from s2s.host.table import Args, Kwargs, transparent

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
            plain = level.call(np.asarray, value)  # managed memory would not be copied, and its shadow is the host's
            copy = level.call(cuda_adapter.available().to_device, plain, configuration.stream)
            returning.extend([(value, copy)] * returns)
            return copy

        values = launches.bound(kernel, [staged(*each) for each in hinted], {})
        flat = arguments.leaves(values)
        chosen = launches.specialised(kernel, None, configuration, values, flat, True)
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
        found, configuration, values = launch.prepared(args, kwargs)
    except Error as error:
        raise level.refuse(error) from None
    level.call(found.routine, configuration, *values)


KINDS.extend(
    [
        (portable.kernel, _launch_portable),
        (portable.Launch, _launch_portable),
        (KernelRoutine, kernel_steps.launch_routine),
    ]
)
