"""Follows the allocations that a stretch of the trace uses, during the first run."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s import cuda_adapter, device_arrays
from s2s.errors import Error
from s2s.host.memory import bounds, same_bits
from s2s.host.reverse import Reverse
from s2s.host.table import Slot
from s2s.host.trace import storage
from s2s.host.trace.operations import (
    GENERATORS,
    Buffer,
    Matrix,
    Stream,
    Untraceable,
    View,
    is_array,
    is_atom,
    is_matrix,
)
from s2s.host.trace.replay import Stretch
from s2s.host.trace.storage import Place

_STEADY_AFTER = 8  # reads, after which a function is compiled again so that it saves nothing of that array
_WORTH_A_VERSION = 1 << 14  # bytes
_PATIENCE = 16  # operations for which a changed buffer may lie unused, beyond twice the longest wait so far


class Buffers:
    def __init__(self, level: Reverse, stretch: Stretch) -> None:
        self.level, self.stretch = level, stretch
        stretch.changed = self.changed
        self.followed: dict[Any, Buffer] = {}
        self.parts: dict[Any, Buffer] = {}  # copies of small parts of inactive allocations
        self.dropped: dict[tuple[int, int], int] = {}  # when each allocation that went cold was last used
        self.repeats: dict[Any, Any] = {}
        self.wait = 0
        self._due = 0

    def of(self, array: Any) -> Buffer | None:
        """The buffer of an array, if it is followed."""
        array = cuda_adapter.unwrapped(array)
        if not array.size:
            return None
        key = self.level.memory.region(array) if storage.on_host(array) else storage.place_of(self.level, array).key
        return self.followed.get(key)

    def follow(self, buffer: Buffer) -> None:
        self.followed[buffer.place.key] = buffer
        if (used := self.dropped.pop(buffer.place[1:3], None)) is not None:
            self.wait = max(self.wait, self.stretch.blocks - used)

    def step(self) -> None:
        """An operation has gone on the trace. When to tidy must not depend on the ceiling, or the smallest would."""
        if self.stretch.blocks >= self._due:
            self.tidy()
            self._due = self.stretch.blocks + 1 + len(self.followed) // 2

    def forget(self, buffer: Buffer, elsewhere: Any = ()) -> None:
        """Its shadow stays if the allocation does, or if steps `elsewhere` have it."""
        shadow = self.stretch.shadows.get(buffer)
        if shadow is not None and (buffer.place.owner() is not None or storage.pointer(shadow) in elsewhere):
            self.keep_shadow(buffer, shadow)
        del self.followed[buffer.place.key]
        buffer.place, buffer.known = Place(None, *buffer.place[1:3], None), None

    def keep_shadow(self, buffer: Buffer, shadow: Any) -> None:
        if self.level.reusable and buffer not in self.stretch.lasting:
            self.level.shadows.append(shadow)
        self.stretch.lasting[buffer] = self.stretch.shadows[buffer] = shadow

    def changed(self) -> list[Buffer]:
        """What has changed, and is still there."""
        changed = (buffer for buffer in self.followed.values() if buffer.changed and not buffer.blind)
        return [buffer for buffer in changed if buffer.place.owner() is not None]

    def tidy(self) -> None:
        """Forget what is freed, whose shadow its region holds. And what has gone cold: its next use starts it anew."""
        for buffer in [buffer for buffer in self.followed.values() if buffer.place.owner() is None]:
            self.forget(buffer)
        for buffer in self.changed():
            if self.stretch.blocks - buffer.used > 2 * self.wait + _PATIENCE:
                self.dropped[buffer.place[1:3]] = buffer.used
                self.forget(buffer)
        self.stretch.state = max(self.stretch.state, self.stretch.measure())


class Encoder:
    """Puts one operation's arguments in the form of the trace. Nothing new is followed until `commit`."""

    def __init__(self, buffers: Buffers) -> None:
        self.buffers, self.level = buffers, buffers.level
        self.arrays: dict[Buffer, list[Any]] = {}
        self.given: dict[Buffer, Any] = {}
        self.slots: list[Slot] = []
        self.new: dict[Any, Buffer] = {}
        self.parts: dict[Any, Buffer] = {}
        self.known: list[Any] = []  # all the arrays
        self.covered: list[Buffer] = []
        self.steady: dict[int, np.ndarray] = {}
        self.generators = 0

    @property
    def copied(self) -> int:
        return sum(b.place.size for b in (*self.new.values(), *self.parts.values()) if b.origin is not None)

    def encode(self, value: Any, use: str = "read") -> Any:
        """`use` is "read", "write" for what may also be written, "store", "cover" for a whole store, or "layout"."""
        kind = type(value)
        if is_array(value):
            return self._view(cuda_adapter.unwrapped(value), kind, use)
        if is_atom(value):
            if (slot := self.level.scalars.get(id(value))) is not None:
                self.slots.append(slot)
            return value
        if kind is dict:
            return {key: self.encode(item, use) for key, item in value.items()}
        if kind is list or isinstance(value, tuple):
            items = [self.encode(item, use) for item in value]
            return items if kind is list else tuple.__new__(kind, items)
        if kind in GENERATORS:
            self.generators += 1
            return Stream(value, value.get_state(False) if kind is np.random.RandomState else value.bit_generator.state)
        if is_matrix(value):
            return Matrix(kind, self.encode(vars(value)))
        raise Untraceable

    def commit(self) -> None:
        buffers, stretch = self.buffers, self.buffers.stretch
        stretch.pin(self.copied)
        buffers.parts.update(self.parts)
        for buffer in self.covered:
            buffer.blind = False
        for buffer in self.arrays:
            if buffer.place.key not in self.new:
                buffers.wait = max(buffers.wait, (stretch.blocks - buffer.used) * buffer.changed)
            buffer.used, buffer.reads = stretch.blocks, buffer.reads + 1
        for buffer in self.new.values():
            buffers.follow(buffer)
            if buffer in self.given:
                buffers.keep_shadow(buffer, self.given[buffer])

    def written(self) -> list[Buffer]:
        """After the operation: the buffers that it has changed."""
        found = []
        for buffer, arrays in self.arrays.items():
            region = storage.region_of(self.level, arrays[0])
            if getattr(region, "shadow", None) is not None:
                changed = region.written or buffer not in self.given
            else:
                changed = buffer.known is None or not all(self._agrees(buffer, array) for array in arrays)
            if changed and buffer.place.key is not None:
                found.append(buffer)
        return found

    def _view(self, array: Any, kind: type, use: str) -> Any:
        if not storage.on_host(array) and not device_arrays.is_device(array) or array.dtype.hasobject:
            raise Untraceable
        host, layout = storage.on_host(array), (tuple(array.shape), tuple(array.strides), array.dtype)
        if not array.size:
            return array if kind is type(array) else kind(array)
        if use == "layout" and host and kind is np.ndarray:
            return View(None, 0, *layout, False, False, False, kind)
        self.known.append(array)
        try:
            place = storage.place_of(self.level, array)
        except Error:
            raise Untraceable from None
        shadow = getattr(storage.region_of(self.level, array), "shadow", None)
        if shadow is not None and array.dtype.names:
            raise Untraceable
        low, high = bounds(array) if host else device_arrays.span(array)
        stores = use in ("store", "cover")
        buffer = self.new.get(place.key) or self.buffers.followed.get(place.key)
        if buffer is not None and place.key not in self.new:
            stale = shadow is None and buffer.known is not None and not self._agrees(buffer, array)
            if stale or (buffer.blind and not stores):
                if buffer in self.arrays:
                    raise Untraceable
                self.buffers.forget(buffer)
                buffer = None
        if buffer is None and host and shadow is None and use == "read" and 2 * (high - low) < place.size:
            buffer = self._part(place, low, high)
        elif buffer is None:
            buffer = self.new[place.key] = Buffer(place, host, blind=True)
        if buffer.blind and not stores:
            buffer.origin, buffer.blind = self._copy(storage.whole(place)), False
            buffer.known = buffer.origin if shadow is None else None
        elif use == "cover" and array.size * array.dtype.itemsize == place.size:
            self.covered.append(buffer)
        if shadow is not None:
            self.given[buffer] = shadow
        self.arrays.setdefault(buffer, []).append(array)
        writeable = array.flags.writeable if host else True
        offset = storage.pointer(array) - buffer.place.start
        steady = host and not buffer.changed and buffer.reads >= _STEADY_AFTER and array.nbytes >= _WORTH_A_VERSION
        if steady := steady and buffer.origin is not None:
            self.steady[id(array)] = storage.view(buffer.origin, offset, *layout)
        return View(buffer, offset, *layout, writeable, shadow is not None, steady, kind)

    def _part(self, place: Place, low: int, high: int) -> Buffer:
        now = storage.whole(place)[low - place.start : high - place.start]
        buffer = self.parts.get((low, high)) or self.buffers.parts.get((low, high))
        if buffer is None or not same_bits(buffer.origin, now):
            buffer = self.parts[low, high] = Buffer(Place(None, low, high - low, None), True, self._copy(now))
        return buffer

    def _copy(self, raw: Any) -> Any:
        stretch = self.buffers.stretch
        stretch.expect(stretch.step + self.copied + raw.size)
        return storage.copied(raw)

    def _agrees(self, buffer: Buffer, array: Any) -> bool:
        low, high = bounds(array) if buffer.host else device_arrays.span(array)
        return storage.same(buffer.known, buffer.place.start, low, high, array)
