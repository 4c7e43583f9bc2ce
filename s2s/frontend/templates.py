"""Templates: values whose leaves are variables to be assigned, as a parameter is, or the cells where paths meet.

(x, None) on one path, (y, 2.0) on the other    =>    Tuple(a_0, Maybe(has_a_1, a_1))
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from numba import types

from s2s.frontend.derivative_type import DerivativeType
from s2s.frontend.values import (
    Bundle,
    Choice,
    Iteration,
    Maybe,
    Refined,
    Slice,
    Tuple,
    Value,
    family,
    is_atom,
    is_none,
    is_scalar,
    is_static,
    is_untyped,
    numba_type,
)
from s2s.ir import ops
from s2s.ir.builder import FALSE, NOTHING, TRUE, Builder, integer
from s2s.ir.nodes import Atom, Const, Var
from s2s.ir.types import BOOL, INT, NONE, Type, is_number, unify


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


def converted(builder: Builder, value: Value, kind: Type | None) -> Value:
    """The value, with its numbers cast to a declared type."""
    if isinstance(kind, types.Optional):
        if isinstance(value, Maybe):
            return Maybe(value.present, converted(builder, value.value, kind.type))
        return converted(builder, value, kind.type)
    if isinstance(value, Tuple) and isinstance(kind, types.BaseTuple):
        return Tuple(tuple(converted(builder, *pair) for pair in zip(value.items, kind, strict=True)), value.cls)
    return builder.cast(value, kind) if is_scalar(value) and is_number(kind) else value


def fill(builder: Builder, pattern: Value, value: Value | None) -> None:
    for slot, atom in zip(slots(pattern), fitted(builder, pattern, value), strict=True):
        builder.assign(slot, atom)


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
