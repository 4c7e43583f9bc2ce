"""How a container crosses between Python and compiled code: as flat columns, one for each place in its type.

    [(1.5, a), (2.5, b)]    =>    integers: tag, 2, address of a, len(a), ...    [1.5, 2.5]    concatenate((a, b))

Column 0 holds every length, flag, tag, address and shape, in the order of a walk through the value. `frontend.packing`
makes that walk in compiled code and `host.packing` in Python.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass

from numba import types

from s2s.frontend import bundles
from s2s.frontend.templates import from_type, slots
from s2s.ir.types import INT, Type, array_type, is_number, is_numeric_array
from s2s.numba_internals import field_types


class Form(enum.Enum):
    DIRECT = enum.auto()  # no container holds it, so it is an argument or a result as it stands
    STATIC = enum.auto()  # its type says all
    NUMBER = enum.auto()
    OTHER = enum.auto()  # holds no floats: its column is a typed List
    ARRAY = enum.auto()
    TUPLE = enum.auto()
    OPTIONAL = enum.auto()
    LIST = enum.auto()
    DICT = enum.auto()
    INSTANCE = enum.auto()
    RECORDS = enum.auto()
    RECORD = enum.auto()


@dataclass(frozen=True)
class Place:
    form: Form
    kind: Type
    column: int = 0
    parts: tuple[Place, ...] = ()


@dataclass(frozen=True)
class Layout:
    root: Place
    columns: tuple[Type, ...]  # the type of the items of each


def holds_bundle(kind: Type) -> bool:
    return any(bundles.bundles_in([bundles.pattern_of(kind, "", ())]))


def layout_of(whole: Type) -> Layout:
    """`whole` is a tuple."""
    columns = [INT]

    def leaf(form: Form, kind: Type, item: Type) -> Place:
        columns.append(item)
        return Place(form, kind, len(columns) - 1)

    def place(kind: Type, held: bool) -> Place:
        def node(form: Form, *parts: Type) -> Place:
            return Place(form, kind, parts=tuple(place(part, held or form is not Form.TUPLE) for part in parts))

        if not (held or holds_bundle(kind)):
            return Place(Form.DIRECT, kind)
        if isinstance(kind, types.BaseTuple):
            return node(Form.TUPLE, *kind)
        if isinstance(kind, types.Optional):
            return node(Form.OPTIONAL, kind.type)
        if is_number(kind):
            return leaf(Form.NUMBER, kind, kind)
        if is_numeric_array(kind):
            return leaf(Form.ARRAY, kind, kind.dtype)
        if bundles.bundle_for(kind, "", ()) is None:
            return leaf(Form.OTHER, kind, kind) if any(slots(from_type(kind, ""))) else Place(Form.STATIC, kind)
        if isinstance(kind, bundles.LISTS):
            return node(Form.LIST, kind.dtype)
        if isinstance(kind, types.DictType):
            return node(Form.DICT, kind.key_type, kind.value_type)
        if isinstance(kind, types.ClassInstanceType):
            return node(Form.INSTANCE, *field_types(kind).values())
        many = bundles.is_records(kind)
        form, record, rank = (Form.RECORDS, kind.dtype, kind.ndim) if many else (Form.RECORD, kind, 1)
        return node(form, *(array_type(dtype, rank + len(own)) for _, dtype, own in bundles.fields_of(record)))

    root = Place(Form.TUPLE, whole, parts=tuple(place(part, False) for part in whole))
    return Layout(root, tuple(columns))
