"""Structured arrays and their records, as bundles with an array for each field.

p = particles[i]       =>    mass[i] *= position[i, 0]
p.mass *= p.position[0]
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numba import types

from s2s.frontend import allocation, attributes, bundles, calls, elementwise, indexing, iteration, opaque
from s2s.frontend.bundles import fields_of, is_bundle, is_records
from s2s.frontend.context import Lowerer
from s2s.frontend.indexing import WHOLE
from s2s.frontend.templates import fitted
from s2s.frontend.values import Bundle, Iteration, Slice, Tuple, Value, is_array_like, is_scalar
from s2s.ir import ops
from s2s.ir.builder import NOTHING, ONE, ZERO, constant, integer
from s2s.ir.nodes import Atom, Const
from s2s.ir.types import INT, Type, array_type, is_number

_ALLOCATORS = (np.zeros, np.empty, np.zeros_like, np.empty_like)


def _is_array(value: Value) -> bool:
    return is_bundle(value, types.Array)


def _is_record(value: Value) -> bool:
    return is_bundle(value, types.Record)


def _record_type(owner: Bundle) -> Type:
    return owner.type.dtype if _is_array(owner) else owner.type


def _bundled(cx: Lowerer, kind: Type, leaves: Sequence[Atom]) -> Bundle:
    pattern = bundles.bundle_for(kind, "", cx.unit.closed)
    if pattern is None:
        cx.refuse("these records cannot be taken apart", "Keep their floats in plain arrays.")
    return Bundle(pattern.type, tuple(fitted(cx, pattern, Bundle(kind, tuple(leaves)))))


def _shape(cx: Lowerer, array: Bundle) -> tuple[Atom, ...]:
    return cx.shape(array.items[0])[: array.type.ndim]


def _field(cx: Lowerer, owner: Bundle, name: str) -> Value:
    record, index = _record_type(owner), owner.items[: _is_record(owner)]
    pairs = zip(fields_of(record), owner.items[len(index) :], strict=True)
    leaves, member = [leaf for (path, _, _), leaf in pairs if path[0] == name], record.typeof(name)
    if isinstance(member, types.Record):
        return _bundled(cx, member if index else owner.type.copy(dtype=member), [*index, *leaves])
    return indexing.get(cx, leaves[0], index[0]) if index else leaves[0]


def _set_field(cx: Lowerer, owner: Bundle, name: str, value: Value) -> Value:
    record = _record_type(owner)
    if isinstance(record.typeof(name), types.Record):
        return _copy_into(cx, _field(cx, owner, name), value)
    leaf = owner.items[_is_record(owner) + [path for path, _, _ in fields_of(record)].index((name,))]
    indexing.put(cx, leaf, owner.items[0] if _is_record(owner) else WHOLE, value)
    return NOTHING


def _copy_into(cx: Lowerer, target: Bundle, source: Value) -> Value:
    if not (_is_record(source) or _is_array(source)) or _record_type(source) != _record_type(target):
        return NotImplemented
    for name in _record_type(target).fields:
        _set_field(cx, target, name, _field(cx, source, name))
    return NOTHING


def _name_in(owner: Bundle, key: Value) -> str | None:
    names = [name for name, _ in _record_type(owner).members]
    if isinstance(key, Const) and _is_record(owner) and type(key.value) is int:
        return names[key.value]
    return key.value if isinstance(key, Const) and isinstance(key.value, str) and key.value in names else None


def _indexed(cx: Lowerer, array: Bundle, index: Value) -> Value:
    entries = index.items if isinstance(index, Tuple) else (index,)
    picks = len(entries) == 1 and is_array_like(entries[0])
    if len(entries) > array.type.ndim or not (picks or all(is_scalar(e) or isinstance(e, Slice) for e in entries)):
        return NotImplemented
    if len(entries) == array.type.ndim and all(map(is_scalar, entries)):
        rows = [indexing.view(cx, leaf, entries[:-1]) if entries[:-1] else leaf for leaf in array.items]
        return _bundled(cx, array.type.dtype, [cx.cast(entries[-1], INT), *rows])
    leaves = [indexing.get(cx, leaf, index) for leaf in array.items]
    rank = array.type.ndim + leaves[0].type.ndim - array.items[0].type.ndim
    return _bundled(cx, array.type.copy(ndim=rank), leaves)


def _allocate(cx: Lowerer, record: Type, shape: Sequence[Atom] | None) -> Value:
    kind, fields = types.Array(record, len(shape or ()), "A"), fields_of(record)
    if not shape or bundles.bundle_for(kind, "", cx.unit.closed) is None:
        return NotImplemented
    leaves = []
    for path, dtype, own in fields:
        if not is_number(dtype):
            return NotImplemented
        extents = [*shape, *map(integer, own)]
        leaves.append(cx.allocate(ops.ZEROS, array_type(dtype, len(extents)), extents, path[-1]))
    return _bundled(cx, kind, leaves)


@attributes.models_attributes
def _attribute(cx: Lowerer, owner: Value, name: str) -> Value:
    if _is_array(owner) and name in ("shape", "size", "ndim", "dtype"):
        shape, record = _shape(cx, owner), owner.type.dtype
        known = {"shape": Tuple(shape), "ndim": constant(len(shape)), "dtype": constant(record.dtype)}
        return cx.product(shape) if name == "size" else known[name]
    if (_is_array(owner) or _is_record(owner)) and name in _record_type(owner).fields:
        return _field(cx, owner, name)
    return NotImplemented


@opaque.models_methods
def _method(cx: Lowerer, owner: Value, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if not (_is_array(owner) and name == "copy"):
        return NotImplemented
    return _bundled(cx, owner.type, [cx.stored(elementwise.as_lazy(cx, leaf)) for leaf in owner.items])


@opaque.models_calls
def _function(cx: Lowerer, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if function in _ALLOCATORS[:2] and len(args) + len(kwargs) == 2:
        given = dict(zip(("shape", "dtype"), args, strict=False)) | dict(kwargs)
        record = getattr(given["dtype"].type, "dtype", None) or getattr(given["dtype"].type, "instance_type", None)
        if isinstance(record, types.Record):
            return _allocate(cx, record, allocation.extents(cx, [given["shape"]]))
    if not (args and (_is_array(args[0]) or _is_record(args[0]))):
        return NotImplemented
    owner, name = args[0], _name_in(args[0], args[1]) if len(args) > 1 else None
    if name is not None and function in (operator.getitem, operator.setitem, setattr):
        return _field(cx, owner, name) if function is operator.getitem else _set_field(cx, owner, name, args[2])
    if not is_records(owner.type) or kwargs:
        return NotImplemented
    if function is operator.getitem:
        return _indexed(cx, owner, args[1])
    if function is operator.setitem and not is_array_like(args[1]):
        target = _indexed(cx, owner, args[1])
        return target if target is NotImplemented else _copy_into(cx, target, args[2])
    if function in _ALLOCATORS[2:] and len(args) == 1:
        return _allocate(cx, owner.type.dtype, _shape(cx, owner))
    if function is np.copy:
        return _method(cx, owner, "copy", (), {})
    return _shape(cx, owner)[0] if function is len else NotImplemented


@iteration.models_loops
def _over(cx: Lowerer, value: Value) -> Value:
    if not _is_array(value):
        return NotImplemented
    count = calls.call(cx, constant(len), [value], {})
    return Iteration(((ZERO, count, ONE),), lambda at: _indexed(cx, value, at[0]))
