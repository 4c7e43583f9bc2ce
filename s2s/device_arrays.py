"""Arrays in a GPU's memory, be they Numba's or CuPy's: where they lie, and how to make, view and copy them."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np

from s2s import cuda_adapter
from s2s.cuda_adapter import unwrapped

_THREADS, _MOST_BLOCKS = 256, 4096


class _Libraries(dict[type, str]):
    def __missing__(self, kind: type) -> str:
        in_cupy = any(base.__name__ == "ndarray" and str(base.__module__).startswith("cupy") for base in kind.__mro__)
        found = "cupy" if in_cupy else "numba" if cuda_adapter.is_array_class(kind) else ""
        return self.setdefault(kind, found) if len(self) < 4096 else found


LIBRARY = _Libraries()
"""For each class, "numba" or "cupy" if it is a device array of theirs, else ""."""


def is_device(value: Any) -> bool:
    return bool(LIBRARY[type(value)])


def is_cupy(value: Any) -> bool:
    return LIBRARY[type(value)] == "cupy"


def pointer(array: Any) -> int:
    if is_cupy(array):
        return int(array.data.ptr)
    array = unwrapped(array)
    return array.__array_interface__["data"][0] if isinstance(array, np.ndarray) else cuda_adapter.address_of(array)


def span(array: Any) -> tuple[int, int]:
    """The first byte of an array, and the byte past its last."""
    low = high = pointer(array)
    for length, stride in zip(array.shape, array.strides, strict=True):
        low, high = low + min(stride, 0) * (length - 1), high + max(stride, 0) * (length - 1)
    return (low, high + array.dtype.itemsize) if array.size else (0, 0)


def overlap(a: Any, b: Any) -> bool:
    (low, high), (start, end) = span(a), span(b)
    return low < end and start < high


def order_of(array: Any) -> str:
    """ "C" or "F" for a contiguous array, else "A"."""
    return "C" if array.flags["C_CONTIGUOUS"] else "F" if array.flags["F_CONTIGUOUS"] else "A"


def allocation(array: Any) -> tuple[Any, int, int]:
    """What keeps an array's memory alive, and as much of that memory's extent as is known."""
    low, high = span(array)
    owner, start, size = (
        (array, array.data.mem.ptr, array.data.mem.size) if is_cupy(array) else cuda_adapter.holder(array)
    )
    if owner is not array and is_device(owner):
        return allocation(owner)
    return (array, start, start + size) if start <= low and high <= start + size else (array, low, high)


def stream_of(array: Any) -> Any:
    """The stream that the array's library would use for it now."""
    if is_cupy(array):
        return current_cupy_stream()
    return getattr(array, "stream", 0)


def current_cupy_stream() -> Any:
    """The object and not its handle, which dies with it, perhaps before the reverse sweep."""
    stream = sys.modules["cupy"].cuda.get_current_stream()
    return stream if stream.ptr else 0


def empty(shape: Any, dtype: Any, like: Any = None, order: str = "C") -> Any:
    """A new array of the library of `like`, which may be NumPy too. Without one it is Numba's."""
    order = "F" if order == "F" else "C"
    if isinstance(like, np.ndarray) or is_cupy(like):
        return (sys.modules["cupy"] if is_cupy(like) else np).empty(tuple(shape), dtype, order)
    return cuda_adapter.available().device_array(tuple(shape), dtype, order=order)


def empty_like(array: Any) -> Any:
    return empty(array.shape, array.dtype, array, order_of(array))


def view(whole: Any, offset: int, shape: Any, strides: Any, dtype: Any, for_cupy: bool = False) -> Any:
    """An array that starts `offset` bytes after the first element of `whole`."""
    if for_cupy:
        cupy = sys.modules["cupy"]
        start = whole.data if is_cupy(whole) else None
        start = start or cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(pointer(whole), whole.nbytes, whole), 0)
        return cupy.ndarray(shape, dtype, start + offset, strides)
    # Numba takes a dtype for the text, which would lose the fields of a record.
    interface = {"shape": tuple(shape), "strides": tuple(strides), "typestr": np.dtype(dtype), "version": 3}
    return cuda_adapter.module().from_cuda_array_interface(
        {**interface, "data": (pointer(whole) + offset, False)}, whole
    )


def move(target: Any, source: Any, add: bool = False, stream: Any = 0) -> None:
    """`target[...] = source`, or `+=`, wherever either lies. The two must share no memory.

    Threads would race to add to an element that a target on a device repeats, so it must repeat none.
    """
    target, source = unwrapped(target), unwrapped(source)
    stream = stream or (current_cupy_stream() if is_cupy(target) or is_cupy(source) else 0)
    if not target.size:
        return
    if isinstance(target, np.ndarray):
        source = _on_host(source, stream) if is_device(source) else source
        target[...] = target + source if add else source
        return
    if not is_device(source) and not np.ndim(source):
        return _launch(2, add, stream, _simplest(target), target.dtype.type(source))
    if not is_device(source):
        source = _uploaded(np.asarray(source, target.dtype, "F" if order_of(target) == "F" else "C"), stream)
    if source.shape != target.shape:
        np.broadcast_to(np.broadcast_to(0, source.shape)[(0,) * (source.ndim - target.ndim)], target.shape)  # or raise
        pairs = list(zip(source.shape, source.strides, strict=True))[max(source.ndim - target.ndim, 0) :]
        strides = [0] * (target.ndim - len(pairs)) + [stride * (length != 1) for length, stride in pairs]
        source = view(source, 0, target.shape, strides, source.dtype)
    if source.dtype.kind == "c" and target.dtype.kind != "c":  # NumPy's cast, which a kernel doesn't have
        source = view(source, 0, source.shape, source.strides, np.finfo(source.dtype).dtype)
    elif target.dtype.kind not in "biufc":  # the kernel compiles only for what can be added
        target, source = (view(a, 0, (*a.shape, a.dtype.itemsize), (*a.strides, 1), np.uint8) for a in (target, source))
    if order_of(target) != "A" and target.strides == source.strides and target.dtype == source.dtype or not target.ndim:
        target, source = _simplest(target), _simplest(source)
    _launch(1, add, stream, target, source)


def without_repeats(array: Any) -> tuple[slice, ...]:
    """The key that takes each element of a broadcast array once."""
    return tuple([slice(None if stride else 1) for stride in array.strides])


def _simplest(array: Any) -> Any:
    """A contiguous array with one axis, for which a copying kernel is compiled once."""
    return array if order_of(array) == "A" else view(array, 0, (array.size,), (array.dtype.itemsize,), array.dtype)


def _uploaded(array: np.ndarray, stream: Any) -> Any:
    cuda_adapter.follow(stream)
    return cuda_adapter.available().to_device(np.atleast_1d(array), stream=cuda_adapter.own_stream(stream))


def _on_host(array: Any, stream: Any) -> np.ndarray:
    if order_of(array) == "A" or 0 in array.strides:
        move(packed := empty(array.shape, array.dtype), array, False, stream)
        array = packed
    cuda_adapter.follow(stream)
    flat = _simplest(array).copy_to_host(stream=(stream := cuda_adapter.own_stream(stream)))
    if stream:
        stream.synchronize()
    return flat.reshape(array.shape, order=order_of(array))


def _launch(which: int, add: bool, stream: Any, target: Any, source: Any) -> None:
    blocks = min(-(-target.size // _THREADS), _MOST_BLOCKS)
    configuration = cuda_adapter.Configuration((max(blocks, 128), 1, 1), (_THREADS, 1, 1), stream)
    cuda_adapter.launch(copying_kernels()[which - 1], configuration, (target, source, add))


@functools.cache
def copying_kernels() -> tuple[Any, Any]:
    cuda = cuda_adapter.module()

    @cuda.jit
    def copy(target: Any, source: Any, add: Any) -> None:
        for i in range(cuda.grid(1), target.size, cuda.gridsize(1)):
            if add:
                target.flat[i] += source.flat[i]
            else:
                target.flat[i] = source.flat[i]

    @cuda.jit
    def fill(target: Any, value: Any, add: Any) -> None:
        for i in range(cuda.grid(1), target.size, cuda.gridsize(1)):
            if add:
                target.flat[i] += value
            else:
                target.flat[i] = value

    return copy, fill


def copied(array: Any, stream: Any = 0) -> Any:
    move(copy := empty_like(array), array, False, stream)
    return copy


def filled(shape: Any, dtype: Any, value: Any, like: Any = None, stream: Any = 0) -> Any:
    move(array := empty(shape, dtype, like), value, False, stream)
    return array


def on_host(array: Any, stream: Any = 0) -> np.ndarray:
    copy = np.empty(tuple(array.shape), array.dtype, "F" if order_of(array) == "F" else "C")
    move(copy, array, False, stream)
    return copy
