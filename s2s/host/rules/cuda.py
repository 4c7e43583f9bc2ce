"""Numba's device arrays, and the launches of `@cuda.jit` kernels."""

from __future__ import annotations

import inspect
import operator
from typing import Any

import numpy as np

from s2s import cuda_adapter, device_arrays
from s2s.device_arrays import is_device, move
from s2s.host import launches, transfers
from s2s.host.arithmetic import is_array, is_float
from s2s.host.calls import KINDS, no_rule
from s2s.host.level import Level
from s2s.host.table import Args, Kwargs, handles, named, transparent

_CUDA, _ARRAY, _KERNEL = cuda_adapter.module(), cuda_adapter.array_class(), cuda_adapter.kernel_class()

KINDS.extend((kind, launches.launch_cuda) for kind in cuda_adapter.launch_classes())
transparent(*named(_CUDA, "jit device_array_like pinned_array_like mapped_array_like as_cuda_array is_cuda_array"))
transparent(*named(_CUDA, "pinned In Out InOut"), *named(_KERNEL, "specialize"))
transparent(*named(_ARRAY, "__len__ bind is_c_contiguous is_f_contiguous __repr__ __str__"))
if not cuda_adapter.simulated():  # the simulator's may copy, and the recorder can follow their source
    transparent(*named(_ARRAY, "reshape ravel squeeze split"))


def _arguments(function: Any, args: Args, kwargs: Kwargs) -> list[Any]:
    given = inspect.signature(function).bind(*args, **kwargs)
    given.apply_defaults()
    return list(given.arguments.values())


@handles(_KERNEL.__getitem__, always=True)
def _configure(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    launch = function(*args)
    cuda_adapter.keep_stream(launch, args[1][2] if len(args[1]) > 2 else 0)
    return launch


@handles(_CUDA.to_device)
def _to_device(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    cuda_adapter.available()
    source, stream, copy, target = _arguments(function, args, kwargs)
    if target is not None:
        if copy or cuda_adapter.simulated():
            level.call(target.copy_to_device, source, stream)
        return None if cuda_adapter.simulated() else target
    if hasattr(source, "__cuda_memory__") or is_device(source) and not cuda_adapter.simulated():  # managed memory too
        return function(source, stream)
    source = source if is_array(source) else level.call(np.asarray, source)
    result = function(source, stream, False)
    if result.size and 0 in result.strides:  # it is broadcast as its source is, and each adjoint must come back once
        once = device_arrays.without_repeats(result)
        target, source = result[once], level.hooks.getitem(source, once)
    if copy or cuda_adapter.simulated():
        level.call(move, result if target is None else target, source, False, stream)
    return result


@handles(_ARRAY.copy_to_device)
def _copy_to_device(level: Level, function: Any, args: Args, kwargs: Kwargs) -> None:
    target, source, stream = _arguments(function, args, kwargs)
    source = source if is_array(source) else level.call(np.asarray, source)
    transfers.assign(level, target, _alike(level, source, target), stream or target.stream)


@handles(_ARRAY.copy_to_host)
def _copy_to_host(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    source, target, stream = _arguments(function, args, kwargs)
    if target is None:
        return level.call(device_arrays.on_host, source, stream or source.stream)
    transfers.assign(level, target, _alike(level, source, target), stream or source.stream)
    return target


def _alike(level: Level, source: Any, target: Any) -> Any:
    """The source with the shape of the target. Numba lets the two differ only by axes of length one."""
    if source.dtype != target.dtype:
        raise TypeError(f"incompatible dtype: {target.dtype} vs. {source.dtype}")
    if [n for n in source.shape if n != 1] != [n for n in target.shape if n != 1]:
        raise ValueError(f"incompatible shape: {target.shape} vs. {source.shape}")
    return source if source.shape == target.shape else level.call(source.reshape, tuple(target.shape))


if not cuda_adapter.simulated():

    @handles(_ARRAY.__array__)
    def _as_array(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
        return level.call(np.asarray, args[0], *args[1:2], **kwargs)

    @handles(_ARRAY.view)
    def _view(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
        result = function(*args, **kwargs)
        if not is_float(result) or np.finfo(result.dtype).dtype != np.finfo(args[0].dtype).dtype:
            raise no_rule(level, function, "which reads its bits as another type")
        return result

    @handles(_ARRAY.transpose)
    def _transpose(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
        array, result = args[0], function(*args, **kwargs)
        if result is not array:  # it is a copy
            turned = device_arrays.view(array, 0, array.shape[::-1], array.strides[::-1], array.dtype)
            level.call(move, result, turned, False, array.stream)
        return result

    def _part(array: Any, key: Any) -> Any:
        """`array[key]` as a view, even where it is one element."""
        key = key if isinstance(key, tuple) else (key,)
        key = tuple(part if isinstance(part, slice) else operator.index(part) for part in key)
        probe = np.lib.stride_tricks.as_strided(np.empty(1, array.dtype), array.shape, array.strides)
        part = probe[(*key, ...)]  # never read: only its address counts
        offset = device_arrays.pointer(part) - device_arrays.pointer(probe)
        return device_arrays.view(array, offset, part.shape or (1,), part.strides or (part.itemsize,), array.dtype)

    @handles(_ARRAY.__getitem__, _ARRAY.getitem)
    def _getitem(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
        array, key, *stream = _arguments(function, args, kwargs)
        if is_device(result := function(*args, **kwargs)):
            return result
        return level.hooks.getitem(
            level.call(device_arrays.on_host, _part(array, key), any(stream) and stream[0] or array.stream), 0
        )

    @handles(_ARRAY.__setitem__, _ARRAY.setitem)
    def _setitem(level: Level, function: Any, args: Args, kwargs: Kwargs) -> None:
        array, key, value, *stream = _arguments(function, args, kwargs)
        value = level.call(np.asarray, value) if isinstance(value, (list, tuple)) else value
        transfers.assign(level, _part(array, key), value, any(stream) and stream[0] or array.stream)
