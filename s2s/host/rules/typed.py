"""The methods of typed Lists and Dicts, and the constructors, fields and methods of jitclasses. See `host.typed`."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numba
from numba.typed import Dict, List

from s2s import numba_internals
from s2s.errors import Error
from s2s.host import attributes, typed
from s2s.host.calls import BY_CODE, KINDS
from s2s.host.level import Level
from s2s.host.reach import touches
from s2s.host.rules.kinds import constant
from s2s.host.table import Args, Kwargs, handles, named, transparent
from s2s.numba_internals import accessor_of, container_type, field_types, instance_type, methods_of, static_methods_of

transparent(List.empty_list.__func__, Dict.empty.__func__, List.__len__, Dict.__len__, Dict.__iter__, Dict.keys)
transparent(Dict.__contains__, List.__new__, Dict.__new__)
constant(*named(List, "__contains__ index count __eq__ __ne__ __lt__ __le__ __gt__ __ge__ __str__ __repr__"))
constant(*named(Dict, "__str__ __repr__"))


@handles(List, Dict, always=True)
def _construct(level: Level, kind: Any, args: Args, kwargs: Kwargs) -> Any:
    if kwargs or len(args) != 1:
        return kind(*args, **kwargs)
    items = dict(level.hooks.mapping(args[0])) if kind is Dict else list(level.hooks.iterate(args[0]))
    made = kind()
    _check_keys(level, made, list(items))
    typed.refill(level, made, items)
    return made


@handles(List.__getitem__, Dict.__getitem__, always=True)
def _get(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    container, key = args
    held = function(container, key)
    if isinstance(key, slice):
        typed.refill(level, held, typed.contents(container)[key])
        return held
    value = typed.read(container, key, held)
    return level.hooks.looked_up(value, key) if isinstance(container, Dict) else value


@handles(List.__iter__, always=True)
def _iterate(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return (typed.read(args[0], k, item) for k, item in enumerate(function(*args)))


def _check_keys(level: Level, container: Any, keys: list[Any]) -> None:
    if isinstance(container, Dict) and touches(level, tuple(keys)):
        raise level.refuse(Error("an active number is a key of a typed Dict", "Use s2s.stop_gradient(key)."))


def _remember(level: Level, container: Any, key: Any, value: Any) -> None:
    if typed.mirror_of(container) or level.below is not None or touches(level, (value,)):
        typed.mirrored(level, container)[key] = typed.as_stored(level, typed.item_type(container, key), value)


@handles(List.__setitem__, Dict.__setitem__, always=True)
def _set(level: Level, function: Any, args: Args, kwargs: Kwargs) -> None:
    container, key, value = args
    if isinstance(key, slice):
        return _through_contents(level, function, (container, key, list(level.hooks.iterate(value))), kwargs)
    _check_keys(level, container, [key])
    function(*args)
    _remember(level, container, key, value)


@handles(List.append, always=True)
def _append(level: Level, function: Any, args: Args, kwargs: Kwargs) -> None:
    container, value = (*args, *kwargs.values())
    function(container, value)
    if (mirror := typed.mirror_of(container)) is not None:
        mirror.items.append(None)
    _remember(level, container, -1, value)


@handles(*named(List, "pop insert extend clear reverse remove sort __delitem__ __iadd__"), always=True)
@handles(*named(Dict, "get setdefault pop popitem update clear items values __delitem__"), always=True)
def _through_contents(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    container, name = args[0], function.__name__
    if name in ("extend", "__iadd__", "update") and len(args) == 2 and not typed.is_typed(args[1]):
        args = container, dict(level.hooks.mapping(args[1])) if name == "update" else list(level.hooks.iterate(args[1]))
    if not touches(level, args, kwargs):
        return level.lower(function, *args, **kwargs)
    _, *given = inspect.signature(function).bind(*args, **kwargs).args if name != "sort" else args
    items = typed.contents(container)
    result = level.call(getattr(items, name), *given, **(kwargs if name in ("sort", "update") else {}))
    if name not in ("get", "items", "values"):
        _check_keys(level, container, list(items))
        typed.refill(level, container, items)
    return container if result is items else result


@handles(List.copy, Dict.copy)
def _copy(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    made = function(*args)
    typed.refill(level, made, typed.contents(args[0]))
    return made


@functools.lru_cache(maxsize=256)
def _constructor(jitclass: Any) -> Any:
    def construct(args: Any) -> Any:
        return jitclass(*args)

    return numba.njit(construct)


def _instantiate(level: Level, jitclass: Any, args: Args, kwargs: Kwargs) -> Any:
    if not touches(level, args, kwargs):
        return level.lower(jitclass, *args, **kwargs)
    given = inspect.signature(methods_of(instance_type(jitclass))["__init__"].py_func).bind(None, *args, **kwargs)
    given.apply_defaults()
    return level.call(_constructor(jitclass), given.args[1:])


def _method(level: Level, wrapper: Any, args: Args, kwargs: Kwargs) -> Any:
    if not touches(level, args, kwargs):
        return level.lower(wrapper, *args, **kwargs)
    kind, name = container_type(args[0]), numba_internals.jitclass_method_name(wrapper)
    if name in static_methods_of(kind):
        return level.call(static_methods_of(kind)[name], *args[1:], **kwargs)
    return level.call(methods_of(kind)[name], *args, **kwargs)


def _member(level: Level, instance: Any, name: str, *value: Any) -> Any:
    """Get a field or a property, or with a value, set it."""
    kind, native = container_type(instance), setattr if value else getattr
    if name in field_types(kind):
        held = native(instance, name, *value)
        return _remember(level, instance, name, *value) if value else typed.read(instance, name, held)
    accessor = accessor_of(kind, name, setter=bool(value))
    if accessor is None or not touches(level, (instance, *value)):
        return level.lower(native, instance, name, *value)
    return level.call(accessor, instance, *value)


KINDS.append((numba_internals.JITCLASS, _instantiate))
BY_CODE[numba_internals.jitclass_wrapper_code()] = _method
attributes.JITCLASS_MEMBERS.append(_member)
