"""Python's side of a compiled call whose arguments or result are containers of floats. See `frontend.layouts`.

Containers are known again by their tags and arrays by their addresses, so the caller's objects stay the caller's.
"""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numba import typed as numba_typed
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from s2s.compiler import arguments
from s2s.compiler.crossings import crossing_for
from s2s.errors import Error
from s2s.frontend.bundles import fields_of
from s2s.frontend.layouts import Form, Layout, Place, holds_bundle
from s2s.frontend.packing import Crossing
from s2s.frontend.templates import from_type
from s2s.host import typed
from s2s.host.level import Level
from s2s.host.origin import located
from s2s.host.reach import touches
from s2s.ir.types import is_number, numpy_class
from s2s.numba_internals import container_address, field_types, fingerprint, is_jitted
from s2s.runtime import address

_PLAIN = (float, int, complex, str, type(None), np.number)
_NEED_PACKING: weakref.WeakKeyDictionary[Any, set[Hashable]] = weakref.WeakKeyDictionary()


def call_either_way(level: Level, function: Any, args: Any, as_given: Callable[[Level, Any, Any], Any]) -> Any:
    """Constant containers need no copy, so a call is packed only if one is active, or if `as_given` refuses it."""
    holder = next((leaf for leaf in arguments.leaves(args) if _hides_active(level, leaf)), None)
    if holder is None and not (function in _NEED_PACKING and fingerprint(args) in _NEED_PACKING[function]):
        try:
            return as_given(level, function, args)
        except Error:
            if level.refusal is not None or _crossing(function, args) is None:
                raise
            _NEED_PACKING.setdefault(function, set()).add(fingerprint(args))
    found = _crossing(function, args)
    if found is None:
        cause = f"active data reaches `{function.__name__}` inside a {type(holder).__name__}"
        raise Error(cause, "Pass it as arrays and numbers, or as tuples, lists or typed containers of them.")
    return _call_packed(level, *found, _per_parameter(function, args))


def is_container(value: Any) -> bool:
    structured = isinstance(value, (np.ndarray, np.void)) and value.dtype.names is not None
    return structured or isinstance(value, (list, dict)) or typed.is_typed(value)


def takes_containers(function: Any, values: Sequence[Any]) -> bool:
    """Whether a call, with one value for each parameter, is given a container of floats."""
    given = any(map(is_container, arguments.leaves(values)))
    return given and any(map(holds_bundle, arguments.types_of(function, values)))


def _hides_active(level: Level | None, leaf: Any) -> bool:
    if isinstance(leaf, _PLAIN) or (isinstance(leaf, np.ndarray) and leaf.dtype.kind not in "VO") or is_jitted(leaf):
        return False
    while level is not None and not touches(level, (leaf,)):
        level = level.below
    return level is not None


def _per_parameter(function: Any, args: Any) -> Any:
    return arguments.bound(function, args, {}) if arguments.is_variadic(function) else args


def _crossing(function: Any, args: Any) -> tuple[Crossing, Any] | None:
    return crossing_for(function, arguments.types_of(function, _per_parameter(function, args)))


def _call_packed(level: Level, crossing: Crossing, entry: Any, args: Sequence[Any]) -> Any:
    """`args` has one value for each parameter."""
    packer = _Packer(level, crossing.inward)
    for k, (place, arg) in enumerate(zip(crossing.inward.root.parts, args, strict=True)):
        packer.written = k in crossing.written
        packer.pack(place, arg)
    given = packer.finished()
    watched = packer.shared_memory()
    if any(len(uses) > 1 and any(uses) for uses in packer.uses.values()):
        raise _given_twice(crossing)
    try:
        columns, direct = level.call(entry, given, tuple(packer.direct))
    except Exception:
        if crossing.written:
            cause = f"`{crossing.function.__name__}` raised an exception after it may have changed a container"
            level.doubt = located(Error(cause, "Check for the fault before the call."))
        raise
    if any(array.tobytes() != before for array, before in watched):
        raise _given_twice(crossing)
    for original, copy, written in packer.copies:
        if written and original.flags.writeable:
            level.hooks.setitem(original, ..., copy)
    return _Unpacker(level, packer, columns, direct).unpack(crossing.outward.root)[0]


def _given_twice(crossing: Crossing) -> Error:
    cause = f"`{crossing.function.__name__}` overwrites a container, or an array in one, that it is given twice"
    return Error(cause, "Pass a copy as one of them.")


def _fields(records: np.ndarray, place: Place) -> Iterator[np.ndarray]:
    for path, _, _ in fields_of(place.kind.dtype if place.form is Form.RECORDS else place.kind):
        field = records.view(np.ndarray)
        for name in path:
            field = field[name]
        yield field


def _key(array: np.ndarray) -> tuple[Any, ...]:
    strides = tuple(stride if n > 1 else 0 for n, stride in zip(array.shape, array.strides, strict=True))
    return address(array), array.shape, strides, array.dtype


class _Packer:
    def __init__(self, level: Level, layout: Layout) -> None:
        self.level, self.layout, self.written = level, layout, False
        self.columns: list[list[Any]] = [[] for _ in layout.columns]
        self.sizes = [0] * len(layout.columns)
        self.direct: list[Any] = []
        self.containers: list[Any] = [None]  # by tag
        self.records: dict[Any, Any] = {}  # by their first field
        self.arrays: dict[Any, tuple[np.ndarray, Place, int, bool]] = {}  # each with its start in its column
        self.copies: list[tuple[np.ndarray, np.ndarray, bool]] = []
        self.uses: dict[int, list[bool]] = {}  # for each container, whether each mention of it may be written

    def pack(self, place: Place, value: Any) -> None:
        numbers, parts = self.columns[0], []
        match place.form:
            case Form.DIRECT:
                self.direct.append(value)
            case Form.NUMBER | Form.OTHER:
                self.columns[place.column].append(value)
            case Form.ARRAY:
                numbers += [self.start(place, value), *value.shape]
            case Form.TUPLE:
                parts = list(value)
            case Form.OPTIONAL:
                numbers.append(value is not None)
                parts = [] if value is None else [value]
            case Form.RECORDS | Form.RECORD:
                parts = list(_fields(value if place.form is Form.RECORDS else np.asarray(value).reshape(1), place))
                self.records[_key(parts[0])] = value
            case Form.LIST | Form.DICT | Form.INSTANCE:
                plain = isinstance(value, list)
                self.uses.setdefault(id(value) if plain else container_address(value), []).append(self.written)
                items = value if plain else typed.contents(value)
                numbers += [len(self.containers), *[len(items)] * (place.form is not Form.INSTANCE)]
                self.containers.append(value)
                pairs = itertools.chain.from_iterable(items.items()) if place.form is Form.DICT else None
                parts = list(pairs or (items if place.form is Form.LIST else items.values()))
        for part, item in zip(itertools.cycle(place.parts), parts):
            self.pack(part, item)

    def start(self, place: Place, array: np.ndarray) -> int:
        """An array that one column holds twice is copied once, so both mentions see a write."""
        key = place.column, _key(array)
        if key not in self.arrays:
            self.arrays[key] = array, place, self.sizes[place.column], self.written
            self.columns[place.column].append(self.level.call(np.ravel, array.T if place.kind.layout == "F" else array))
            self.sizes[place.column] += array.size
        return self.arrays[key][2]

    def shared_memory(self) -> list[tuple[np.ndarray, bytes]]:
        """What the call sees of memory that it is given twice, with its bytes. A copy would miss the other's writes."""
        direct = [(a, a) for a in arguments.leaves(tuple(self.direct)) if isinstance(a, np.ndarray)]
        pairs = [pair for pair in (*(copy[:2] for copy in self.copies), *direct) if pair[0].size]
        found, earlier = [], list[tuple[int, Any, Any]]()
        for own, seen in sorted(pairs, key=lambda pair: byte_bounds(pair[0])):
            low, high = byte_bounds(own)
            earlier = [other for other in earlier if other[0] > low]
            for _, other, its in earlier:
                if (own is not seen or other is not its) and arguments.share_memory(own, other):
                    found += [seen, its]
            earlier.append((high, own, seen))
        return [(array, array.tobytes()) for array in {id(array): array for array in found}.values()]

    def finished(self) -> tuple[Any, ...]:
        call, made = self.level.call, []
        filled = {place.column for _, place, _, _ in self.arrays.values()}
        for k, (items, kind) in enumerate(zip(self.columns, self.layout.columns, strict=True)):
            if is_number(kind):
                made.append(call(np.concatenate, items) if k in filled else call(np.array, items, numpy_class(kind)))
            else:
                made.append(numba_typed.List.empty_list(kind))
                for item in items:
                    made[-1].append(item)
        for array, place, start, written in self.arrays.values():
            order: Any = "F" if place.kind.layout == "F" else "C"
            copy = made[place.column][start : start + array.size].reshape(array.shape, order=order)
            self.copies.append((array, copy, written))
        return tuple(made)


class _Unpacker:
    def __init__(self, level: Level, packer: _Packer, columns: Sequence[Any], direct: Sequence[Any]) -> None:
        self.level, self.packer, self.columns, self.direct = level, packer, columns, iter(direct)
        self.numbers, self.cursors = iter(columns[0].tolist()), [0] * len(columns)
        given = [a for a in arguments.leaves((*packer.direct, *direct)) if isinstance(a, np.ndarray)]
        self.sources = [(copy, original) for original, copy, _ in packer.copies] + [(a, a) for a in given]
        self.known = {_key(seen): own for seen, own in reversed(self.sources)}

    def unpack(self, place: Place) -> Any:
        match place.form:
            case Form.DIRECT:
                return self.restored(next(self.direct))
            case Form.STATIC:
                return from_type(place.kind, "").value
            case Form.NUMBER | Form.OTHER:
                at, column = self.advance(place, 1), self.columns[place.column]
                return column[at] if place.form is Form.OTHER else self.level.call(column.item, at)
            case Form.ARRAY:
                return self.array(place)
            case Form.TUPLE:
                return tuple.__new__(getattr(place.kind, "instance_class", tuple), list(map(self.unpack, place.parts)))
            case Form.OPTIONAL:
                return self.unpack(place.parts[0]) if next(self.numbers) else None
            case Form.RECORDS | Form.RECORD:
                return self.records(place)
        container = self.packer.containers[next(self.numbers)]
        container = typed.blank(place.kind) if container is None else container
        if place.form is Form.INSTANCE:
            items: Any = dict(zip(field_types(place.kind), map(self.unpack, place.parts), strict=True))
        else:
            rows = [list(map(self.unpack, place.parts)) for _ in range(next(self.numbers))]
            items = dict(rows) if place.form is Form.DICT else [item for (item,) in rows]
        typed.refill(self.level, container, items)
        return container

    def advance(self, place: Place, count: int) -> int:
        self.cursors[place.column] += count
        return self.cursors[place.column] - count

    def restored(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(self.restored, value))
        found = self.own(_key(value)) if isinstance(value, np.ndarray) else None
        return value if found is None else found

    def own(self, key: tuple[Any, ...]) -> np.ndarray | None:
        """The caller's array, or the view of it, that compiled code knew by this address."""
        start, shape, strides, dtype = key
        if key in self.known or not math.prod(shape):
            return self.known.get(key)
        for seen, own in self.sources:
            low, high = byte_bounds(seen)
            if low <= start < high and seen.dtype == dtype:
                if _key(seen)[2] != _key(own)[2]:
                    cause = "compiled code gives back a view of a strided array that came in a container"
                    raise Error(cause, "Return a copy, or put a contiguous array in the container.")
                return as_strided(as_strided(own, (2,), (start - address(seen),))[1:], shape, strides)
        return None

    def array(self, place: Place) -> np.ndarray:
        rank = place.kind.ndim
        start, *sizes = (next(self.numbers) for _ in range(1 + 2 * rank))
        shape = tuple(sizes[:rank])
        strides = tuple(stride if n > 1 else 0 for n, stride in zip(shape, sizes[rank:], strict=True))
        key = start, shape, strides, np.dtype(numpy_class(place.kind.dtype))
        found, at = self.own(key), self.advance(place, math.prod(shape))
        if found is None:
            part = self.columns[place.column][at : self.cursors[place.column]].reshape(shape)
            found = self.known[key] = self.level.call(np.copy, part, "F" if place.kind.layout == "F" else "C")
        return found

    def records(self, place: Place) -> Any:
        fields, is_array = list(map(self.unpack, place.parts)), place.form is Form.RECORDS
        if _key(fields[0]) in self.packer.records:
            return self.packer.records[_key(fields[0])]
        record, rank = (place.kind.dtype, place.kind.ndim) if is_array else (place.kind, 1)
        made = np.zeros(fields[0].shape[:rank], record.dtype)
        for target, field in zip(_fields(made, place), fields, strict=True):
            self.level.hooks.setitem(target, ..., field)
        return made if is_array else made[0]
