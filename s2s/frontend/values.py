"""What an expression stands for while it is lowered.

Only scalars, arrays and opaque objects are atoms of the IR. Tuples and optional values are trees of atoms that exist
at compile time alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numba import types

from s2s.ir.nodes import Atom, Const, Var
from s2s.ir.types import NONE, Type, array_type, is_number, is_numeric_array

Value = Any
"""An atom, or an instance of one of the classes below."""


@dataclass(frozen=True)
class Tuple:
    items: tuple[Value, ...]
    cls: type = tuple

    @property
    def fields(self) -> Sequence[str]:
        return getattr(self.cls, "_fields", ())


@dataclass(frozen=True)
class Maybe:
    """`value` where `present`, else None."""

    present: Atom
    value: Value


@dataclass(frozen=True)
class Bundle:
    """A list, dict, jitclass instance, structured array or record, as the atoms that `bundles` lays it out in."""

    type: Type
    items: tuple[Any, ...]


@dataclass(frozen=True)
class Choice:
    """One of some jitted functions, chosen at run time."""

    position: Atom
    options: tuple[Const, ...]


class Refined(Exception):
    """A use has shown a container's type, or widened it, so its function must be lowered again."""

    def __init__(self, container: Value, kind: Type) -> None:
        self.container, self.kind = container, kind


@dataclass(frozen=True)
class Slice:
    parts: tuple[Atom | None, Atom | None, Atom | None]


@dataclass(frozen=True)
class Method:
    owner: Value
    name: str


@dataclass(frozen=True, eq=False)
class Closure:
    """An inner function. `frame` is the call that defined it."""

    node: Any
    defaults: dict[str, Value]
    frame: Any


@dataclass(frozen=True, eq=False)
class Lazy:
    """An elementwise array expression that has not been stored yet.

    `element(index, shape)` emits the code for one element of its broadcast to `shape`. `uncast` does so without the
    last cast: Numba computes a chain of operators in the types of scalars, which may be wider than its dtype.
    """

    shape: tuple[Atom, ...]
    dtype: Type
    layout: str
    arrays: tuple[Var, ...]
    element: Callable[[Sequence[Atom], Sequence[Atom]], Atom]
    uncast: Callable[[Sequence[Atom], Sequence[Atom]], Atom] | None = None

    @property
    def type(self) -> Type:
        return array_type(self.dtype, len(self.shape), self.layout)


@dataclass(frozen=True, eq=False)
class Iteration:
    """What a `for` loop runs over: a nest of ranges, and the item at their indices."""

    ranges: tuple[tuple[Atom, Atom, Atom], ...]
    item: Callable[[Sequence[Atom]], Value]
    parallel: bool = False
    is_range: bool = False  # the item is the index itself
    array: Var | None = None  # the array whose `.flat` this is
    more: Callable[[Sequence[Atom]], Atom] | None = None  # for a list, which may grow: whether another item follows
    once: bool = False  # an iterator, which one loop uses up


@dataclass(frozen=True)
class Poison:
    """A name that holds values with no common type on the paths that lead here."""

    cause: str


def is_atom(value: Value) -> bool:
    return isinstance(value, (Var, Const))


def is_scalar(value: Value) -> bool:
    return is_atom(value) and is_number(value.type)


def is_array_like(value: Value) -> bool:
    return isinstance(value, Lazy) or (isinstance(value, Var) and is_numeric_array(value.type))


def is_none(value: Value) -> bool:
    return is_atom(value) and value.type is NONE


def is_untyped(value: Value) -> bool:
    """Whether this is an empty container whose first use is still to come."""
    return isinstance(value, Var) and value.type is not None and not value.type.is_precise()


def family(kind: Type) -> Type:
    """What the containers that can be assigned to each other have in common."""
    if isinstance(kind, types.List):
        return types.List(kind.dtype)
    if isinstance(kind, types.DictType):
        return types.DictType(kind.key_type, kind.value_type)
    return kind.dtype if isinstance(kind, types.Array) and isinstance(kind.dtype, types.Record) else kind


def is_static(value: Value) -> bool:
    """Whether the value has no form at run time that we could pass around: a function, a module, a dtype, None."""
    if isinstance(value, Const):
        return not (is_number(value.type) or isinstance(value.type, (types.UnicodeType, types.EnumMember)))
    if isinstance(value, Iteration):
        return not value.is_range
    return not isinstance(value, (Var, Tuple, Maybe, Slice, Bundle, Choice))


def numba_type(value: Value) -> Type | None:
    """The type that Numba would give the value."""
    match value:
        case Tuple(items, cls):
            kinds = [numba_type(item) for item in items]
            return None if None in kinds else types.BaseTuple.from_types(kinds, None if cls is tuple else cls)
        case Maybe(_, inner):
            return types.Optional(numba_type(inner))
        case Slice(parts):
            return types.slice3_type if parts[2] else types.slice2_type
        case Iteration(is_range=True):
            return types.range_state64_type
    return getattr(value, "type", None)


def describe(value: Value) -> str:
    kind = numba_type(value)
    return type(getattr(value, "value", value)).__name__.lower() if kind is None else str(kind)
