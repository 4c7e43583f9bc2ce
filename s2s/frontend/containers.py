"""Makes lists and dicts, and finds their types. One that starts empty takes the type of what is first put in it.

When a use shows a container's type, or widens it, the function is lowered again from its start. So that many lists do
not cost as many starts, the attempt first goes on as a draft, in which a typed container stands in for the empty one.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import gast
from numba import typed, types

from s2s.frontend import builtins, bundles, calls, dicts, indexing, iteration, lists, opaque
from s2s.frontend.bundles import LISTS
from s2s.frontend.context import Lowerer, Untyped, lowers
from s2s.frontend.values import (
    Bundle,
    Closure,
    Iteration,
    Refined,
    Slice,
    Tuple,
    Value,
    family,
    is_untyped,
    numba_type,
)
from s2s.ir import ops
from s2s.ir.builder import constant, type_constant
from s2s.ir.nodes import Const, Form, Op, Var
from s2s.ir.types import BOOL, INT, Type, unify
from s2s.rules.containers.dicts import set_each
from s2s.rules.containers.lists import METHODS, append_each

_UNKNOWN = types.undefined
_EMPTY = {list: types.List(_UNKNOWN), typed.List: types.ListType(_UNKNOWN), set: types.Set(_UNKNOWN)}
_EMPTY |= dict.fromkeys((dict, typed.Dict), types.DictType(_UNKNOWN, _UNKNOWN))


def _common(cx: Lowerer, items: Sequence[Value]) -> Type:
    kinds = [numba_type(item) for item in items]
    kind = functools.reduce(lambda a, b: a and b and unify(a, b), kinds) if kinds else _UNKNOWN
    if kind is None:
        cx.refuse("the items of this container have no common type", "Use a tuple.")
    return kind


def _is_bundled(cx: Lowerer, kind: Type) -> bool:
    return bundles.bundle_for(kind, "", cx.unit.closed) is not None


def empty(cx: Lowerer, kind: Type) -> Value:
    if _is_bundled(cx, kind):
        return dicts.new_dict(cx, kind) if isinstance(kind, types.DictType) else lists.new_list(cx, kind)
    return cx.apply(ops.NEW_CONTAINER, (type_constant(kind),), kind)


def _made(cx: Lowerer, syntax: Any, kind: Type, items: Sequence[Value] = ()) -> Value:
    """A container that holds these items, which for a dict are its keys and values in turn."""
    place = syntax, cx.at.span
    kind = cx.refinements.get(place, kind)
    is_dict = isinstance(kind, types.DictType)
    if items and not _is_bundled(cx, kind):
        op = Op(Form.DISPLAY, dict if is_dict else list, aliases=True)
        made = cx.apply(op, [opaque.packed(cx, item) for item in items], kind)
    else:
        made = empty(cx, kind)
        for k in range(0, len(items), 1 + is_dict):
            if is_dict:
                indexing.put(cx, made, items[k], items[k + 1])
            else:
                opaque.method(cx, made, "append", [items[k]], {})
    cx.containers[made] = place
    return made


@lowers(gast.List)
def _list(cx: Lowerer, node: Any) -> Value:
    items = calls.spread(cx, node.elts, cx.expr)
    return _made(cx, node, types.List(_common(cx, items)), items)


@lowers(gast.Set)
def _set(cx: Lowerer, node: Any) -> Value:
    items = [opaque.packed(cx, item) for item in calls.spread(cx, node.elts, cx.expr)]
    return cx.apply(Op(Form.DISPLAY, set, aliases=True), items, types.Set(_common(cx, items)))


@lowers(gast.Dict)
def _dict(cx: Lowerer, node: Any) -> Value:
    parts = [cx.expr(part) for pair in zip(node.keys, node.values, strict=True) for part in pair]
    return _made(cx, node, types.DictType(_common(cx, parts[::2]), _common(cx, parts[1::2])), parts)


calls.EMPTY_CONTAINERS.update({cls: functools.partial(_made, kind=kind) for cls, kind in _EMPTY.items()})


def _named_type(cx: Lowerer, value: Value) -> Type:
    kind = getattr(value.type, "instance_type", None) if isinstance(value, Const) else None
    if kind is None:
        cx.refuse("a typed container needs Numba types for its items", "Check that a plain call works.")
    return kind


@opaque.models_calls
def _array_type(cx: Lowerer, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """`float64[:, ::1]`, as the type of a container's items."""
    if function is not operator.getitem or not isinstance(getattr(args[0], "type", None), types.NumberClass):
        return NotImplemented
    axes = args[1].items if isinstance(args[1], Tuple) else (args[1],)
    if not all(isinstance(axis, Slice) and all(p is None or isinstance(p, Const) for p in axis.parts) for axis in axes):
        return NotImplemented
    slices = tuple(slice(*(part and part.value for part in axis.parts)) for axis in axes)
    return type_constant(args[0].type.dtype[slices])


@builtins.handles(typed.List.empty_list)
def _empty_list(cx: Lowerer, item_type: Value, allocated: Value = None) -> Value:
    return empty(cx, types.ListType(_named_type(cx, item_type)))


@builtins.handles(typed.Dict.empty)
def _empty_dict(cx: Lowerer, key_type: Value, value_type: Value, n_keys: Value = None) -> Value:
    return empty(cx, types.DictType(_named_type(cx, key_type), _named_type(cx, value_type)))


def _item_type(cx: Lowerer, values: Value) -> Type:
    with cx.nested():
        source = iteration.over(cx, values)
        if isinstance(source, Tuple):
            return _common(cx, source.items)
        return numba_type(source.item([cx.apply(ops.UNDEFINED, (), INT) for _ in source.ranges]))


def _collected(function: Any, cx: Lowerer, values: Value, **options: Value) -> Value:
    """`list(values)`, `List(values)` and `sorted(values)`."""
    if not isinstance(values, (Bundle, Iteration, Tuple)) and not isinstance(values.type, (*LISTS, types.Array)):
        return NotImplemented
    kind = (types.ListType if function is typed.List else types.List)(_item_type(cx, values))
    if not (_is_bundled(cx, kind) or isinstance(values, (Bundle, Iteration)) or "key" in options):
        return NotImplemented
    made = empty(cx, kind)
    calls.inline_ours(cx, append_each, [made, values], {})
    if function is sorted:
        opaque.method(cx, made, "sort", [], options)
    return made


builtins.FUNCTIONS.update({f: functools.partial(_collected, f) for f in (list, typed.List, sorted)})


@builtins.handles(dict)
def _from_pairs(cx: Lowerer, pairs: Value) -> Value:
    if not isinstance(pairs, Iteration) and not isinstance(getattr(pairs, "type", None), LISTS):
        return NotImplemented
    pair = _item_type(cx, pairs)
    if not isinstance(pair, types.BaseTuple) or len(pair) != 2 or not _is_bundled(cx, types.DictType(*pair)):
        return NotImplemented
    made = empty(cx, types.DictType(*pair))
    calls.inline_ours(cx, set_each, [made, pairs], {})
    return made


def _listed(cx: Lowerer, args: Sequence[Value]) -> list[Value] | None:
    """What `map`, `zip` and `enumerate` give exists only while it is lowered, so a list of its items stands for it."""
    passing = [isinstance(arg, Iteration) and not arg.is_range and arg.array is None for arg in args]
    return [_collected(list, cx, a) if p else a for a, p in zip(args, passing, strict=True)] if any(passing) else None


@opaque.models_calls
def _call_on_iterator(cx: Lowerer, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    listed = _listed(cx, args) if function in (min, max, set, dict) else None
    return NotImplemented if listed is None else calls.call(cx, constant(function), listed, kwargs)


@opaque.models_methods
def _method_on_iterator(cx: Lowerer, owner: Value, name: str, args: Sequence[Value], kwargs: Any) -> Value:
    listed = None if isinstance(owner, Bundle) else _listed(cx, args)
    return NotImplemented if listed is None else opaque.method(cx, owner, name, listed, kwargs)


@opaque.models_methods
def _sort_by_key(cx: Lowerer, owner: Value, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """An inner function cannot be handed to Numba's own sort."""
    if name == "sort" and isinstance(kwargs.get("key"), Closure) and isinstance(owner, Var):
        return calls.inline_ours(cx, METHODS[name], [owner, *args], kwargs)
    return NotImplemented


def _too_early(cx: Lowerer) -> NoReturn:
    raise Untyped("the type of this container is not known here", "Check that a plain call works.", cx.at.span)


def _widen(cx: Lowerer, owner: Value, item: Type) -> None:
    if is_untyped(owner):
        raise Refined(owner, type(owner.type)(item))
    wider = unify(owner.type.dtype, item) if isinstance(owner.type, types.List) else None
    if wider is not None and family(types.List(wider)) != family(owner.type):
        raise Refined(owner, types.List(wider))


def _is_new(cx: Lowerer, owner: Value) -> bool:
    """Whether an untyped container is one that this attempt has made, and has learnt nothing about."""
    place = cx.containers.get(owner)
    if place is not None and place not in cx.refinements:
        return True
    if cx.stand_ins:  # its type may be known by now, and a draft must draw no conclusion from the lack of one
        raise Refined(owner, owner.type)
    return False


def _is_precise(value: Value) -> bool:
    return (kind := numba_type(value)) is not None and bool(kind.is_precise())


def _stand_in(cx: Lowerer, owner: Value, kind: Type) -> Value:
    cx.refinements[cx.containers[owner]], cx.stand_ins[owner] = kind, empty(cx, kind)
    return constant(None)


def _first_use(cx: Lowerer, owner: Value, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if is_untyped(owner) and _is_new(cx, owner) and isinstance(owner.type, LISTS):
        if name == "append" and args and _is_precise(args[0]):
            return _stand_in(cx, owner, type(owner.type)(numba_type(args[0])))
    if isinstance(getattr(owner, "type", None), LISTS) and args:
        if name in ("append", "insert"):
            _widen(cx, owner, numba_type(args[-1]))
        elif name == "extend":
            _widen(cx, owner, _item_type(cx, args[0]))
    if not is_untyped(owner):
        return NotImplemented
    cx.containers.setdefault(owner, None)  # the function is refused unless it gets a type
    if isinstance(owner.type, types.Set) and name in ("add", "update"):
        raise Refined(owner, types.Set(numba_type(args[0]) if name == "add" else _item_type(cx, args[0])))
    if name == "setdefault":
        raise Refined(owner, types.DictType(*map(numba_type, args)))
    return args[1] if name == "get" and len(args) == 2 else constant(None) if name == "clear" else _too_early(cx)


def _before_first_use(cx: Lowerer, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """What is lowered before a container's type is known is thrown away, so any value of the right type will do."""
    if function is operator.getitem and isinstance(args[0], Iteration) and not isinstance(args[1], Tuple):
        return iteration.item_at(cx, args[0], args[1])
    if not (args and is_untyped(args[0])):
        return NotImplemented
    is_new = _is_new(cx, args[0])
    cx.containers.setdefault(args[0], None)
    if function is operator.setitem and isinstance(args[0].type, types.DictType):
        kind = types.DictType(*map(numba_type, args[1:]))
        if is_new and all(map(_is_precise, args[1:])):
            return _stand_in(cx, args[0], kind)
        raise Refined(args[0], kind)
    if function in (operator.iadd, operator.add):
        _widen(cx, args[0], _item_type(cx, args[1]))
    if function in (len, bool, operator.contains):
        return cx.apply(ops.UNDEFINED, (), INT if function is len else BOOL)
    return _too_early(cx)


opaque.METHOD_MODELS.insert(0, _first_use)
opaque.CALL_MODELS.insert(0, _before_first_use)
