"""Jitclass instances as bundles, and the methods and attributes that `@overload_method` gives to other types."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from numba import types

from s2s.errors import Error
from s2s.frontend import attributes, bundles, linking, lists, opaque
from s2s.frontend.bundles import is_bundle
from s2s.frontend.context import Lowerer
from s2s.frontend.templates import slots
from s2s.frontend.values import Bundle, Method, Value, numba_type
from s2s.ir import ops
from s2s.ir.builder import NOTHING, ONE, ZERO, constant
from s2s.ir.nodes import Const
from s2s.ir.types import Shelf
from s2s.numba_internals import (
    accessor_of,
    attribute_overloads,
    field_types,
    instance_type,
    methods_of,
    static_methods_of,
)

_INSTANCE = types.ClassInstanceType


def _field(cx: Lowerer, owner: Bundle, name: str) -> tuple[Value, list[Any]]:
    """The template of a field, and where each of its leaves is kept."""
    holders = iter(owner.items)
    patterns = {key: bundles.pattern_of(kind, key, cx.unit.closed) for key, kind in field_types(owner.type).items()}
    return {key: (pattern, [next(holders) for _ in slots(pattern)]) for key, pattern in patterns.items()}[name]


def _call(cx: Lowerer, dispatcher: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    return linking.call_jitted(cx, constant(dispatcher), args, kwargs)


@attributes.models_attributes
def _attribute(cx: Lowerer, owner: Value, name: str) -> Value:
    if is_bundle(owner, _INSTANCE):
        if name in field_types(owner.type):
            pattern, holders = _field(cx, owner, name)
            leaves = [bundles.fetch(cx, h, ZERO) if isinstance(h.type, Shelf) else cx.load(h, [ZERO]) for h in holders]
            return bundles.filled(pattern, iter(leaves))
        if (getter := accessor_of(owner.type, name)) is not None:
            return _call(cx, getter, [owner], {})
    kind: Any = numba_type(owner)
    if name in static_methods_of(kind):
        return constant(static_methods_of(kind)[name])
    for choose, is_method in attribute_overloads(kind, name) if kind else ():
        if is_method:
            return Method(owner, name)
        found = _overloaded(cx, [choose], [owner], {})
        if found is not NotImplemented and not isinstance(found, Error):
            return found
    return NotImplemented


@opaque.models_methods
def _method(cx: Lowerer, owner: Value, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if isinstance(getattr(owner, "type", None), _INSTANCE) and name in methods_of(owner.type):
        return _call(cx, methods_of(owner.type)[name], [owner, *args], kwargs)
    choices = [choose for choose, _ in attribute_overloads(numba_type(owner), name)]
    found = _overloaded(cx, choices, [owner, *args], kwargs) if choices else NotImplemented
    return opaque.method_as_written(cx, owner, name, args, kwargs, found) if isinstance(found, Error) else found


def _overloaded(cx: Lowerer, choices: Sequence[Any], args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    return linking.call_chosen(cx, [(choose, {}) for choose in choices], [cx.stored(arg) for arg in args], kwargs)


def blank(cx: Lowerer, pattern: Bundle) -> Bundle:
    """An instance whose fields are still to be set."""
    holders = [
        bundles.new_shelf(cx, v) if isinstance(v.type, Shelf) else cx.allocate(ops.ZEROS, v.type, [ONE], v.name)
        for v in slots(pattern)
    ]
    return Bundle(pattern.type, tuple(holders))


def _construct(cx: Lowerer, kind: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    pattern = bundles.bundle_for(kind, "self", cx.unit.closed)
    if pattern is None:
        return NotImplemented
    made = blank(cx, pattern)
    _call(cx, methods_of(kind)["__init__"], [made, *args], kwargs)
    return made


def _assign(cx: Lowerer, owner: Bundle, name: str, value: Value) -> Value:
    if name not in field_types(owner.type):
        setter = accessor_of(owner.type, name, setter=True)
        return NotImplemented if setter is None else _call(cx, setter, [owner, value], {})
    pattern, holders = _field(cx, owner, name)
    for holder, leaf in zip(holders, lists.stored_as(cx, pattern, value), strict=True):
        if isinstance(holder.type, Shelf):
            bundles.shelve(cx, holder, ZERO, leaf)
        else:
            cx.store(holder, [ZERO], leaf)
    return NOTHING


@opaque.models_calls
def _function(cx: Lowerer, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if (kind := instance_type(function)) is not None:
        return _construct(cx, kind, args, kwargs)
    if function is setattr and is_bundle(args[0], _INSTANCE) and isinstance(args[1], Const):
        return _assign(cx, args[0], args[1].value, args[2])
    name = getattr(function, "__name__", "").strip("_")
    if not (getattr(function, "__module__", None) in ("builtins", "_operator") and args):
        return NotImplemented
    plain = name[1:] if name.startswith("i") and hasattr(operator, f"__{name[1:]}__") else name
    for spelt, operands in ((name, args), (plain, args), (f"r{plain}", args[::-1])):
        if is_bundle(operands[0], _INSTANCE) and f"__{spelt}__" in methods_of(operands[0].type):
            return _method(cx, operands[0], f"__{spelt}__", operands[1:], kwargs)
    return NotImplemented
