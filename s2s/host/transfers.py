"""The one rule for copies to, from and within a device. Its derivative is made of such copies again."""

from __future__ import annotations

from typing import Any

from s2s import cuda_adapter, device_arrays
from s2s.device_arrays import is_device, move
from s2s.host import devices
from s2s.host.arithmetic import is_array, is_float
from s2s.host.forward import tangent_in
from s2s.host.level import Level
from s2s.host.reverse import Reverse
from s2s.host.table import Args, Kwargs, Shadow, handles, named, transparent

transparent(
    *named(device_arrays, "is_device is_cupy empty empty_like order_of stream_of without_repeats"),
    cuda_adapter.follow,
    is_array,
)


@handles(move, always=True)
def _move(level: Level, function: Any, args: Args, kwargs: Kwargs) -> None:
    target, source, add, stream = args + (False, 0)[len(args) - 2 :]
    found, overwritten = level.find(source), level.find(target) is not None and not add
    level.lower(move, target, source, add, stream)
    if not (is_float(target) and target.size and (found is not None or overwritten)):
        return
    shadow = level.activate(target, True, stream)
    if isinstance(level, Reverse):
        level.record(_pull, shadow, found, add, stream)
    else:
        level.lower(move, shadow, 0 if found is None or tangent_in(found) is None else tangent_in(found), add, stream)


def _pull(level: Reverse, shadow: Any, source: Shadow | None, add: bool, stream: Any) -> None:
    if is_device(source):
        level.lower(devices.accumulate, source, shadow, stream)
    elif source is not None:
        level.accumulate(source, level.lower(device_arrays.on_host, shadow, stream))
    if not add:
        level.lower(move, shadow, 0, False, stream)


def assign(level: Level, target: Any, source: Any, stream: Any = 0) -> None:
    """`target[...] = source`, for any that may share memory too."""
    if is_array(source) and is_device(source) == is_device(target) and device_arrays.overlap(source, target):
        source = level.call(device_arrays.copied, source, stream)
    level.call(move, target, source, False, stream)
