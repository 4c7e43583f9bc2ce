"""Subscripts, read and written: elements, views, index arrays and masks, and the items of tuples."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from s2s.frontend import elementwise, opaque
from s2s.frontend.context import Lowerer
from s2s.frontend.templates import fitted, merged, slots
from s2s.frontend.values import Iteration, Lazy, Slice, Tuple, Value, is_array_like, is_none, is_scalar, numba_type
from s2s.ir import ops
from s2s.ir.builder import constant, scalar_result
from s2s.ir.nodes import Atom, Const, Form, Op, Var
from s2s.ir.types import BOOL, INT, array_type, converts, is_array, is_float, is_integer, is_number

WHOLE = Slice((None, None, None))
_MASK_POSITIONS = Op(Form.CALL, np.nonzero, reads=True)


@dataclass(frozen=True)
class _Selection:
    """The elements that index arrays pick: `locate` gives the index into `array` of each position in `shape`."""

    array: Atom
    shape: tuple[Atom, ...]
    locate: Callable[[Sequence[Atom]], list[Atom]]


def get(cx: Lowerer, owner: Value, index: Value) -> Value:
    owner = opaque.present(cx, owner)
    if isinstance(owner, Tuple):
        return _item(cx, owner, index)
    if isinstance(owner, Iteration) and not owner.is_range and is_scalar(index):
        return owner.item(_unravelled(cx, owner, index))
    entries = _entries(cx, owner, index)
    if entries is None:
        return opaque.call(cx, constant(operator.getitem), [owner, index], {})
    owner = cx.stored(owner)
    if _is_element(owner, entries):
        return cx.load(owner, entries)
    if not any(map(is_array_like, entries)):
        return view(cx, owner, entries, keep_type=True)
    picked = _select(cx, owner, entries)
    return cx.stored(
        Lazy(picked.shape, owner.type.dtype, "C", (), lambda at, _: cx.load(picked.array, picked.locate(at)))
    )


def put(cx: Lowerer, owner: Value, index: Value, value: Value) -> None:
    owner, value = opaque.present(cx, owner), opaque.present(cx, value)
    if isinstance(owner, Iteration) and owner.array is not None and is_scalar(index):
        owner, index = owner.array, Tuple(tuple(_unravelled(cx, owner, index)))
    entries = _entries(cx, owner, index)
    if entries is not None and isinstance(value, Tuple) and not _is_element(owner, entries):
        value = array_of(cx, value, owner.type.dtype)
    if entries is None or not (is_scalar(value) or is_array_like(value)):
        opaque.call(cx, constant(operator.setitem), [owner, index, value], {})
    elif _is_element(owner, entries):
        if is_array_like(value) and value.type.ndim == 0:
            value = cx.load(cx.stored(value), ())
        store(cx, owner, entries, value)
    elif not any(map(is_array_like, entries)):
        elementwise.update(cx, view(cx, owner, entries), value)
    else:
        picked = _select(cx, owner, entries)
        if is_array_like(value) and not (isinstance(value, Var) and cx.apart(value, owner)):
            value = cx.stored(elementwise.as_lazy(cx, value))
        source = elementwise.fitting(cx, value, picked.shape, owner.type.dtype)
        with cx.elements(picked.shape) as at:
            store(cx, picked.array, picked.locate(at), source.element(at, picked.shape))


def store(cx: Lowerer, array: Atom, index: Sequence[Atom], value: Value, add: bool = False) -> None:
    if not array.type.mutable:
        cx.refuse("this array is read-only", "Copy it first.")
    if not is_scalar(value) or not converts(value.type, array.type.dtype):
        cx.refuse(f"a {numba_type(value)} cannot be stored in one element of a {array.type.dtype} array", "Convert it.")
    cx.store(array, index, value, add)


def element_index(cx: Lowerer, owner: Value, index: Value) -> list[Atom] | None:
    """The index, if it is that of one element of an array."""
    entries = _entries(cx, owner, index)
    return entries if entries is not None and _is_element(owner, entries) else None


def is_view_index(cx: Lowerer, owner: Value, index: Value) -> bool:
    entries = _entries(cx, owner, index)
    return entries is not None and not _is_element(owner, entries) and not any(map(is_array_like, entries))


def view(cx: Lowerer, array: Atom, entries: Sequence[Value], keep_type: bool = False) -> Atom:
    def code(entry: Value) -> str:
        if isinstance(entry, Slice):
            return ":".join(letter if part else "" for letter, part in zip("abc", entry.parts, strict=True))
        return "n" if is_none(entry) else "i"

    kinds = [numba_type(entry) for entry in entries]
    kind = scalar_result(operator.getitem, array.type, kinds[0] if len(kinds) == 1 else types.Tuple(kinds))
    if all(entry == WHOLE for entry in entries) and (kind is array.type or not keep_type):
        return array
    if not is_array(kind):
        cx.refuse(f"Numba cannot index a {array.type} with ({', '.join(map(str, kinds))})")
    parts = [
        part for e in entries for part in (e.parts if isinstance(e, Slice) else (e,)) if part and not is_none(part)
    ]
    return viewed(cx, ops.view(tuple(map(code, entries))), array, parts, kind)


def viewed(cx: Lowerer, op: Op, array: Atom, operands: Sequence[Atom], kind: Any) -> Var:
    result = cx.apply(op, (array, *operands), kind, getattr(array, "name", ""))
    if array in cx.roots:
        cx.roots[result] = cx.roots[array]
    return result


def array_of(cx: Lowerer, nested: Tuple, dtype: Any = None) -> Atom:
    """A new array from nested tuples of scalars."""

    def leaves(value: Value, index: tuple[int, ...]) -> list[tuple[tuple[int, ...], Value]]:
        if not isinstance(value, Tuple):
            return [(index, opaque.present(cx, value))]
        return [leaf for k, item in enumerate(value.items) for leaf in leaves(item, (*index, k))]

    found = leaves(nested, ())
    shape = [k + 1 for k in found[-1][0]] if found else [0]
    if not all(is_scalar(leaf) and len(index) == len(shape) for index, leaf in found) or len(found) != np.prod(shape):
        cx.refuse("the rows of this array are not numbers in rows of equal length")
    if dtype is None:
        dtype = _common(cx, [leaf for _, leaf in found]).type if found else types.float64
    array = cx.new_array(ops.EMPTY, array_type(dtype, len(shape)), list(map(constant, shape)))
    for index, leaf in found:
        store(cx, array, list(map(constant, index)), leaf)
    return array


def _entries(cx: Lowerer, owner: Value, index: Value) -> list[Value] | None:
    """The parts of an index into a numeric array, with any ellipsis spelt out. None for any other subscript."""
    if not is_array_like(owner):
        return None
    entries = [opaque.present(cx, entry) for entry in (index.items if isinstance(index, Tuple) else (index,))]
    entries = [
        cx.cast(e, INT) if isinstance(e, (Var, Const)) and isinstance(e.type, types.IntEnumMember) else e
        for e in entries
    ]
    dots = [k for k, entry in enumerate(entries) if isinstance(entry, Const) and entry.value is Ellipsis]
    given = [entry for k, entry in enumerate(entries) if k not in dots]

    def axes(entry: Value) -> int | None:
        if is_array_like(entry):
            return entry.type.ndim if entry.type.dtype is BOOL else 1 if is_integer(entry.type.dtype) else None
        return (
            0
            if is_none(entry)
            else 1
            if isinstance(entry, Slice) or is_scalar(entry) and is_integer(entry.type)
            else None
        )

    counts = [axes(entry) for entry in given]
    if None in counts or sum(filter(None, counts)) > owner.type.ndim or len(dots) > 1:
        return None
    if dots:
        entries[dots[0] : dots[0] + 1] = [WHOLE] * (owner.type.ndim - sum(filter(None, counts)))
    return entries


def _unravelled(cx: Lowerer, items: Iteration, position: Atom) -> list[Atom]:
    """The index of the item at a position in C order, where each range counts from zero."""
    sizes = [stop for _, stop, _ in items.ranges]
    rest, index = cx.cast(position, INT), list[Atom]()
    for size in sizes[:0:-1]:
        index.insert(0, cx.scalar(ops.MOD, rest, size))
        rest = cx.scalar(ops.FLOORDIV, rest, size)
    return [rest, *index][: len(sizes)]


def _is_element(array: Value, entries: Sequence[Value]) -> bool:
    return len(entries) == array.type.ndim and all(map(is_scalar, entries))


def _select(cx: Lowerer, array: Atom, given: Sequence[Value]) -> _Selection:
    entries: list[Value] = []
    for entry in given:
        if is_array_like(entry) and entry.type.dtype is BOOL:
            kind = types.UniTuple(array_type(INT, 1), entry.type.ndim)
            entries += opaque.unpacked(cx, cx.apply(_MASK_POSITIONS, (cx.stored(entry),), kind)).items
        else:
            entries.append(cx.stored(entry))
    chosen = {k: elementwise.as_lazy(cx, e) for k, e in enumerate(entries) if is_array_like(e) or is_scalar(e)}
    base = view(cx, array, [WHOLE if k in chosen else entry for k, entry in enumerate(entries)])
    block = elementwise.common_shape(cx, [indices.shape for indices in chosen.values()])
    others = [axis for axis in range(base.type.ndim) if axis not in chosen]
    first = min(chosen) if max(chosen) - min(chosen) + 1 == len(chosen) else 0  # NumPy's rule for where the block goes
    extents = [cx.extent(base, axis) for axis in others]

    def locate(at: Sequence[Atom]) -> list[Atom]:
        inside, outside = at[first : first + len(block)], [*at[:first], *at[first + len(block) :]]
        found = dict(zip(others, outside, strict=True)) | {k: a.element(inside, block) for k, a in chosen.items()}
        return [found[axis] for axis in range(base.type.ndim)]

    return _Selection(base, (*extents[:first], *block, *extents[first:]), locate)


def _item(cx: Lowerer, owner: Tuple, index: Value) -> Value:
    if isinstance(index, Slice) and all(part is None or isinstance(part, Const) for part in index.parts):
        return Tuple(owner.items[slice(*(getattr(part, "value", None) for part in index.parts))])
    if not (is_scalar(index) and not is_float(index.type)):
        cx.refuse("a tuple needs an integer index, or a slice whose bounds are constants")
    if isinstance(index, Const):
        if not -len(owner.items) <= index.value < len(owner.items):
            cx.refuse(f"index {index.value} is out of range for a tuple of {len(owner.items)}", "Correct the index.")
        return owner.items[index.value]
    pattern = _common(cx, owner.items)
    columns = zip(*(fitted(cx, pattern, item) for item in owner.items), strict=True)
    for slot, column in zip(slots(pattern), columns, strict=True):
        op = ops.PICK if is_number(slot.type) else ops.PICK_VIEW
        cx.assign(slot, cx.apply(op, (index, *column), slot.type))
    return pattern


def homogeneous(items: Sequence[Value]) -> bool:
    kinds = {numba_type(item) for item in items}
    return (
        len(kinds) == 1 and merged(items[0], items[-1], "") is not None and any(slots(merged(items[0], items[0], "")))
    )


def _common(cx: Lowerer, items: Sequence[Value]) -> Value:
    pattern = items[0] if items else None
    for item in items:
        pattern = pattern and merged(pattern, item, "item")
    if pattern is None:
        cx.refuse("the items of this tuple have no common type, so its index must be a constant")
    return pattern
