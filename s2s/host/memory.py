"""Finds the shadow of an array by its address, so that all views of a buffer share one."""

from __future__ import annotations

import contextlib
import ctypes
import sys
import weakref
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from s2s.errors import Error
from s2s.numba_internals import lender_of
from s2s.runtime import repeats_elements

_pointer_at = ctypes.c_size_t.from_address
_compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)(
    ("memcmp", ctypes.cdll.msvcrt if sys.platform == "win32" else ctypes.CDLL(None))
)
_DATA = object.__basicsize__  # NumPy's ABI puts the data pointer right after the object's header


def address(array: np.ndarray) -> int:
    return _pointer_at(id(array) + _DATA).value


def bounds(array: np.ndarray) -> tuple[int, int]:
    """The first byte of an array, and the byte past its last."""
    low = address(array)
    if array.flags.forc or not array.size:
        return low, low + array.nbytes
    high = low + array.itemsize
    for length, stride in zip(array.shape, array.strides, strict=True):
        low, high = low + min(stride, 0) * (length - 1), high + max(stride, 0) * (length - 1)
    return low, high


def holds_floats(dtype: np.dtype) -> bool:
    if dtype.names:
        return any(holds_floats(dtype[name].base) for name in dtype.names)
    return dtype.kind in "fc"


def overlap(a: np.ndarray, b: np.ndarray) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=100_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def same_view(a: np.ndarray, b: np.ndarray) -> bool:
    return address(a) == address(b) and a.shape == b.shape and a.strides == b.strides and a.dtype == b.dtype


def same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.nbytes > 4096 and a.strides == b.strides and a.flags.forc:
        return not _compare(address(a), address(b), a.nbytes)
    if a.itemsize in (4, 8) and a.size > 1024 and not a.dtype.hasobject:
        return bool((a.view(f"i{a.itemsize}") == b.view(f"i{a.itemsize}")).all())
    return a.tobytes() == b.tobytes()


def empty_alike(array: np.ndarray) -> np.ndarray:
    """New memory with the same strides: whether `ravel` copies, and which code Numba compiles, depend on them."""
    if array.flags.forc or repeats_elements(array):
        return np.empty_like(array)
    low, high = bounds(array)
    raw = np.empty(high - low, np.uint8)
    return np.ndarray(array.shape, array.dtype, raw, address(array) - low, array.strides).view(type(array))


@dataclass(eq=False, slots=True)
class Watch:
    """An argument that the function got a private copy of, and what it held when it was first reached another way."""

    array: np.ndarray
    before: np.ndarray | None = None

    def fire(self) -> None:
        self.before = self.array.copy()


@dataclass(eq=False, slots=True)
class Region:
    """One allocation. It is active if it has a shadow, which is as many bytes, laid out alike."""

    start: int
    end: int
    owner: Callable[[], Any]  # gives None once the memory is freed, when its addresses may be reused
    shadow: np.ndarray | None = None
    written: bool = False
    watches: tuple[Watch, ...] = ()

    def view(self, array: np.ndarray) -> np.ndarray:
        offset = _pointer_at(id(array) + _DATA).value - self.start
        return np.ndarray(array.shape, array.dtype, self.shadow, offset, array.strides)

    def shadow_of(self, array: np.ndarray) -> np.ndarray | None:
        """For an array in this region that is about to be read."""
        for watch in self.watches:
            if watch.before is None and overlap(watch.array, array):
                watch.fire()
        if self.shadow is None or not (array.dtype.kind == "f" or holds_floats(array.dtype)):
            return None
        return self.view(array)


class _Owner(weakref.ref):
    """Its callback runs no Python, in which a Ctrl-C would be swallowed and the region never forgotten."""

    __slots__ = ("identity", "start", "whole")
    identity: int
    start: int | None  # None until it has a region
    whole: np.ndarray  # the shadow as an owner that is an array sees it


class Memory:
    """The regions that one level knows, sorted by address."""

    def __init__(self) -> None:
        self.starts: list[int] = []
        self.regions: list[Region] = []
        self.freed: list[_Owner] = []
        # These two are by identity. Most new arrays are never looked up in any other way, and so need no region.
        self.known: dict[int, _Owner] = {}  # whose `whole` is all there is to look up
        self.unplaced: dict[int, _Owner] = {}
        self.uncertain = False  # some region may be only a part of its allocation

    def region(self, array: np.ndarray) -> Region | None:
        if self.unplaced:
            self._place_new()
        at = _pointer_at(id(array) + _DATA).value
        index = bisect_right(self.starts, at)
        region = self.regions[index - 1] if index else None
        if region is not None and (at >= region.end or region.owner() is None or not array.size):
            region = None
        if self.uncertain and array.size:
            self._check_within(region, *bounds(array))
        return region

    def shadow(self, array: np.ndarray) -> np.ndarray | None:
        """The shadow of an array that is about to be read, if it is active."""
        owner = self.known.get(id(array))
        if owner is not None and owner() is array and owner.whole.strides == array.strides:
            return owner.whole
        region = self.region(array)
        if region is None:
            return None
        shadow = region.shadow_of(array)
        if shadow is not None and not region.watches and type(region.owner) is _Owner and region.owner() is array:
            self.known[id(array)], region.owner.whole = region.owner, shadow
        return shadow

    def is_active(self, array: np.ndarray) -> bool:
        region = self.region(array)
        return region is not None and region.shadow is not None

    def is_view(self, result: Any) -> bool:
        """Whether the result of an operation is a view of active memory, and so needs nothing recorded."""
        return isinstance(result, np.ndarray) and self.is_active(result)

    def register(self, array: np.ndarray) -> Region:
        """The region of an array that is not empty. The caller may change its shadow and its watches."""
        region = self.region(array)
        if region is not None:
            self.known.pop(id(region.owner()), None)
            return region
        self._forget_freed()
        owner, start, end, certain = _allocation(array)
        self._check_within(None, start, end)
        self.uncertain |= not certain
        try:
            reference: Any = _Owner(owner, self.freed.append)
            reference.start, reference.identity = start, id(owner)
        except TypeError:
            reference = lambda: owner  # noqa: E731
        return self._insert(Region(start, end, reference))

    def adopt(self, array: np.ndarray, shadow: np.ndarray) -> None:
        """Give a shadow of the same layout to a new contiguous array that owns its memory."""
        if self.freed:
            self._forget_freed()
        identity = id(array)
        owner = self.known[identity] = self.unplaced[identity] = _Owner(array, self.freed.append)
        owner.identity, owner.start, owner.whole = identity, None, shadow

    def _place_new(self) -> None:
        self._forget_freed()
        while self.unplaced:
            owner = self.unplaced.popitem()[1]
            if (array := owner()) is not None:
                owner.start = start = address(array)
                self._insert(Region(start, start + array.nbytes, owner, owner.whole))

    def _insert(self, region: Region) -> Region:
        index = bisect_right(self.starts, region.start)
        self.starts.insert(index, region.start)
        self.regions.insert(index, region)
        return region

    def _forget_freed(self) -> None:
        while self.freed:
            owner = self.freed.pop()
            self.known.pop(owner.identity, None)
            if owner.start is None:
                self.unplaced.pop(owner.identity, None)
            else:
                index = bisect_left(self.starts, owner.start)
                del self.starts[index], self.regions[index]

    def _check_within(self, region: Region | None, low: int, high: int) -> None:
        index = bisect_left(self.starts, high)
        while index and self.regions[index - 1].end > low:
            index -= 1
            other = self.regions[index]
            if other.owner() is not None and (other is not region or low < other.start or high > other.end):
                raise Error(
                    "two arrays overlap in part, in memory that NumPy does not own",
                    "Make one array of the whole buffer and take both as slices of it, or copy one of them.",
                )


SPARE: deque[np.ndarray] = deque(maxlen=4)  # shadows that were never touched


def zeroed(size: int) -> np.ndarray:
    """So many bytes for a shadow."""
    try:
        while (spare := SPARE.pop()).size != size:
            pass
    except IndexError:
        return np.zeros(size, np.uint8)
    return spare


def is_whole(array: np.ndarray) -> bool:
    """Whether an array surely spans all of its allocation."""
    return _allocation(array)[1:] == (*bounds(array), True)


def whole_buffer(array: np.ndarray) -> np.ndarray | None:
    """The allocation that an array lies in, if that is known and contiguous."""
    owner, _, _, certain = _allocation(array)
    if not certain:
        return None
    return np.frombuffer(owner, np.uint8) if not isinstance(owner, np.ndarray) else owner if owner.flags.forc else None


def _operand(iterator: np.nditer, view: np.ndarray) -> Any:
    with contextlib.suppress(ValueError):  # it has been closed
        return next((operand for operand in iterator.operands if overlap(operand, view)), iterator)
    return iterator


def _allocation(array: np.ndarray) -> tuple[Any, int, int, bool]:
    """What keeps an array's memory alive, the extent of that memory, and whether the extent is surely the whole."""
    widest = owner = array
    while True:
        if isinstance(owner, np.ndarray):
            widest = owner
            if owner.base is None:
                return owner, *bounds(owner), bool(owner.flags.owndata)
        if type(owner) is np.nditer:
            owner = _operand(owner, widest)
            if type(owner) is not np.nditer:
                continue
        inner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
        if inner is None and (inner := lender_of(owner)) is None:
            break
        owner = inner
    low, high = bounds(widest)
    try:
        start, end = bounds(np.frombuffer(owner, np.uint8))
    except (TypeError, ValueError, BufferError):
        start = end = 0
    if not start <= low < high <= end:
        return owner, low, high, False
    # Numba's handle takes no weak reference. If it is the allocation's only holder, it lives as long as its one array.
    return (widest if getattr(owner, "refcount", 0) == 1 and widest.base is owner else owner), start, end, True
