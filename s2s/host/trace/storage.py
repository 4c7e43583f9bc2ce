"""Whole allocations as flat bytes, on the host or on a device. A copy lies where its original does."""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any, NamedTuple

import numpy as np

from s2s import cuda_adapter, device_arrays
from s2s.host import devices
from s2s.host.level import Level
from s2s.host.memory import address

_compare = (ctypes.cdll.msvcrt if sys.platform == "win32" else ctypes.CDLL(None)).memcmp
_compare.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]

cuda: Any = None  # once it is needed. The simulator looks for it among a kernel's globals.


class Place(NamedTuple):
    """An allocation. `key` stands for it for as long as `owner()` is not None."""

    key: Any
    start: int
    size: int
    owner: Any


class _Borrowed:
    """Lends an allocation to NumPy, and leads the recorder to its owner."""

    def __init__(self, place: Place) -> None:
        self.base = place.owner()
        self.__array_interface__ = {
            "data": (place.start, False),
            "shape": (place.size,),
            "typestr": "|u1",
            "version": 3,
        }


def on_host(array: Any) -> bool:
    return isinstance(array, np.ndarray)


def place_of(level: Level, array: Any) -> Place:
    if on_host(array):
        region = level.memory.region(array) or level.memory.register(array)
        return Place(region, region.start, region.end - region.start, region.owner)
    owner, start, end = device_arrays.allocation(array)
    return Place((start, end), start, end - start, lambda: owner)


def region_of(level: Level, array: Any) -> Any:
    """Where the level keeps an array's shadow, and notes that it was written."""
    return level.memory.region(array) if on_host(array) else level.devices.region(level, array)


def pointer(array: Any) -> int:
    return address(array) if on_host(array) else device_arrays.pointer(array)


def whole(place: Place) -> Any:
    """The bytes of an allocation that is alive."""
    owner = place.owner()
    if not device_arrays.is_device(owner):
        return np.asarray(_Borrowed(place))
    return device_arrays.view(owner, place.start - device_arrays.pointer(owner), (place.size,), (1,), np.uint8)


def view(raw: Any, offset: int, shape: Any, strides: Any, dtype: Any, cupy: bool = False) -> Any:
    if on_host(raw):
        return np.ndarray(shape, dtype, raw, offset, strides)
    return device_arrays.view(raw, offset, shape, strides, dtype, cupy)


def zeros(size: int, host: bool) -> Any:
    if host:
        return np.zeros(size, np.uint8)
    words = device_arrays.filled((-(-size // 4),), np.float32, 0)
    cuda_adapter.follow(None)
    return device_arrays.view(words, 0, (size,), (1,), np.uint8)


def clear(blank: np.ndarray) -> None:
    """So that uninitialised memory is the same in a replay."""
    if blank.size and not blank.dtype.hasobject:
        ctypes.memset(address(blank), 0, blank.nbytes)


def copied(raw: Any) -> Any:
    return raw.copy() if on_host(raw) else device_arrays.view(devices.copy(_words(raw)), 0, raw.shape, (1,), np.uint8)


def activate(level: Level, raw: Any, shadow: Any) -> None:
    """Give an allocation a shadow at a level that does not know it yet."""
    if on_host(raw):
        level.memory.register(raw).shadow = shadow
    else:
        start = device_arrays.pointer(raw)
        level.devices.regions.append(devices.DeviceRegion(start, start + raw.size, raw, shadow))
        level.devices.regions.sort(key=lambda region: region.start)


def add(target: Any, source: Any, size: int, dtype: np.dtype) -> None:
    """Add one shadow to another."""
    real = np.finfo(dtype).dtype
    to, amount = (view(raw, 0, (size // real.itemsize,), (real.itemsize,), real) for raw in (target, source))
    if on_host(to):
        to += amount
    else:
        cuda_adapter.follow(None)
        device_arrays.move(to, amount, True)
        cuda_adapter.follow(None)


def same(raw: Any, start: int, low: int, high: int, original: Any) -> bool:
    """Whether a copy of the allocation at `start` still agrees with it, between two addresses of `original`."""
    if on_host(raw):
        return not _compare(address(raw) + low - start, low, high - low)
    ours = device_arrays.view(raw, low - start, (high - low,), (1,), np.uint8)
    theirs = device_arrays.view(original, low - device_arrays.pointer(original), (high - low,), (1,), np.uint8)
    return not differ_on_device(ours, theirs)


def differ_on_device(a: Any, b: Any) -> bool:
    cuda_adapter.follow(None)
    flag = device_arrays.filled((1,), np.int32, 0)
    grid = cuda_adapter.Configuration((min(-(-a.size // 128), 1024), 1, 1), (128, 1, 1), 0)
    cuda_adapter.launch(comparing_kernel(), grid, (a, b, flag))
    return bool(device_arrays.on_host(flag)[0])


@functools.cache
def comparing_kernel() -> Any:
    global cuda
    cuda = cuda_adapter.module()

    @cuda.jit
    def differ(a: Any, b: Any, flag: Any) -> None:
        for i in range(cuda.grid(1), a.size, cuda.gridsize(1)):
            if a[i] != b[i]:
                flag[0] = 1

    return differ


def _words(raw: Any) -> Any:
    aligned = not (raw.size % 4 or device_arrays.pointer(raw) % 4)
    return device_arrays.view(raw, 0, (raw.size // 4,), (4,), np.int32) if aligned else raw
