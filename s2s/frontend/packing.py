"""The compiled side of a call from Python whose arguments or result are containers. See `layouts`.

def entry(columns, direct):
    args = read(columns, direct)
    return written((function(*args), the args that it may change))
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from numba import types

from s2s import runtime
from s2s.errors import Span
from s2s.frontend import attributes, builtins, bundles, calls, classes, containers, indexing, iteration, lists, opaque
from s2s.frontend.branches import choose
from s2s.frontend.context import Lowerer
from s2s.frontend.layouts import Form, Layout, Place
from s2s.frontend.templates import fitted, from_type
from s2s.frontend.values import Bundle, Maybe, Slice, Tuple, Value, family
from s2s.ir import ops
from s2s.ir.builder import NOTHING, ONE, ZERO, constant, integer
from s2s.ir.nodes import Atom, Const, If, Site
from s2s.ir.types import BOOL, INT, array_type, is_number
from s2s.numba_internals import field_types

_ADDRESS = ops.pure(runtime.address)


@dataclass(frozen=True, eq=False)
class Crossing:
    """A function, the layout of its arguments, and that of its result followed by the arguments at `written`."""

    function: Any
    inward: Layout
    outward: Layout
    written: tuple[int, ...]


def cross(crossing: Crossing, columns: Any, direct: Any) -> Any:
    """Gives the outward columns and direct values. It is only ever lowered, by `_cross`."""


@builtins.handles(cross)
def _cross(cx: Lowerer, given: Const, columns: Tuple, direct: Tuple) -> Value:
    crossing = given.value
    cx.at = Site(Span.of(crossing.function))
    args = _Reader(cx, columns.items, iter(direct.items)).read(crossing.inward.root).items
    spread = (*args[:-1], *args[-1].items) if crossing.function.py_func.__code__.co_flags & inspect.CO_VARARGS else args
    result = calls.call(cx, constant(crossing.function), spread, {})
    writer = _Writer(cx, crossing.outward)
    writer.write(crossing.outward.root, Tuple((result, *(args[k] for k in crossing.written))))
    return Tuple((Tuple(tuple(map(writer.finished, writer.columns))), Tuple(tuple(writer.direct))))


def _tag(container: Bundle) -> tuple[Atom, list[Atom]]:
    """Where a container keeps the number that Python knows it by. One made in compiled code has zero there."""
    if isinstance(container.type, types.ClassInstanceType):
        return container.items[-1], [ZERO]
    return container.items[isinstance(container.type, types.DictType)], [ONE]


class _Reader:
    def __init__(self, cx: Lowerer, columns: Sequence[Atom], direct: Iterator[Value]) -> None:
        self.cx, self.columns, self.direct = cx, columns, direct
        self.cursors = cx.allocate(ops.ZEROS, array_type(INT, 1), [integer(len(columns))], "cursors")

    def next(self, column: int = 0) -> Any:
        cx, index = self.cx, [integer(column)]
        at = cx.load(self.cursors, index)
        cx.store(self.cursors, index, cx.scalar(ops.ADD, at, ONE))
        return indexing.get(cx, self.columns[column], at)

    def read(self, place: Place) -> Value:
        cx, kind = self.cx, place.kind
        match place.form:
            case Form.DIRECT:
                return next(self.direct)
            case Form.STATIC:
                return from_type(kind, "")
            case Form.NUMBER | Form.OTHER:
                return self.next(place.column)
            case Form.ARRAY:
                return self.array(place)
            case Form.TUPLE:
                return Tuple(tuple(map(self.read, place.parts)), getattr(kind, "instance_class", tuple))
            case Form.OPTIONAL:
                present = cx.scalar(ops.NE, self.next(), ZERO)
                return choose(cx, present, lambda: self.read(place.parts[0]), lambda: NOTHING)
        pattern = bundles.bundle_for(kind, "", cx.unit.closed)
        if pattern is None:
            raise cx.unit.closed.get(family(kind)) or next(iter(cx.unit.closed.values()))
        if place.form in (Form.RECORDS, Form.RECORD):
            leaves = (*[ZERO] * (place.form is Form.RECORD), *map(self.read, place.parts))
            return Bundle(pattern.type, tuple(fitted(cx, pattern, Bundle(kind, leaves))))
        made = classes.blank(cx, pattern) if place.form is Form.INSTANCE else containers.empty(cx, kind)
        cx.store(*_tag(made), self.next())
        if place.form is Form.INSTANCE:
            for name, part in zip(field_types(kind), place.parts, strict=True):
                opaque.call(cx, constant(setattr), [made, constant(name), self.read(part)], {})
            return made
        with cx.loop(self.next()):
            parts = list(map(self.read, place.parts))
            if place.form is Form.DICT:
                opaque.call(cx, constant(operator.setitem), [made, *parts], {})
            else:
                opaque.method(cx, made, "append", parts, {})
        return made

    def array(self, place: Place) -> Atom:
        """A view of the column, so that Python sees what is written to it."""
        cx, kind = self.cx, place.kind
        start, shape = self.next(), [self.next() for _ in range(kind.ndim)]
        stop = cx.scalar(ops.ADD, start, cx.product(shape))
        array = indexing.view(cx, self.columns[place.column], [Slice((start, stop, None))])
        if kind.ndim != 1:
            extents = shape[::-1] if kind.layout == "F" else shape
            array = indexing.viewed(cx, ops.RESHAPE, array, extents, array_type(kind.dtype, kind.ndim))
        return cx.cast(attributes.get(cx, array, "T") if kind.layout == "F" else array, kind)


class _Writer:
    def __init__(self, cx: Lowerer, layout: Layout) -> None:
        self.cx, self.direct = cx, list[Value]()
        self.columns = [containers.empty(cx, types.ListType(item)) for item in layout.columns]

    def finished(self, column: Value) -> Value:
        return lists.as_array(self.cx, column) if is_number(column.type.dtype) else column

    def add(self, value: Value, column: int = 0) -> None:
        value = self.cx.cast(value, INT) if value.type is BOOL and not column else value
        opaque.method(self.cx, self.columns[column], "append", [value], {})

    def write(self, place: Place, value: Value) -> None:
        cx = self.cx
        match place.form:
            case Form.DIRECT:
                self.direct.append(value)
            case Form.NUMBER | Form.OTHER:
                self.add(value, place.column)
            case Form.ARRAY:
                self.array(place, value)
            case Form.OPTIONAL:
                assert isinstance(value, Maybe)
                self.add(value.present)
                with cx.nested() as body:
                    self.write(place.parts[0], value.value)
                cx.add(If(value.present, tuple(body), (), cx.at))
            case Form.TUPLE:
                self.each(place, value.items)
            case Form.STATIC:
                pass
            case _ if not isinstance(value, Bundle):
                raise cx.unit.closed.get(family(place.kind)) or next(iter(cx.unit.closed.values()))
            case Form.RECORDS:
                self.each(place, value.items)
            case Form.RECORD:
                one = Slice((value.items[0], cx.scalar(ops.ADD, value.items[0], ONE), None))
                self.each(place, [indexing.view(cx, leaf, [one]) for leaf in value.items[1:]])
            case Form.INSTANCE:
                self.add(cx.load(*_tag(value)))
                self.each(place, [attributes.get(cx, value, name) for name in field_types(place.kind)])
            case _:
                self.items(place, value)

    def each(self, place: Place, values: Sequence[Value]) -> None:
        for part, value in zip(place.parts, values, strict=True):
            self.write(part, value)

    def items(self, place: Place, container: Bundle) -> None:
        cx, is_dict = self.cx, place.form is Form.DICT
        count = calls.call(cx, constant(len), [container], {})
        self.add(cx.load(*_tag(container)))
        self.add(count)
        over: Any = opaque.method(cx, container, "items", [], {}) if is_dict else iteration.over(cx, container)
        with cx.loop(count) as at:
            item = over.item([at])
            self.each(place, item.items if is_dict else [item])

    def array(self, place: Place, array: Atom) -> None:
        cx, shape = self.cx, self.cx.shape(array)
        strides = opaque.attribute(cx, array, "strides", types.UniTuple(INT, len(shape))).items if shape else ()
        for number in (cx.apply(_ADDRESS, (array,), INT), *shape, *strides):
            self.add(number)
        with cx.elements(shape) as index:
            self.add(cx.load(array, index), place.column)
