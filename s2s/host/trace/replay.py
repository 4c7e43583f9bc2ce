"""A stretch of the trace as a run of the schedule: each operation is a block."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from s2s import cuda_adapter, device_arrays
from s2s.checkpoint.budget import Budget
from s2s.checkpoint.effects import Draws, unseen
from s2s.checkpoint.holdings import Kept
from s2s.checkpoint.schedule import Run
from s2s.compiler.recorded import Recorded
from s2s.host.devices import DeviceMemory
from s2s.host.memory import Memory
from s2s.host.reverse import Reverse
from s2s.host.table import Slot
from s2s.host.trace import storage
from s2s.host.trace.operations import Buffer, Matrix, Operation, Stream, View, parts
from s2s.host.trace.repeats import MOST, Repeat
from s2s.runtime.census import bytes_held
from s2s.runtime.tape import Tape
from s2s.runtime.tape_type import CompiledTape
from s2s.settings import jit_disabled

_SHARED_COPIES = 4


class Record(NamedTuple):
    """What an operation has put on the tape, and how that joins the rest."""

    steps: list[Any]
    given: dict[Buffer, Any]  # the shadows of its active arguments
    made: list[tuple[Buffer, Any, Any, np.dtype]]  # each shadow that it made, and the one that later steps add to
    slots: list[tuple[Slot, Slot]]  # likewise


def saved_in(steps: list[Any]) -> list[Any]:
    """The arrays and tapes that some steps refer to."""
    found, pending = [], list(steps)
    while pending:
        value = pending.pop()
        kind = type(value)
        if kind is FunctionType:
            pending += [cell.cell_contents for cell in value.__closure__ or ()]
        elif kind is Recorded:
            pending += value.given, value.kept, value.shadows
        elif isinstance(value, (tuple, list, dict)):
            pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, (np.ndarray, Tape, CompiledTape)) or device_arrays.LIBRARY[kind]:
            found.append(cuda_adapter.unwrapped(value))
    return found


def size_of(steps: list[Any], live: list[Any]) -> int:
    """The bytes that some steps keep alive, beyond these arrays."""
    saved = saved_in(steps)
    size = bytes_held(saved, filter(storage.on_host, live))
    if remote := {device_arrays.span(value) for value in saved if device_arrays.is_device(value)}:
        spared = [device_arrays.span(array) for array in live if not storage.on_host(array)]
        size += sum(high - low for low, high in remote if not any(a < high and low < b for a, b in spared))
    return size


def forget_copies(level: Reverse) -> None:
    """A level shares its copies of an array that does not change. It must not keep them all for that."""
    while len(level.snapshots) > _SHARED_COPIES:
        del level.snapshots[next(iter(level.snapshots))]


class Stretch(Run):
    def __init__(self, budget: Budget, reusable: bool) -> None:
        super().__init__(budget, None, reusable)
        self.leads = False
        self.changed: Callable[[], list[Buffer]] | None = None  # during the first run: what a snapshot must copy
        self.operations: list[Operation] = []
        self.draws: Draws | None = None  # after the last operation that drew
        self.shadows: weakref.WeakValueDictionary[Buffer, Any] = weakref.WeakValueDictionary()
        self.lasting: dict[Buffer, Any] = {}  # the shadows that steps outside the stretch know too
        self.start(0, ({}, None))

    def sweep(self, level: Reverse) -> None:
        """The stretch's one step on the tape."""
        self.level, self.scratch = level, Reverse(self.reusable)
        self.scratch.budget = self.budget
        self.pending = dict(self.lasting)  # the shadows that hold an adjoint
        self.bytes: dict[Buffer, Any] = {}
        self.own: set[Buffer] = set()  # those of `bytes` that no snapshot shares
        self.generators: dict[int, Any] = {}
        self.repeats: dict[Any, tuple[Repeat, dict[Buffer, Any]]] = {}
        if not self.records:
            self.shadows = weakref.WeakValueDictionary(self.lasting)
        if not self.reusable:
            self.lasting = {}
        try:
            with unseen(True, self.draws is not None, jit_disabled()):
                self.reverse()
        finally:
            self.scratch.close()
            del self.level, self.scratch, self.pending, self.bytes, self.generators, self.repeats

    def snapshot(self) -> tuple[int, Any]:
        if self.changed is not None:
            content = {buffer: storage.copied(storage.whole(buffer.place)) for buffer in self.changed()}
            draws = self.draws
        else:
            content, draws, self.own = dict(self.bytes), self.draws and Draws(jit_disabled()), set()
            content = {buffer: raw for buffer, raw in content.items() if not buffer.blind}
        return sum(buffer.place.size for buffer in content) + (draws.size if draws else 0), (content, draws)

    def measure(self) -> int:
        return sum(buffer.place.size for buffer in self.changed()) if self.changed else 0

    def restore(self, snapshot: Kept) -> None:
        content, draws = snapshot.content
        self.repeats = {}
        self.bytes, self.own = {buffer: raw for buffer, raw in content.items() if buffer.used >= snapshot.block}, set()
        if draws is not None:
            draws.restore()

    def replay(self, block: int) -> tuple[int, Record]:
        operation, level = self.operations[block], self.scratch
        if operation.steps is not None:
            return 0, Record(operation.steps, {}, [], [])
        self.tally.repeated += 1
        if (known := self.repeats.get(operation.pattern)) and self._still_has(known[1], operation):
            size, steps = known[0].run(operation.args[1])
            return size, Record(steps, known[0].given, [], [])
        level.memory, level.devices, level.tape, level.shadows = Memory(), DeviceMemory(), [], []
        level.scalars, level.large_gradients = {id(slot.value): slot for slot in operation.slots}, 0
        for buffer in operation.written:
            if buffer not in self.own:
                self.bytes[buffer] = storage.copied(self._raw(buffer))
                self.own.add(buffer)
        if operation.draws is not None:
            operation.draws.restore()
        self.arrays: dict[Buffer, Any] = {}
        level.steady = {}
        record = Record(level.tape, {}, [], [])
        result = operation.function(level, *self._decoded(operation.args, record.given))
        if operation.blank:
            storage.clear(result)
        live = [*self.arrays.values(), *record.given.values()]
        if operation.pattern is not None and level.again is not None:
            raws = {buffer: self._raw(buffer) for buffer in self.arrays}
            self.repeats[operation.pattern] = Repeat(operation, level.again[1], (), record.given, live), raws
            if len(self.repeats) > MOST:
                del self.repeats[next(iter(self.repeats))]
        level.again = None
        for leaf, first in zip(parts(result), operation.results, strict=False):
            if isinstance(first, Slot):
                record.slots.append((level.scalars[id(leaf)], first))
            elif first is not None:
                self.arrays[first] = array = cuda_adapter.unwrapped(leaf)
                self.bytes[first] = storage.whole(storage.place_of(level, array))
                self.own.add(first)
        for buffer, array in self.arrays.items():
            shadow = getattr(storage.region_of(level, array), "shadow", None)
            if shadow is not None and buffer not in record.given:
                record.made.append((buffer, shadow, self.shadows.setdefault(buffer, shadow), array.dtype))
            if buffer.used == block:
                self.bytes.pop(buffer, None)
        self.arrays, level.memory, level.devices, level.tape = {}, Memory(), DeviceMemory(), []
        forget_copies(level)
        return size_of(record.steps, live), record

    def pull(self, record: Record) -> None:
        self.pending.update(record.given)
        for buffer, shadow, later, dtype in record.made:
            if shadow is not later:
                storage.add(shadow, later, buffer.place.size, dtype)
            self.pending.pop(buffer, None)
        for slot, later in record.slots:
            slot.shadow = later.shadow
        for step, args in reversed(record.steps):
            step(self.level, *args)

    def _still_has(self, raws: dict[Buffer, Any], operation: Operation) -> bool:
        same = all(self.bytes.get(buffer, buffer.origin) is raw for buffer, raw in raws.items())
        return same and self.own.issuperset(operation.written)

    def _raw(self, buffer: Buffer) -> Any:
        if buffer in self.bytes:
            return self.bytes[buffer]
        return storage.zeros(buffer.place.size, buffer.host) if buffer.origin is None else buffer.origin

    def _decoded(self, value: Any, given: dict[Buffer, Any]) -> Any:
        kind = type(value)
        if kind is View:
            return self._array(value, given)
        if kind is Stream:
            generator = self.generators.get(id(value.generator)) or copy.deepcopy(value.generator)
            self.generators[id(value.generator)] = generator
            if isinstance(generator, np.random.RandomState):
                generator.set_state(value.state)
            else:
                generator.bit_generator.state = value.state
            return generator
        if kind is Matrix:
            matrix = object.__new__(value.kind)
            vars(matrix).update(self._decoded(value.fields, given))
            return matrix
        if kind is dict:
            return {key: self._decoded(item, given) for key, item in value.items()}
        if kind is list or isinstance(value, tuple):
            items = [self._decoded(item, given) for item in value]
            return items if kind is list else tuple.__new__(kind, items)
        return value

    def _array(self, view: View, given: dict[Buffer, Any]) -> Any:
        buffer = view.buffer
        if buffer is None:  # it is never read, so its strides may lead anywhere
            return np.lib.stride_tricks.as_strided(np.empty(1, view.dtype), view.shape, view.strides, writeable=False)
        if buffer not in self.arrays and buffer.origin is None and buffer not in self.bytes:
            self.bytes[buffer] = self._raw(buffer)
        raw, cupy = self._raw(buffer), device_arrays.LIBRARY[view.kind] == "cupy"
        if view.active and buffer not in given:
            shadow = self.shadows.get(buffer)
            if shadow is None:
                shadow = self.shadows[buffer] = storage.zeros(buffer.place.size, buffer.host)
            given[buffer] = shadow
            storage.activate(self.scratch, raw, shadow)
        self.arrays[buffer] = array = storage.view(raw, view.offset, view.shape, view.strides, view.dtype, cupy)
        if view.steady:
            self.scratch.steady[id(array)] = array
        if buffer.host and not view.writeable:
            array.flags.writeable = False
        return view.kind(array) if buffer.host and view.kind is not np.ndarray else array
