"""Lists that hold floats, as bundles. The methods that need no more than these primitives are in `rules.containers`.

A number among the leaves of an item lives in one vector, which its shelf replaces as the list grows. A reference takes
a slot of its own.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numba import types

from s2s import runtime
from s2s.frontend import builtins, bundles, calls, indexing, iteration, linking, opaque
from s2s.frontend.attributes import as_dtype
from s2s.frontend.branches import choose
from s2s.frontend.bundles import LISTS, is_bundle
from s2s.frontend.context import Lowerer
from s2s.frontend.templates import fitted, slots
from s2s.frontend.values import (
    Bundle,
    Lazy,
    Maybe,
    Refined,
    Slice,
    Tuple,
    Value,
    family,
    is_scalar,
    is_untyped,
    numba_type,
)
from s2s.ir import ops
from s2s.ir.builder import NOTHING, ZERO, constant, integer
from s2s.ir.nodes import Atom, If, Raise
from s2s.ir.types import INT, Type, converts, is_number
from s2s.rules.containers import heaps
from s2s.rules.containers import lists as rules

_FIRST_CAPACITY = integer(4)
_FUNCTIONS = rules.FUNCTIONS | heaps.FUNCTIONS

builtins.handles(runtime.fetch)(bundles.fetch)
builtins.handles(runtime.shelve)(bundles.shelve)


def _columns(cx: Lowerer, items: Bundle) -> tuple[Value, list[tuple[Any, bool]]]:
    """The template of an item, and for each of its leaves the shelf, and whether it is a number."""
    pattern = bundles.pattern_of(items.type.dtype, "item", cx.unit.closed)
    return pattern, [(shelf, is_number(v.type)) for shelf, v in zip(items.items[1:], slots(pattern), strict=True)]


def new_list(cx: Lowerer, kind: Type, name: str = "list") -> Bundle:
    pattern: Any = bundles.bundle_for(kind, name, cx.unit.closed)
    length = cx.allocate(ops.ZEROS, pattern.items[0].type, [integer(2)], pattern.items[0].name)
    made = Bundle(pattern.type, (length, *(bundles.new_shelf(cx, like) for like in pattern.items[1:])))
    for shelf, is_vector in _columns(cx, made)[1]:
        if is_vector:
            bundles.shelve(cx, shelf, ZERO, cx.allocate(ops.ZEROS, shelf.type.item, [_FIRST_CAPACITY]))
    return made


def length(cx: Lowerer, items: Bundle) -> Atom:
    return cx.load(items.items[0], [ZERO])


def _get(cx: Lowerer, items: Bundle, at: Atom) -> Value:
    pattern, columns = _columns(cx, items)
    leaves = [
        cx.load(bundles.fetch(cx, shelf, ZERO), [at]) if is_vector else bundles.fetch(cx, shelf, at)
        for shelf, is_vector in columns
    ]
    return bundles.filled(pattern, iter(leaves))


def _set(cx: Lowerer, items: Bundle, at: Atom, value: Value) -> Value:
    pattern, columns = _columns(cx, items)
    for (shelf, is_vector), leaf in zip(columns, stored_as(cx, pattern, value), strict=True):
        if is_vector:
            cx.store(bundles.fetch(cx, shelf, ZERO), [at], leaf)
        else:
            bundles.shelve(cx, shelf, at, leaf)
    return NOTHING


def stored_as(cx: Lowerer, pattern: Value, value: Value) -> list[Atom]:
    """The leaves of a value that goes into a container."""
    value = cx.stored(value if isinstance(pattern, Maybe) else opaque.present(cx, value))
    given, wanted = numba_type(value), numba_type(pattern)
    if is_untyped(value):
        raise Refined(value, wanted)
    if given is None or not (converts(given, wanted) or family(given) == family(wanted)):
        cx.refuse(f"a {given} cannot be kept where a {wanted} is expected", "Check that a plain call works.")
    return fitted(cx, pattern, value)


def _resize(cx: Lowerer, items: Bundle, count: Atom) -> Value:
    for shelf, is_vector in _columns(cx, items)[1]:
        if is_vector:
            linking.call_ours(cx, rules.reserve, [shelf, count], {})
    return _shrink(cx, items, count)


def _shrink(cx: Lowerer, items: Bundle, count: Atom) -> Value:
    cx.store(items.items[0], [ZERO], count)
    return NOTHING


_PRIMITIVES: dict[str, Any] = {
    "_get": _get,
    "_set": _set,
    "_resize": _resize,
    "_shrink": _shrink,
    "_is_like": lambda cx, items, other: constant(isinstance(other, Bundle) and other.type == items.type),
    "_emptied": lambda cx, items: new_list(cx, items.type),
}


@opaque.models_methods
def _method(cx: Lowerer, owner: Value, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if not is_bundle(owner, *LISTS):
        return NotImplemented
    if name in _PRIMITIVES:
        return _PRIMITIVES[name](cx, owner, *args)
    function = rules.METHODS.get(name)
    return NotImplemented if function is None else calls.inline_ours(cx, function, [owner, *args], kwargs)


@opaque.models_calls
def _function(cx: Lowerer, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if function is operator.mul and is_bundle(args[1], *LISTS):
        args = args[::-1]
    if function is operator.setitem and is_bundle(args[2], *LISTS) and not isinstance(args[0], Bundle):
        if indexing.is_view_index(cx, args[0], args[1]):
            indexing.put(cx, args[0], args[1], as_array(cx, args[2]))
            return NOTHING
    if len(args) == 2 and is_bundle(args[1], *LISTS) and function in heaps.RANKINGS:
        return calls.inline_ours(cx, heaps.RANKINGS[function], args, kwargs)
    if not (args and is_bundle(args[0], *LISTS)):
        return NotImplemented
    items = args[0]
    if function is len:
        return length(cx, items)
    if function is bool:
        return cx.scalar(ops.NE, length(cx, items), ZERO)
    if function in (np.array, np.asarray):
        dtype = [*args[1:], *kwargs.values(), NOTHING][0]
        return as_array(cx, items, as_dtype(dtype))
    if len(args) > 1 and isinstance(args[1], Slice):
        parts = [part or NOTHING for part in args[1].parts]
        chosen = rules.OF_A_SLICE.get(function)
        return NotImplemented if chosen is None else calls.inline_ours(cx, chosen, [items, *parts, *args[2:]], {})
    if function in _FUNCTIONS:
        return calls.inline_ours(cx, _FUNCTIONS[function], args, kwargs)
    return NotImplemented


@opaque.models_calls
def _numpy_function(cx: Lowerer, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """What NumPy does with a list of numbers, it does with an array of them."""

    def is_numbers(value: Value) -> bool:
        return is_bundle(value, *LISTS) and is_number(value.type.dtype)

    reads = str(getattr(function, "__module__", "")).startswith("numpy") and "random" not in function.__module__
    if not ((reads or as_dtype(constant(function))) and any(map(is_numbers, args))):
        return NotImplemented
    return calls.call(cx, constant(function), [as_array(cx, a) if is_numbers(a) else a for a in args], kwargs)


def as_array(cx: Lowerer, items: Value, dtype: Type | None = None) -> Value:
    """`np.array` of nested lists."""

    def size(value: Value) -> Atom:
        return calls.call(cx, constant(len), [value], {})

    def shape_of(value: Value, depth: int) -> Tuple:
        if not depth:
            return Tuple(())
        count = size(value)
        inner = choose(
            cx,
            cx.scalar(ops.NE, count, ZERO),
            lambda: shape_of(indexing.get(cx, value, ZERO) if depth > 1 else value, depth - 1),
            lambda: Tuple((ZERO,) * (depth - 1)),
        )
        return Tuple((count, *inner.items))

    def element(index: Sequence[Atom], _: Any) -> Atom:
        value = items
        for axis, at in enumerate(index):
            if axis:
                ragged = Raise(constant(ValueError), (constant("incompatible sequence shape"),), cx.at)
                cx.add(If(cx.scalar(ops.NE, size(value), shape[axis]), (ragged,), (), cx.at))
            value = _get(cx, value, at) if isinstance(value, Bundle) else indexing.get(cx, value, at)
        if not is_scalar(value):
            cx.refuse("only a list of numbers, or of lists or tuples of them, makes an array")
        return cx.cast(value, dtype or value.type)

    depth, kind = 0, items.type
    while isinstance(kind, (*LISTS, types.BaseTuple, types.Array)):
        depth, kind = depth + getattr(kind, "ndim", 1), kind[0] if isinstance(kind, types.BaseTuple) else kind.dtype
    shape = shape_of(items, depth).items
    with cx.nested():
        dtype = element([cx.apply(ops.UNDEFINED, (), INT)] * depth, shape).type
    return cx.stored(Lazy(shape, dtype, "C", (), element))


@iteration.models_loops
def _over(cx: Lowerer, value: Value) -> Value:
    if not is_bundle(value, *LISTS):
        return NotImplemented
    return iteration.growing(cx, lambda: length(cx, value), lambda at: _get(cx, value, at))
