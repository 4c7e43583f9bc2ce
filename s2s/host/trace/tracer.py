"""Puts operations on the trace as they first run, and moves their steps from the tape to the schedule."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from s2s import cuda_adapter
from s2s.checkpoint.budget import Budget, Needs
from s2s.checkpoint.effects import Draws
from s2s.errors import Error, Span
from s2s.host import arrays, calls, compiled, operators
from s2s.host.calls import UNTRACED
from s2s.host.origin import located
from s2s.host.reach import touches
from s2s.host.reverse import Reverse
from s2s.host.syntax import Hooks
from s2s.host.table import Args, Kwargs
from s2s.host.trace import operations, repeats, storage
from s2s.host.trace.buffers import Buffers, Encoder
from s2s.host.trace.operations import READING, WRITING, Buffer, Kind, Operation, Untraceable, is_array, parts
from s2s.host.trace.replay import Record, Stretch, forget_copies, saved_in, size_of
from s2s.numba_internals import is_jitted
from s2s.settings import jit_disabled

_WORTH_MAKING = 64  # bytes of an inactive result, below which a copy is smaller than the operation
_WORTH_DRAWING = 2048  # likewise, with a generator's state
_LONG = 16  # operations, from which the bar follows the trace and no loop within it


class Tracer:
    """An operation that cannot be traced ends a stretch. Its steps stay on the tape, and count against the ceiling."""

    def __init__(self, level: Reverse, budget: Budget) -> None:
        self.level, self.budget = level, budget
        self.buffers: Buffers | None = None
        self.mark = len(level.tape)
        self.inside = False  # an operation is running
        self.loop: list[int] | None = None  # of the outermost `for`: turns done, turns in all, bytes saved before it
        self.obstacles = 0  # the bytes that untraced operations have cost
        self.untraced: Span | None = None  # the last line that made one
        self.obstacle: Span | None = None
        level.budget, level.tracer, level.gauge = budget, self, self.note_step
        level.cell.cell_contents = _TracingHooks(level)

    def call(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if self.inside:
            return UNTRACED
        if self.buffers is not None and self.buffers.repeats and not kwargs and self._repeated(function, args):
            return None
        function, args = operations.unbound(function, args)
        kind = operations.kind_of(function, args, kwargs)
        return UNTRACED if kind is None else self.run(_call, (function,), args, kwargs, kind)

    def run(self, action: Callable[..., Any], head: Args, args: Args, kwargs: Kwargs, kind: Kind) -> Any:
        """The result of `action(level, *head, args, kwargs)`, or `UNTRACED` if it has not been called."""
        if self.inside or not self._matters(args, kwargs, kind):
            return UNTRACED
        buffers = self._open()
        level, stretch, encoder = self.level, buffers.stretch, Encoder(buffers)
        with stretch.running():
            stretch.before(self._remaining(stretch))
            try:
                encoded = [encoder.encode(arg, _use(kind, k)) for k, arg in enumerate(args)]
                form = (*head, tuple(encoded), encoder.encode(kwargs, "write" if kind.writes else "read"))
            except Untraceable:
                return UNTRACED
            operation = Operation(action, form, kind.blank, tuple(encoder.slots))
            if kind.draws and not (draws := Draws(jit_disabled())).follows(stretch.draws):
                operation.draws = draws
            regions = [(region, region.written) for region in self._regions(encoder)]
            for region, _ in regions:
                region.written = False
            self.inside, level.large_gradients, level.steady, cleared = True, 0, encoder.steady, len(level.shadows)
            level.again = None
            try:
                with stretch.nested() as within:
                    result = action(level, *head, args, kwargs)
                if kind.blank:
                    storage.clear(result)
                written, made = encoder.written() if kind.writes else [], len(level.shadows)
            except BaseException:
                if kind.writes or len(level.tape) > self.mark:  # a loop over an array ends with a harmless one
                    self._close()
                raise
            finally:
                self.inside, level.steady, again, level.again = False, {}, level.again, None
                forget_copies(level)
                for region, before in regions:
                    region.written |= before
            alone = len(level.tape) == self.mark + 1 and again and again[0] == len(args) and is_jitted(head[0])
            if self._commit(operation, kind, encoder, result, written, within):
                del level.shadows[cleared:made]
                if alone and not kind.draws and repeats.is_repeatable(operation):
                    self._remember(operation, again[1], args, encoder)
        return result

    def _remember(self, operation: Operation, again: Any, args: Args, encoder: Encoder) -> None:
        known, operation.pattern = encoder.buffers.repeats, object()
        if len(known) >= repeats.MOST:
            del known[next(iter(known))]
        live = [*encoder.known, *encoder.given.values(), *encoder.steady.values()]
        key = repeats.key_of(operation.args[0], args, self.level.scalars)
        known[key] = repeats.Repeat(operation, again, args, encoder.given, live)

    def _repeated(self, function: Any, args: Args) -> bool:
        """Take a call the short way, if it is one that has gone the long way."""
        buffers: Any = self.buffers
        repeat = buffers.repeats.get(repeats.key_of(function, args, self.level.scalars))
        if repeat is None or self._open() is not buffers or not repeat.holds():
            return False
        stretch = buffers.stretch
        with stretch.running():
            stretch.before(self._remaining(stretch))
            try:
                size, steps = repeat.run(args)
            except Exception:
                compiled.cut_short(self.level, function, args)
                self._close()
                raise
            for view in repeat.operation.args[1]:
                if type(view) is operations.View:
                    buffer: Any = view.buffer
                    buffers.wait = max(buffers.wait, (stretch.blocks - buffer.used) * buffer.changed)
                    buffer.used = stretch.blocks
            self._add(stretch, repeat.with_numbers(args), size, Record(steps, repeat.given, [], []), Needs())
        return True

    def finish(self) -> None:
        """The function has returned."""
        self._gather()
        self._close()
        self.level.tracer = None
        if self.budget.failed and self.budget.refusal is None and 2 * self.obstacles > self.budget.needs.peak:
            self.budget.obstacle = self.obstacle

    def note_step(self) -> None:
        """Something has made a shadow, or put a step on the tape."""
        if not self.inside:
            self.untraced = located(Error("")).span

    def follows(self, array: Any) -> bool:
        return self.buffers is not None and self.buffers.of(array) is not None

    def turns(self, items: Any, count: int) -> Iterator[Any]:
        """An outermost loop of known length tells the schedule how much is to come."""
        self.loop = loop = [0, count, self._saved()]
        try:
            for item in items:
                yield item
                loop[0] += 1
                if self.budget.progress is not None and self.buffers and self.buffers.stretch.leads:
                    self.budget.progress.forward(loop[0], loop[1])
        finally:
            self.loop = None

    def _matters(self, args: Args, kwargs: Kwargs, kind: Kind) -> bool:
        """Active data is traced. Inactive data is if it comes from what is followed, or from nothing large."""
        if touches(self.level, args, kwargs, patience=10_000):
            return True
        given = [leaf for leaf in parts([*args, *kwargs.values()]) if is_array(leaf)]
        if not kind.pure or self.buffers is None:
            return False
        if kind.covers or (kind.writes and kind.unread == (0,)):
            return self.buffers.of(args[0]) is not None
        return not given or bool(kind.unread) or any(map(self.buffers.of, given))

    def _commit(
        self, operation: Operation, kind: Kind, encoder: Encoder, result: Any, written: list[Buffer], within: Any
    ) -> bool:
        level, buffers, stretch = self.level, encoder.buffers, encoder.buffers.stretch
        steps, born = level.tape[self.mark :], self._born(encoder, result)
        if not steps:
            least = encoder.copied + (_WORTH_DRAWING if encoder.generators else _WORTH_MAKING)
            useful = any(buffer.place.key in buffers.followed for buffer in written)
            if not (kind.pure and (useful or sum(buffer.place.size for buffer, _ in born.values()) >= least)):
                return False
        del level.tape[self.mark :]
        encoder.commit()
        record, given = Record(steps, encoder.given, [], []), {id(slot) for slot in encoder.slots}
        for buffer, array in (*((buffer, encoder.arrays[buffer][0]) for buffer in written), *born.values()):
            shadow = getattr(storage.region_of(level, array), "shadow", None)
            buffer.changed, buffer.used, buffer.known = True, stretch.blocks, None
            if shadow is None and not buffer.blind:
                buffer.known = storage.copied(storage.whole(buffer.place))
            elif shadow is not None and buffer not in encoder.given:
                stretch.shadows[buffer] = shadow
                record.made.append((buffer, shadow, shadow, array.dtype))
        for buffer, _ in born.values():
            buffers.follow(buffer)
        leaves = list(parts(result))
        slots = [level.scalars.get(id(leaf)) for leaf in leaves]
        operation.written = tuple(written)
        operation.results = tuple(
            born[k][0] if k in born else slot if id(slot) not in given and slot not in slots[:k] else None
            for k, slot in enumerate(slots)
        )
        if kind.draws:
            stretch.pin(operation.draws.size if operation.draws else 0)
            stretch.draws = Draws(jit_disabled())
        live = [*encoder.known, *encoder.given.values(), *encoder.steady.values()]
        self._add(stretch, operation, size_of(steps, live), record, within)
        buffers.step()
        return True

    def _add(self, stretch: Stretch, operation: Operation, size: int, record: Record, within: Any) -> None:
        if size + within.peak > stretch.least:
            stretch.least, stretch.span = size + within.peak, within.span or located(Error("")).span
        stretch.operations.append(operation)
        stretch.tally.steps += operation.steps is None
        stretch.after(size, record, within)
        stretch.leads = stretch.blocks > _LONG or bool(self.loop and self.loop[1] > _LONG)
        if stretch.shown and self.loop is None and not self.budget.progress.measured:  # type: ignore[union-attr]
            stretch.shown.forward(stretch.blocks, None)

    def _born(self, encoder: Encoder, result: Any) -> dict[int, tuple[Buffer, Any]]:
        """By their place among the leaves of the result, the allocations that the operation has made."""
        taken = {storage.place_of(self.level, array).key for array in encoder.known}
        born = {}
        for k, leaf in enumerate(parts(result)):
            if is_array(leaf) and leaf.size and not leaf.dtype.hasobject:
                place = storage.place_of(self.level, array := cuda_adapter.unwrapped(leaf))
                if place.key not in taken and place.key not in encoder.buffers.followed:
                    taken.add(place.key)
                    born[k] = Buffer(place, storage.on_host(array)), array
        return born

    def _regions(self, encoder: Encoder) -> list[Any]:
        return [storage.region_of(self.level, encoder.arrays[buffer][0]) for buffer in encoder.given]

    def _open(self) -> Buffers:
        self._gather()
        if self.buffers is None:
            stretch = Stretch(self.budget, self.level.reusable, None)
            self.buffers = Buffers(self.level, stretch)
            stretch.capture = self.buffers.capture
        return self.buffers

    def _gather(self) -> None:
        """Deal with the steps that untraced operations have put on the tape."""
        steps = self.level.tape[self.mark :]
        if not steps:
            return
        if not saved_in(steps):
            if self.buffers is not None:
                del self.level.tape[self.mark :]
                with self.buffers.stretch.nested() as within:
                    operation = Operation(_call, (), steps=steps)
                self._add(self.buffers.stretch, operation, 0, Record(steps, {}, [], []), within)
        else:
            size = size_of(steps, [])
            self.obstacles += size + (self.buffers.stretch.base if self.buffers else 0)
            self.obstacle = self.untraced or self.obstacle
            self._close()
            self.budget.change(size)
            self.budget.needs.add(size, 0, self.obstacle)
        self.mark = len(self.level.tape)

    def _close(self) -> None:
        if self.buffers is not None:
            buffers, stretch, tape = self.buffers, self.buffers.stretch, self.level.tape
            shared = [value for value in saved_in(tape[self.mark :]) if is_array(value)]
            elsewhere = {
                storage.pointer(a.base if isinstance(getattr(a, "base", 0), np.ndarray) else a) for a in shared
            }
            for buffer in list(buffers.followed.values()):
                buffers.forget(buffer, elsewhere)
            self.buffers = stretch.capture = None
            if stretch.leads and self.budget.progress is not None:
                self.budget.progress.finished_forward()
            stretch.finish()
            tape.insert(self.mark, (_sweep, (stretch,)))
            self.mark += 1

    def _saved(self) -> int:
        return self.buffers.stretch.offsets[-1] if self.buffers else 0

    def _remaining(self, stretch: Stretch) -> int | None:
        if self.loop is None or self.loop[0] < 2:
            return None
        done, total, before = self.loop
        return max(stretch.offsets[-1] - before, 0) * (total - done) // done


def _sweep(level: Reverse, stretch: Stretch) -> None:
    stretch.sweep(level)


def _use(kind: Kind, position: int) -> str:
    if position in kind.unread:
        return "cover" if kind.covers else "store" if kind.writes else "layout"
    return "write" if kind.writes and kind.unread != (0,) else "read"


def _call(level: Reverse, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return calls.call_without_rule(level, function, args, kwargs)


def _operate(level: Reverse, how: str, name: str, args: Args, kwargs: Kwargs) -> Any:
    if how == "compare":
        return operators.compare(level, name, *args)
    return getattr(operators, how)(level, (operators.UNARY if how == "unary" else operators.BINARY)[name], *args)


def _subscript(level: Reverse, args: Args, kwargs: Kwargs) -> Any:
    return (arrays.getitem if len(args) == 2 else arrays.setitem)(level, *args)


class _TracingHooks(Hooks):
    __slots__ = ()
    level: Any

    def _operator(self, how: str, name: str, *args: Any) -> Any:
        result, tracer = UNTRACED, self.level.tracer
        if tracer is not None and (type(args[0]) is np.ndarray or type(args[-1]) is np.ndarray):
            changes = how == "in_place" and not operations.is_atom(args[0])
            if not changes or type(args[0]) is np.ndarray:
                result = tracer.run(_operate, (how, name), args, {}, WRITING if changes else READING)
        return _operate(self.level, how, name, args, {}) if result is UNTRACED else result

    def binary(self, name: str, a: Any, b: Any) -> Any:
        return self._operator("binary", name, a, b)

    def in_place(self, name: str, a: Any, b: Any) -> Any:
        return self._operator("in_place", name, a, b)

    def compare(self, name: str, a: Any, b: Any) -> Any:
        return self._operator("compare", name, a, b)

    def unary(self, name: str, a: Any) -> Any:
        return self._operator("unary", name, a)

    def getitem(self, container: Any, key: Any) -> Any:
        result, tracer = UNTRACED, self.level.tracer
        if tracer is not None and type(container) is np.ndarray and not _gives_view(container, key):
            if self.level.memory.is_active(container) or (not np.isscalar(key) and tracer.follows(container)):
                result = tracer.run(_subscript, (), (container, key), {}, READING)
        return super().getitem(container, key) if result is UNTRACED else result

    def setitem(self, container: Any, key: Any, value: Any) -> None:
        result, tracer = UNTRACED, self.level.tracer
        if tracer is not None and type(container) is np.ndarray:
            kind = Kind(writes=True, unread=(0,), covers=operations.stores_whole(key))
            result = tracer.run(_subscript, (), (container, key, value), {}, kind)
        if result is UNTRACED:
            super().setitem(container, key, value)

    def iterate(self, iterable: Any, *pattern: Any) -> Any:
        items, tracer = super().iterate(iterable, *pattern), self.level.tracer
        is_loop = len(pattern) == 1 and tracer is not None and tracer.loop is None and not tracer.inside
        count = operator.length_hint(iterable) if is_loop and type(iterable) in (range, list, tuple, np.ndarray) else 0
        return tracer.turns(items, count) if count > 1 else items


def _gives_view(array: np.ndarray, key: Any) -> bool:
    entries = key if type(key) is tuple else (key,)
    integers = sum(isinstance(entry, (int, np.integer)) and not isinstance(entry, bool) for entry in entries)
    others = sum(entry is None or entry is ... or type(entry) is slice for entry in entries)
    return integers + others == len(entries) and (others > 0 or integers < array.ndim)
