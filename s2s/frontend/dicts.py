"""Dicts that hold floats, as bundles: an inactive table gives each key's position in a list of the values."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from numba import types

from s2s.frontend import attributes, calls, indexing, iteration, lists, opaque
from s2s.frontend.bundles import is_bundle
from s2s.frontend.context import Lowerer
from s2s.frontend.values import Bundle, Iteration, Tuple, Value
from s2s.ir import ops
from s2s.ir.builder import constant, type_constant
from s2s.ir.types import INT, Type
from s2s.rules.containers import dicts as rules


def new_dict(cx: Lowerer, kind: Type) -> Bundle:
    keys = types.DictType(kind.key_type, INT)
    table = cx.apply(ops.NEW_CONTAINER, (type_constant(keys),), keys, "keys")
    return Bundle(kind, (table, *lists.new_list(cx, types.List(kind.value_type), "values").items))


@attributes.models_attributes
def _part(cx: Lowerer, owner: Value, name: str) -> Value:
    if not is_bundle(owner, types.DictType) or name not in ("_keys", "_values"):
        return NotImplemented
    return owner.items[0] if name == "_keys" else Bundle(types.List(owner.type.value_type), owner.items[1:])


@iteration.models_loops
def _over(cx: Lowerer, value: Value) -> Value:
    return iteration.over(cx, value.items[0]) if is_bundle(value, types.DictType) else NotImplemented


@opaque.models_methods
def _method(cx: Lowerer, owner: Value, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if not is_bundle(owner, types.DictType):
        return NotImplemented
    if name == "_emptied":
        return new_dict(cx, owner.type)
    if name in ("keys", "values", "items"):
        keys = _over(cx, owner)

        def item(at: Any) -> Value:
            key = keys.item(at)
            value = indexing.get(cx, owner, key)
            return Tuple((key, value)) if name == "items" else value

        return keys if name == "keys" else Iteration(keys.ranges, item)
    function = rules.METHODS.get(name)
    return NotImplemented if function is None else calls.inline_ours(cx, function, [owner, *args], kwargs)


@opaque.models_calls
def _function(cx: Lowerer, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if not (args and is_bundle(args[0], types.DictType)):
        return NotImplemented
    if function in (len, bool, operator.contains):
        return opaque.call(cx, constant(function), [args[0].items[0], *args[1:]], {})
    chosen = rules.FUNCTIONS.get(function)
    return NotImplemented if chosen is None else calls.inline_ours(cx, chosen, args, {})
