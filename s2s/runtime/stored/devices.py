"""The arrays of a stored kernel, which lie on a GPU if it is given `numba.cuda`, and otherwise in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from s2s import cuda_adapter, device_arrays


def is_device(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and (
        hasattr(value, "__cuda_array_interface__") or hasattr(value, "__cuda_ndarray__")
    )


class _Addresses:
    def __init__(self, interface: Any) -> None:
        self.__array_interface__ = {key: interface.get(key) for key in ("shape", "typestr", "strides", "data")}
        self.__array_interface__["version"] = 3


def outline(value: Any) -> Any:
    """For a device array, a NumPy array with its type and addresses. Nothing may read or print its elements."""
    if not is_device(value):
        return value
    if not hasattr(value, "__cuda_array_interface__"):
        return cuda_adapter.unwrapped(value)
    interface = value.__cuda_array_interface__
    if 0 in getattr(value, "strides", ()):  # Numba's interface passes a broadcast array off as contiguous
        interface = {**interface, "strides": value.strides}
    if not all(interface["shape"]):
        return np.empty(interface["shape"], interface["typestr"])
    return np.asarray(_Addresses(interface))


class Place:
    """Where one launch runs. Host arrays go to a GPU and back, as they do in Numba."""

    def __init__(self, cuda: Any, stream: Any) -> None:
        self.cuda, self.stream = cuda, stream
        self.visitors: list[tuple[Any, Any]] = []

    def taken(self, value: Any, returns: bool) -> Any:
        if self.cuda is None or not isinstance(value, np.ndarray):
            foreign = self.cuda is not None and is_device(value) and not hasattr(value, "copy_to_device")
            return self.cuda.as_cuda_array(value) if foreign else value
        array = self.cuda.to_device(
            value if value.flags.forc else np.ascontiguousarray(value), stream=cuda_adapter.own_stream(self.stream)
        )
        self.visitors += [(value, array)] * returns
        return array

    def give_back(self) -> None:
        for host, array in self.visitors:
            host[...] = self.on_host(array)

    def empty(self, shape: Sequence[int], dtype: Any) -> Any:
        return np.empty(shape, dtype) if self.cuda is None else self.cuda.device_array(shape, np.dtype(dtype))

    def full(self, shape: Sequence[int], dtype: Any, value: Any, order: Any = "C") -> Any:
        return self.taken(np.full(shape, value, dtype, order), False)

    def on_host(self, array: Any) -> Any:
        return array if self.cuda is None else device_arrays.on_host(array, self.stream)

    def copy(self, array: Any) -> Any:
        return array.copy("K") if self.cuda is None else device_arrays.copied(array, self.stream)

    def put(self, target: Any, source: Any) -> None:
        device_arrays.move(target, source, False, self.stream)
