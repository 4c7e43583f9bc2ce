"""What an expression stands for while it is lowered.

Only scalars, arrays and opaque objects are atoms of the IR. Tuples and optional values are trees of atoms that exist
at compile time alone. A *template* is such a tree whose leaves are variables to be assigned: a parameter, or the cells
where paths meet.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from numba import types

from s2s.frontend.derivative_type import DerivativeType
from s2s.ir import ops
from s2s.ir.builder import FALSE, NOTHING, TRUE, Builder, integer
from s2s.ir.nodes import Atom, Const, Var
from s2s.ir.types import BOOL, INT, NONE, Type, array_type, is_number, is_numeric_array, unify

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
    last cast: Numba computes a chain of operators in the types of scalars, where a sum of bytes or of truths is wide.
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


def template(value: Value, name: str, keep: Callable[[Value], bool] = is_static, temporary: bool = False) -> Value:
    """The value's structure, with a new variable for each leaf that is not kept."""
    match value:
        case Tuple(items, cls):
            labels = value.fields or range(len(items))
            parts = (
                template(item, f"{name}_{label}", keep, temporary) for item, label in zip(items, labels, strict=True)
            )
            return Tuple(tuple(parts), cls)
        case Maybe(_, inner):
            return Maybe(Var(f"has_{name}", BOOL), template(inner, name))
        case Slice(parts):
            return Slice(tuple(part and Var(name, part.type) for part in parts))  # type: ignore[arg-type]
        case Bundle(kind, items):
            return Bundle(kind, tuple(Var(f"{name}_{item.name.rpartition('_')[2]}", item.type) for item in items))
        case Choice(_, options):
            return Choice(Var(name, INT), options)
        case Iteration(is_range=True):
            start, stop, step = (Var(f"{name}_{part}", INT) for part in ("start", "stop", "step"))
            return Iteration(((start, stop, step),), lambda at: at[0], value.parallel, is_range=True)
    return value if keep(value) else Var(name, value.type, temporary)


def _options(value: Value) -> tuple[Const, ...]:
    jitted = isinstance(value, Const) and isinstance(value.type, types.Dispatcher)
    return value.options if isinstance(value, Choice) else (value,) * jitted


def merged(a: Value, b: Value, name: str) -> Value | None:
    """A template that can hold either value, or None if they have no common type."""
    if is_none(a) != is_none(b) or isinstance(a, Maybe) or isinstance(b, Maybe):
        present = [side.value if isinstance(side, Maybe) else side for side in (a, b) if not is_none(side)]
        inner = merged(present[0], present[-1], name)
        return inner and Maybe(Var(f"has_{name}", BOOL), inner)
    if isinstance(a, Tuple) and isinstance(b, Tuple) and len(a.items) == len(b.items) and a.cls is b.cls:
        labels = a.fields or range(len(a.items))
        items = [merged(x, y, f"{name}_{label}") for x, y, label in zip(a.items, b.items, labels, strict=True)]
        return None if any(item is None for item in items) else Tuple(tuple(items), a.cls)
    if a != b and _options(a) and _options(b):
        return Choice(Var(name, INT), tuple(dict.fromkeys((*_options(a), *_options(b)))))
    if is_static(a) or is_static(b):
        return a if a == b else None
    for own, other in ((a, b), (b, a)):
        kind: Any = numba_type(own)
        wider: Any = numba_type(other)
        if isinstance(kind, (types.List, types.ListType, types.DictType, types.Set)) and type(kind) is type(wider):
            widens = (
                isinstance(kind, types.List) and wider.is_precise() and unify(kind.dtype, wider.dtype) is wider.dtype
            )
            if family(kind) != family(wider) and (is_untyped(own) or widens):
                raise Refined(own, wider)
    if is_atom(a) and is_atom(b):
        kind = unify(a.type, b.type)
        return None if kind is None else Var(name, kind)
    return template(a, name) if signature(template(a, name)) == signature(template(b, name)) else None


def signature(pattern: Value) -> Hashable:
    """What two templates have in common when one can stand for the other."""
    match pattern:
        case Tuple(items, cls):
            return cls, *map(signature, items)
        case Maybe(_, inner):
            return Maybe, signature(inner)
        case Slice(parts):
            return Slice, *map(signature, parts)
        case Choice(_, options):
            return options
        case Iteration(is_range=True):
            return range, pattern.parallel
    return pattern.type if isinstance(pattern, (Var, Bundle)) else pattern


def slots(pattern: Value) -> Iterator[Var]:
    """The variables of a template, in order."""
    match pattern:
        case Tuple(items) | Slice(items) | Bundle(_, items):
            for item in items:
                yield from slots(item)
        case Maybe(present, inner):
            yield from slots(present)
            yield from slots(inner)
        case Iteration(ranges, is_range=True):
            yield from slots(Tuple(ranges[0]))
        case Choice(position):
            yield from slots(position)
        case Var():
            yield pattern


def fitted(builder: Builder, pattern: Value, value: Value | None) -> list[Atom]:
    """One atom for each slot of the template, cast to its type. A value of None stands for one never assigned."""
    if value is None:
        return [builder.undefined(slot.type) for slot in slots(pattern)]
    match pattern:
        case Tuple(items) | Slice(items) | Bundle(_, items):
            given = value.parts if isinstance(value, Slice) else value.items
            return [atom for p, v in zip(items, given, strict=True) for atom in fitted(builder, p, v)]
        case Maybe(_, inner) if isinstance(value, Maybe):
            return [value.present, *fitted(builder, inner, value.value)]
        case Maybe(_, inner):
            return [FALSE if is_none(value) else TRUE, *fitted(builder, inner, None if is_none(value) else value)]
        case Iteration(is_range=True):
            return list(value.ranges[0])
        case Choice(_, options):
            places = [integer(options.index(option)) for option in _options(value)]
            return [builder.apply(ops.PICK, (value.position, *places), INT)] if places[1:] else [*places]
        case Var():
            return [builder.cast(value, pattern.type)]
    return []


def fill(builder: Builder, pattern: Value, value: Value | None) -> None:
    for slot, atom in zip(slots(pattern), fitted(builder, pattern, value), strict=True):
        builder.assign(slot, atom)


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


def from_type(kind: Type, name: str) -> Value:
    """The template of an argument of this type."""
    if isinstance(kind, types.BaseTuple):
        cls = getattr(kind, "instance_class", tuple)
        labels = getattr(cls, "_fields", range(len(kind)))
        return Tuple(tuple(from_type(k, f"{name}_{label}") for k, label in zip(kind, labels, strict=True)), cls)
    if isinstance(kind, DerivativeType):
        return Const(kind.owner, kind)
    if isinstance(kind, types.Dispatcher):
        return Const(kind.dispatcher, kind)
    if isinstance(kind, (types.NumberClass, types.DType)):
        return Const(kind.dtype, types.NumberClass(kind.dtype))
    return NOTHING if kind is NONE else Var(name, types.unliteral(kind))


def describe(value: Value) -> str:
    kind = numba_type(value)
    return type(getattr(value, "value", value)).__name__.lower() if kind is None else str(kind)
