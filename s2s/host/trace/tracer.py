"""Puts operations on the trace as they first run, and moves their steps from the tape to the schedule."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from s2s import cuda_adapter
from s2s.checkpoint.budget import Budget, Needs
from s2s.checkpoint.effects import Draws
from s2s.errors import Error
from s2s.host import calls, compiled
from s2s.host.calls import UNTRACED
from s2s.host.origin import located
from s2s.host.reach import touches
from s2s.host.reverse import Reverse
from s2s.host.table import Args, Kwargs
from s2s.host.trace import operations, repeats, storage
from s2s.host.trace.buffers import Encoder
from s2s.host.trace.hooks import TracingHooks
from s2s.host.trace.operations import Buffer, Kind, Operation, Untraceable, is_array, parts
from s2s.host.trace.replay import Record, forget_copies, size_of
from s2s.host.trace.stretches import Stretches
from s2s.numba_internals import is_jitted
from s2s.settings import jit_disabled

_WORTH_MAKING = 64  # bytes of an inactive result, below which a copy is smaller than the operation
_WORTH_DRAWING = 2048  # likewise, with a generator's state
_SAVED_PER_BYTE = 4  # of its arguments: a guess at what an operation saves, with a copy, a result and their shadows


class Tracer:
    def __init__(self, level: Reverse, budget: Budget) -> None:
        self.level, self.stretches = level, Stretches(level, budget)
        self.inside = False  # an operation is running
        self.largest: dict[tuple[int, ...], int] = {}  # the most bytes of arguments that each operation has had
        level.budget, level.tracer, level.gauge = budget, self, self.note_step
        level.cell.cell_contents = TracingHooks(level)

    def call(self, function: Any, args: Args, kwargs: Kwargs) -> Any:
        if self.inside:
            return UNTRACED
        buffers = self.stretches.buffers
        if buffers is not None and buffers.repeats and not kwargs and self._repeated(function, args):
            return None
        function, args = operations.unbound(function, args)
        kind = operations.kind_of(function, args, kwargs)
        return UNTRACED if kind is None else self.run(_call, (function,), args, kwargs, kind)

    def run(self, action: Callable[..., Any], head: Args, args: Args, kwargs: Kwargs, kind: Kind) -> Any:
        """The result of `action(level, *head, args, kwargs)`, or `UNTRACED` if it has not been called."""
        if self.inside or not self._matters(args, kwargs, kind):
            return UNTRACED
        buffers = self.stretches.open()
        level, stretch, encoder = self.level, buffers.stretch, Encoder(buffers)
        with stretch.running():
            stretch.before(self.stretches.remaining(stretch))
            try:
                encoded = [encoder.encode(arg, _use(kind, k)) for k, arg in enumerate(args)]
                form = (*head, tuple(encoded), encoder.encode(kwargs, "write" if kind.writes else "read"))
            except Untraceable:
                return UNTRACED
            self._make_room(head, encoder)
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
                if (
                    kind.writes or len(level.tape) > self.stretches.mark
                ):  # a loop over an array ends with a harmless one
                    self.stretches.close()
                raise
            finally:
                self.inside, level.steady, again, level.again = False, {}, level.again, None
                forget_copies(level)
                for region, before in regions:
                    region.written |= before
            alone = (
                len(level.tape) == self.stretches.mark + 1 and again and again[0] == len(args) and is_jitted(head[0])
            )
            if self._commit(operation, kind, encoder, result, written, within):
                del level.shadows[cleared:made]
                if alone and not kind.draws and repeats.is_repeatable(operation):
                    self._remember(operation, again[1], args, encoder)
        return result

    def _make_room(self, head: Args, encoder: Encoder) -> None:
        """What an operation saves is known only once it has run, so one that is new or has grown gets plenty."""
        key = *map(id, head), len(encoder.given)  # it saves more when more of its arguments are active
        size = sum(array.size * array.dtype.itemsize for array in encoder.known)
        if size > self.largest.get(key, 0):
            self.largest[key], stretch = size, encoder.buffers.stretch
            stretch.expect(max(_SAVED_PER_BYTE * size, stretch.step) + encoder.copied)

    def _remember(self, operation: Operation, again: Any, args: Args, encoder: Encoder) -> None:
        known, operation.pattern = encoder.buffers.repeats, object()
        if len(known) >= repeats.MOST:
            del known[next(iter(known))]
        live = [*encoder.known, *encoder.given.values(), *encoder.steady.values()]
        key = repeats.key_of(operation.args[0], args, self.level.scalars)
        known[key] = repeats.Repeat(operation, again, args, encoder.given, live)

    def _repeated(self, function: Any, args: Args) -> bool:
        """Take a call the short way, if it is one that has gone the long way."""
        buffers: Any = self.stretches.buffers
        repeat = buffers.repeats.get(repeats.key_of(function, args, self.level.scalars))
        if repeat is None or self.stretches.open() is not buffers or not repeat.holds():
            return False
        stretch = buffers.stretch
        with stretch.running():
            stretch.before(self.stretches.remaining(stretch))
            try:
                size, steps = repeat.run(args)
            except Exception:
                compiled.cut_short(self.level, function, args)
                self.stretches.close()
                raise
            for view in repeat.operation.args[1]:
                if type(view) is operations.View:
                    buffer: Any = view.buffer
                    buffers.wait = max(buffers.wait, (stretch.blocks - buffer.used) * buffer.changed)
                    buffer.used = stretch.blocks
            self.stretches.add(stretch, repeat.with_numbers(args), size, Record(steps, repeat.given, [], []), Needs())
        return True

    def finish(self) -> None:
        """The function has returned."""
        self.stretches.finish()
        self.level.tracer = None

    def note_step(self) -> None:
        """Something has made a shadow, or put a step on the tape."""
        if not self.inside:
            self.stretches.untraced = located(Error("")).span

    def follows(self, array: Any) -> bool:
        buffers = self.stretches.buffers
        return buffers is not None and buffers.of(array) is not None

    def _matters(self, args: Args, kwargs: Kwargs, kind: Kind) -> bool:
        """Active data is traced. Inactive data is if it comes from what is followed, or from nothing large."""
        if touches(self.level, args, kwargs, patience=10_000):
            return True
        given = [leaf for leaf in parts([*args, *kwargs.values()]) if is_array(leaf)]
        if not kind.pure or (buffers := self.stretches.buffers) is None:
            return False
        if kind.covers or (kind.writes and kind.unread == (0,)):
            return buffers.of(args[0]) is not None
        return not given or bool(kind.unread) or any(map(buffers.of, given))

    def _commit(
        self, operation: Operation, kind: Kind, encoder: Encoder, result: Any, written: list[Buffer], within: Needs
    ) -> bool:
        level, buffers, stretch = self.level, encoder.buffers, encoder.buffers.stretch
        steps, born = level.tape[self.stretches.mark :], self._born(encoder, result)
        if not steps:
            least = encoder.copied + (_WORTH_DRAWING if encoder.generators else _WORTH_MAKING)
            useful = any(buffer.place.key in buffers.followed for buffer in written)
            if not (kind.pure and (useful or sum(buffer.place.size for buffer, _ in born.values()) >= least)):
                return False
        del level.tape[self.stretches.mark :]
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
        self.stretches.add(stretch, operation, size_of(steps, live), record, within)
        buffers.step()
        return True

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


def _use(kind: Kind, position: int) -> str:
    if position in kind.unread:
        return "cover" if kind.covers else "store" if kind.writes else "layout"
    return "write" if kind.writes and kind.unread != (0,) else "read"


def _call(level: Reverse, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return calls.call_without_rule(level, function, args, kwargs)
