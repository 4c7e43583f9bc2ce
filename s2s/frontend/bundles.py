"""Lays out the mutable objects that can hold floats as bundles of arrays, which the later passes already know.

    list, typed List    an array of its length and its tag, and a shelf for each leaf of its items
    typed Dict          an inactive table from keys to positions, and the list of its values
    jitclass            an array of one for each number, a shelf for each reference, and its tag
    structured array    an array for each field
    record              a position, and a vector for each field

The leaves of a bundle never change, so a copy of them is the same object. The tag is for `packing`. A type is *closed*
once one of its objects must exist as Numba has it. Then all of them do, and are opaque.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from numba import types

from s2s.frontend.templates import from_type, slots
from s2s.frontend.values import Bundle, Maybe, Tuple, Value, family
from s2s.ir import ops
from s2s.ir.builder import Builder, type_constant
from s2s.ir.nodes import Atom, Var
from s2s.ir.types import BOOL, INT, Shelf, Type, array_type, holds_floats, is_array, is_number, is_numeric_array
from s2s.numba_internals import field_types

LISTS = (types.List, types.ListType)


class _Opaque(Exception):
    """Some part of the type has no layout."""


def is_records(kind: Type) -> bool:
    return is_array(kind) and isinstance(kind.dtype, types.Record)


def bundle_for(kind: Type, name: str, closed: Collection[Type]) -> Bundle | None:
    """The template of an object of this type, or None if such objects are opaque."""
    try:
        leaves = _leaves(kind, closed) if holds_floats(kind) and family(kind) not in closed else None
    except _Opaque:
        return None
    if leaves is None:
        return None
    kind = kind.copy(layout="A") if is_records(kind) else kind if isinstance(kind, types.Record) else family(kind)
    return Bundle(kind, tuple(Var(f"{name}_{label}", leaf) for label, leaf in leaves))


def pattern_of(kind: Type, name: str, closed: Collection[Type]) -> Value:
    """The template of any value that a container can hold."""
    if isinstance(kind, types.Optional):
        return Maybe(Var(f"has_{name}", BOOL), pattern_of(kind.type, name, closed))
    plain = from_type(kind, name)
    if isinstance(plain, Tuple):
        labels = zip(kind, plain.fields or range(len(kind)), strict=True)
        return Tuple(tuple(pattern_of(part, f"{name}_{label}", closed) for part, label in labels), plain.cls)
    return bundle_for(kind, name, closed) or plain


def fields_of(record: Type, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Type, tuple[int, ...]]]:
    """The path, dtype and own shape of each field, through any nested records."""
    for name, kind in record.members:
        if isinstance(kind, types.Record):
            yield from fields_of(kind, (*path, name))
        elif isinstance(kind, types.NestedArray):
            if not is_number(kind.dtype):
                raise _Opaque
            yield (*path, name), kind.dtype, kind.shape
        else:
            yield (*path, name), kind, ()


def _leaves(kind: Type, closed: Collection[Type]) -> list[tuple[str, Type]] | None:
    def held(item: Type, name: str) -> list[Var]:
        found = list(slots(pattern_of(item, name, closed)))
        if any(holds_floats(v.type) and not (is_number(v.type) or is_numeric_array(v.type)) for v in found):
            raise _Opaque
        return found

    def columns(item: Type) -> list[tuple[str, Type]]:
        shelves = [(v.name, Shelf(array_type(v.type, 1) if is_number(v.type) else v.type)) for v in held(item, "items")]
        return [("length", array_type(INT, 1)), *shelves]

    def vectors(record: Type, rank: int) -> list[tuple[str, Type]]:
        return [("_".join(path), array_type(dtype, rank + len(own), "A")) for path, dtype, own in fields_of(record)]

    if not kind.is_precise():
        return None
    if isinstance(kind, LISTS):
        return columns(kind.dtype)
    if isinstance(kind, types.DictType):
        if bundle_for(types.List(kind.value_type), "", closed) is None:  # its values are kept as such a list
            raise _Opaque
        return [("keys", types.DictType(kind.key_type, INT)), *columns(kind.value_type)]
    if isinstance(kind, types.ClassInstanceType):
        members = [var for name, member in field_types(kind).items() for var in held(member, name)]
        fields = [(v.name, array_type(v.type, 1) if is_number(v.type) else Shelf(v.type)) for v in members]
        return [*fields, ("tag", array_type(INT, 1))]
    if isinstance(kind, types.Record):
        return [("index", INT), *vectors(kind, 1)]
    if is_records(kind) and not (kind.mutable and kind.ndim):
        raise _Opaque
    return vectors(kind.dtype, kind.ndim) if is_records(kind) else None


def filled(pattern: Value, atoms: Iterator[Atom]) -> Value:
    """The template with these atoms for its variables."""
    match pattern:
        case Tuple(items, cls):
            return Tuple(tuple(filled(item, atoms) for item in items), cls)
        case Bundle(kind, items):
            return Bundle(kind, tuple(next(atoms) for _ in items))
        case Maybe(_, inner):
            return Maybe(next(atoms), filled(inner, atoms))
    return next(atoms) if isinstance(pattern, Var) else pattern


def new_shelf(b: Builder, like: Var) -> Var:
    return b.apply(ops.NEW_CONTAINER, (type_constant(like.type),), like.type, like.name)


def fetch(b: Builder, shelf: Any, slot: Atom) -> Var:
    return b.apply(ops.FETCH, (shelf, b.cast(slot, INT)), shelf.type.item, shelf.name)


def shelve(b: Builder, shelf: Any, slot: Atom, item: Atom) -> Var:
    return b.apply(ops.SHELVE, (shelf, b.cast(slot, INT), b.cast(item, shelf.type.item)), shelf.type, shelf.name)


def is_bundle(value: Value, *classes: type) -> bool:
    return isinstance(value, Bundle) and isinstance(value.type, classes)


def bundles_in(values: Sequence[Value]) -> Iterator[Bundle]:
    for value in values:
        if isinstance(value, Bundle):
            yield value
        elif isinstance(value, (Tuple, Maybe)):
            yield from bundles_in(value.items if isinstance(value, Tuple) else [value.value])
