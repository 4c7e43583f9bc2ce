"""Finds the shadow of a device array by its address. The shadow lies on the device too.

The memory of a simulated device array is a NumPy array, which the simulator lets host code reach. So that one keeps its
shadow with the host's.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from s2s import cuda_adapter, device_arrays
from s2s.cuda_adapter import unwrapped
from s2s.errors import Error


@dataclass(eq=False)
class DeviceRegion:
    start: int
    end: int
    owner: Any  # held, so that the addresses are not reused
    shadow: Any
    written: bool = False


@dataclass(eq=False)
class Original:
    """An argument that the function got a private copy of."""

    array: Any
    copy: Any
    reached: bool = False  # by another name


@dataclass
class DeviceMemory:
    regions: list[DeviceRegion] = field(default_factory=list)  # sorted by address
    originals: list[Original] = field(default_factory=list)

    def region(self, level: Any, array: Any) -> Any:
        if (inner := unwrapped(array)) is not array:
            return level.memory.region(inner)
        return self._covering(*device_arrays.span(array)) if self.regions else None

    def shadow(self, level: Any, array: Any) -> Any:
        for original in self.originals:
            original.reached = original.reached or device_arrays.overlap(original.array, array)
        if (inner := unwrapped(array)) is not array:
            found = level.memory.shadow(inner) if isinstance(inner, np.ndarray) else level.find(inner)
            return type(array)(found) if isinstance(found, np.ndarray) else found
        region = self.region(level, array) if array.dtype.kind in "fc" else None
        return region and _view(region, array)

    def activate(self, level: Any, array: Any, written: bool, stream: Any) -> Any:
        if (inner := unwrapped(array)) is not array:
            return type(array)(level.activate(inner, written))
        if not array.size:
            return device_arrays.empty_like(array)
        region = self.region(level, array)
        if region is None:
            owner, start, end = device_arrays.allocation(array)
            self._covering(start, end)
            words = (-(-(end - start) // 4),)
            region = DeviceRegion(start, end, owner, device_arrays.filled(words, np.float32, 0, array, stream))
            self.regions.insert(bisect_left(self.regions, start, key=_start), region)
            level.allocated(region.shadow)
        region.written |= written
        return _view(region, array)

    def overwritten(self, level: Any) -> list[Original]:
        return [each for each in self.originals if each.copy.size and self.region(level, each.copy).written]

    def clashes(self, level: Any) -> bool:
        """Whether an argument's memory has been written through one name, and reached through another."""
        written = self.overwritten(level)
        for each in self.originals:
            if each in written:
                others = (other.array for other in self.originals if other is not each)
                if each.reached or any(device_arrays.overlap(each.array, other) for other in others):
                    return True
            elif each.reached and len({device_arrays.on_host(a).tobytes() for a in (each.array, each.copy)}) > 1:
                return True
        return False

    def _covering(self, low: int, high: int) -> DeviceRegion | None:
        index = bisect_left(self.regions, high, key=_start)
        region = self.regions[index - 1] if index and self.regions[index - 1].end > low else None
        if region is not None and not region.start <= low < high <= region.end:
            raise Error(
                "two device arrays overlap in part, in memory that neither owns",
                "Convert the whole array from one library to the other, and take the slices afterwards.",
            )
        return region


def _start(region: DeviceRegion) -> int:
    return region.start


def _view(region: DeviceRegion, array: Any) -> Any:
    offset, for_cupy = device_arrays.pointer(array) - region.start, device_arrays.is_cupy(array)
    return device_arrays.view(region.shadow, offset, array.shape, array.strides, array.dtype, for_cupy)


def copy(array: Any) -> Any:
    """A copy that waits for the device and is waited for, since the caller may use any stream."""
    cuda_adapter.follow(None)
    made = device_arrays.copied(array)
    cuda_adapter.follow(None)
    return made


def _repeated(g: Any, whole: tuple[int, ...], once: tuple[int, ...]) -> Any:
    """An adjoint, times how often it stands for each element along the axes that it lacks."""
    shape = (1,) * len(whole) + getattr(g, "shape", ())
    times = math.prod([n // kept for n, kept, own in zip(whole, once, shape[-len(whole) :], strict=True) if own == 1])
    return g if times == 1 else _computable(g, 0) * times


def _computable(g: Any, stream: Any) -> Any:
    """Numba's arrays have no arithmetic."""
    return device_arrays.on_host(g, stream) if device_arrays.is_device(g) and not device_arrays.is_cupy(g) else g


def accumulate(shadow: Any, g: Any, stream: Any = 0) -> None:
    """Add an adjoint to a shadow on the device, summing it over the axes along which the primal was broadcast."""
    if shadow.size and 0 in shadow.strides:
        once = shadow[device_arrays.without_repeats(shadow)]
        g, shadow = _repeated(g, shadow.shape, once.shape), once
    shape, wanted = getattr(g, "shape", ()), shadow.shape
    extra = len(shape) - len(wanted)
    axes = tuple([k for k, n in enumerate(shape) if k < extra or (n != 1 and wanted[k - extra] == 1)])
    real_part = hasattr(g, "dtype") and g.dtype.kind == "c" and shadow.dtype.kind != "c"
    if axes or real_part:
        g = _computable(g, stream)
        g = (g.real if real_part else g).sum(axes, keepdims=True)
    device_arrays.move(shadow, g, True, stream)
