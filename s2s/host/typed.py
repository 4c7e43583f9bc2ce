"""Typed Lists, typed Dicts and jitclass instances in host code.

They keep numbers as bits, but the recorder knows an active number by its identity. So a container that is given one
gets a *mirror*: a list or dict of the very objects that were stored. A read gives the mirror's object wherever it
equals what the container holds, so a mirror that constant code has left behind does no harm.
"""

from __future__ import annotations

import functools
import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numba import typed, types

from s2s import numba_internals
from s2s.ir.types import Type, holds_floats, is_complex, is_float, numpy_class
from s2s.numba_internals import field_types

if TYPE_CHECKING:
    from s2s.host.level import Level


@dataclass(eq=False)
class Mirror:
    container: Any  # kept alive, so that its address stays its own
    items: Any


_MIRRORS: weakref.WeakValueDictionary[int, Mirror] = weakref.WeakValueDictionary()


def is_typed(value: Any) -> bool:
    return _is_typed_class(type(value))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=512)  # each mention of `typed.List` goes through the import system
def _is_typed_class(kind: type) -> bool:
    return issubclass(kind, (typed.List, typed.Dict, numba_internals.JITCLASS_INSTANCE))


def type_of(container: Any) -> Type | None:
    """None for a List or a Dict that nothing has been put in yet."""
    return numba_internals.container_type(container)


def item_type(container: Any, key: Any) -> Type:
    kind: Any = type_of(container)
    if isinstance(kind, types.ClassInstanceType):
        return field_types(kind)[key]
    return getattr(kind, "value_type", None) or kind.item_type


def mirror_of(container: Any) -> Mirror | None:
    return _MIRRORS.get(numba_internals.container_address(container)) if _MIRRORS and type_of(container) else None


def mirrored(level: Level, container: Any) -> Any:
    """The items of the container's mirror, which is made if need be."""
    mirror = mirror_of(container)
    if mirror is None or (isinstance(container, typed.List) and len(mirror.items) != len(container)):
        mirror = _MIRRORS[numba_internals.container_address(container)] = Mirror(container, contents(container))
    owner: Any = level
    while owner.below is not None:  # an outer derivative may still need it when this one has ended
        owner = owner.below
    owner.mirrors.add(mirror)
    return mirror.items


def reconciled(held: Any, remembered: Any) -> Any:
    """What a container holds, with the objects that were stored wherever they are equal to it."""
    if isinstance(held, tuple) and isinstance(remembered, tuple):
        return tuple.__new__(type(held), map(reconciled, held, remembered))
    same = type(held) in (float, complex) and type(held) is type(remembered) and repr(held) == repr(remembered)
    return remembered if same else held


def read(container: Any, key: Any, held: Any) -> Any:
    mirror = mirror_of(container)
    try:
        return held if mirror is None else reconciled(held, mirror.items[key])
    except LookupError:
        return held


def contents(container: Any) -> Any:
    """A list, or a dict by key or by the name of each field."""
    kind = type_of(container)
    if isinstance(container, typed.List):
        return [read(container, k, item) for k, item in enumerate(container)] if kind else []
    held = (
        container.items()
        if isinstance(container, typed.Dict)
        else ((n, getattr(container, n)) for n in field_types(kind))
    )
    return {key: read(container, key, value) for key, value in held}


def plain(container: Any, parts: dict[Any, Any]) -> Any:
    """These parts, by position, key or name, in the form that `contents` gives."""
    return list(parts.values()) if isinstance(container, typed.List) else parts


def _leads_on(kind: Type) -> bool:
    if isinstance(kind, (types.BaseTuple, types.Optional)):
        return any(map(_leads_on, kind if isinstance(kind, types.BaseTuple) else [kind.type]))
    return holds_floats(kind) and not is_float(kind)


def parts(container: Any) -> list[Any]:
    """All in a container that could be active. A number can be so only if it is in a mirror."""
    kind, mirror = type_of(container), mirror_of(container)
    found = [] if mirror is None else [mirror.items]
    if isinstance(kind, types.ClassInstanceType):
        return found + [getattr(container, name) for name, member in field_types(kind).items() if _leads_on(member)]
    if kind is not None and _leads_on(item_type(container, None)):
        return found + list(container.values() if isinstance(container, typed.Dict) else container)
    return found


def as_stored(level: Level, kind: Type, value: Any) -> Any:
    """The value as it reads back from a place of this type."""
    if isinstance(kind, types.Optional):
        return None if value is None else as_stored(level, kind.type, value)
    if isinstance(kind, types.BaseTuple):
        return tuple(as_stored(level, part, item) for part, item in zip(kind, value, strict=True))
    if not is_float(kind):
        return value
    python = complex if is_complex(kind) else float
    exact = type(value) is python and kind in (types.float64, types.complex128)
    return value if exact else level.call(python, level.call(numpy_class(kind), value))


def refill(level: Level, container: Any, items: Any) -> None:
    """Make a container hold just these items."""
    if isinstance(container, list):
        container[:] = items
        return
    if isinstance(container, typed.List):
        if type_of(container):
            container.clear()
        for item in items:
            container.append(item)
    elif isinstance(container, typed.Dict):
        if type_of(container):
            container.clear()
        container.update(items)
    else:
        for name, value in items.items():
            setattr(container, name, value)
    if type_of(container):
        mirror = mirrored(level, container)
        mirror.clear()
        if isinstance(items, dict):
            mirror.update({key: as_stored(level, item_type(container, key), value) for key, value in items.items()})
        else:
            mirror += [as_stored(level, item_type(container, None), item) for item in items]


def blank(kind: Type) -> Any:
    """An empty container, or an instance whose fields are still to be set."""
    if isinstance(kind, types.ClassInstanceType):
        return numba_internals.blank_instance(kind)
    if isinstance(kind, types.DictType):
        return typed.Dict.empty(kind.key_type, kind.value_type)
    return typed.List.empty_list(kind.item_type) if isinstance(kind, types.ListType) else []
