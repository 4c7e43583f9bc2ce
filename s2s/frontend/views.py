"""NumPy's functions that give a view, or a view where they can and a copy where they cannot."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from numba import types
from numpy.lib import stride_tricks

from s2s import runtime
from s2s.frontend import attributes, elementwise, indexing, opaque
from s2s.frontend.allocation import extents
from s2s.frontend.branches import choose
from s2s.frontend.builtins import FUNCTIONS, handles
from s2s.frontend.calls import call
from s2s.frontend.context import Lowerer
from s2s.frontend.values import Iteration, Slice, Tuple, Value, is_array_like, is_scalar
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, constant
from s2s.ir.nodes import Const, Form, Op
from s2s.ir.types import BOOL, INT, array_type, is_float, real_type
from s2s.rules.arrays import statics


def _as_array(cx: Lowerer, a: Value) -> Value:
    return FUNCTIONS[np.asarray](cx, a) if is_scalar(a) or isinstance(a, Tuple) else a


@handles(np.reshape, "reshape")
def _reshape(cx: Lowerer, a: Value, *sizes: Value, shape: Value = None) -> Value:
    found = extents(cx, sizes or [shape])
    if not is_array_like(a) or not found or a.type.layout == "A":
        return NotImplemented
    a = cx.stored(a)
    return indexing.viewed(cx, ops.RESHAPE, a, found, a.type.copy(ndim=len(found)))


@handles("flatten")
def _flatten(cx: Lowerer, a: Value) -> Value:
    copy = elementwise.copied(cx, a, a.type.dtype, "C")
    return copy if a.type.ndim == 1 else _reshape(cx, copy, constant(-1))


@handles(np.ravel, "ravel")
def _ravel(cx: Lowerer, a: Value) -> Value:
    if not is_array_like(a):
        return NotImplemented
    if a.type.layout != "C":
        return _flatten(cx, a)
    return cx.stored(a) if a.type.ndim == 1 else _reshape(cx, a, constant(-1))


def view_function(function: Any, cx: Lowerer, a: Value = None, *args: Value, **kwargs: Value) -> Value:
    """A function of Numba's that gives a view of its first argument, which the same call gives of its shadow."""
    a = a or kwargs.pop("m", None) or kwargs.pop("x", None)
    if not is_array_like(a):
        return NotImplemented
    atoms = [opaque.packed(cx, arg) for arg in (a, *args, *kwargs.values())]
    found = opaque.resolve(constant(function).type, atoms, tuple(kwargs))
    if found is None:
        return NotImplemented
    op = Op(Form.CALL, function, tuple(kwargs), view=True, raises=True)
    return indexing.viewed(cx, op, atoms[0], atoms[1:], found.return_type)


def _repeating_view(function: Any, cx: Lowerer, a: Value = None, *args: Value, **kwargs: Value) -> Value:
    """A view in which two indices may name one element. It is read-only, which tells the analyses so."""
    view = view_function(function, cx, a, *args, **kwargs)
    if view is NotImplemented:
        return view
    readonly = cx.cast(view, view.type.copy(readonly=True))
    if view in cx.roots:
        cx.roots[readonly] = cx.roots[view]
    return readonly


def _at_least(function: Any, rank: int, cx: Lowerer, *arrays: Value) -> Value:
    if not arrays or not all(map(is_array_like, arrays)):
        return NotImplemented
    views = tuple(a if a.type.ndim >= rank else view_function(function, cx, a) for a in arrays)
    return views[0] if len(views) == 1 else Tuple(views)


_function: Any
for _function in (np.transpose, np.swapaxes, np.moveaxis, np.expand_dims, np.flip, np.fliplr, np.flipud, np.rot90):
    handles(_function)(functools.partial(view_function, _function))
for _rank, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    handles(_function)(functools.partial(_at_least, _function, _rank))
handles(stride_tricks.sliding_window_view)(functools.partial(_repeating_view, runtime.windows))


@handles(stride_tricks.as_strided)
def _as_strided(cx: Lowerer, x: Value, *args: Value, **kwargs: Value) -> Value:
    if not is_array_like(x) or x.type.layout == "A" or not is_float(x.type.dtype):  # a shadow may have other strides
        return NotImplemented
    return _repeating_view(stride_tricks.as_strided, cx, x, *args, **kwargs)


@handles(np.broadcast_to)
def _broadcast_to(cx: Lowerer, array: Value, shape: Value) -> Value:
    sizes = extents(cx, [shape])
    return (
        _repeating_view(runtime.stretched, cx, _as_array(cx, array), Tuple(tuple(sizes))) if sizes else NotImplemented
    )


@handles(np.broadcast_arrays)
def _broadcast_arrays(cx: Lowerer, *args: Value) -> Value:
    arrays = [_as_array(cx, arg) for arg in args]
    if not all(is_array_like(a) and is_float(a.type.dtype) for a in arrays):
        return NotImplemented
    shape = elementwise.common_shape(cx, [cx.shape(a) for a in arrays]) or (ONE,)
    return Tuple(tuple(_broadcast_to(cx, a, Tuple(shape)) for a in arrays))


@handles("transpose")
def _transpose(cx: Lowerer, a: Value, *axes: Value) -> Value:
    if not axes:
        return attributes.get(cx, a, "T")
    return view_function(np.transpose, cx, a, axes[0] if isinstance(axes[0], Tuple) else Tuple(axes))


@handles("view")
def _reinterpreted(cx: Lowerer, a: Value, dtype: Value) -> Value:
    """A complex number is its two parts, and so is its adjoint. Any other change of type exposes bits."""
    kind = attributes.as_dtype(dtype)
    if not is_array_like(a) or not is_float(kind) or real_type(kind) is not real_type(a.type.dtype):
        return NotImplemented
    op = Op(Form.METHOD, "view", view=True, raises=True)
    return indexing.viewed(cx, op, cx.stored(a), [attributes.dtype_constant(kind)], a.type.copy(dtype=kind))


@handles(np.nditer)
def _cells(cx: Lowerer, op: Value) -> Value:
    """Views of each element of the operands, broadcast together, in the order that most of them have in memory."""
    arrays = [_as_array(cx, item) for item in (op.items if isinstance(op, Tuple) else (op,))]
    if not all(map(is_array_like, arrays)):
        return NotImplemented
    layouts = [a.type.layout for a in arrays if a.type.ndim > 1]
    step = -1 if layouts.count("F") > layouts.count("C") else 1
    shape = elementwise.common_shape(cx, [cx.shape(a) for a in arrays])

    def cell(a: Value, index: Any) -> Value:
        starts = elementwise.within(cx, cx.shape(a), index, shape)
        rest = indexing.view(cx, a, [Slice((start, None, None)) for start in starts])
        kind = a.type.copy(ndim=0, layout="C")
        return indexing.viewed(cx, Op(Form.CALL, runtime.first_cell, view=True), rest, (), kind)

    def item(index: Any) -> Value:
        found = tuple(cell(a, index[::step]) for a in arrays)
        return found[0] if len(found) == 1 else Tuple(found)

    return Iteration(tuple((ZERO, n, ONE) for n in shape[::step]), item)


def _in_layout(layout: str, cx: Lowerer, a: Value) -> Value:
    a = _as_array(cx, a)
    if not is_array_like(a) or not is_float(a.type.dtype):
        return NotImplemented
    a = cx.stored(a) if a.type.ndim else _ravel(cx, a)
    if a.type.ndim == 1 and layout == "F" or not a.type.mutable and a.type.layout != "A":
        return elementwise.copied(cx, a, a.type.dtype, layout) if not a.type.mutable else _in_layout("C", cx, a)
    if a.type.layout == layout:
        return a

    def copy() -> Value:
        return elementwise.copied(cx, a, a.type.dtype, layout)

    def view() -> Value:
        op = Op(Form.CALL, runtime.contiguous, view=True, raises=True)
        return indexing.viewed(cx, op, a, [constant(layout == "F")], array_type(a.type.dtype, a.type.ndim, layout))

    if a.type.layout != "A" or not a.type.mutable:
        return copy()
    flags = cx.apply(Op(Form.ATTRIBUTE, "flags"), (a,), types.ArrayFlags(a.type))
    return choose(cx, cx.apply(Op(Form.ATTRIBUTE, f"{layout.lower()}_contiguous"), (flags,), BOOL), view, copy)


handles(np.ascontiguousarray)(functools.partial(_in_layout, "C"))
handles(np.asfortranarray)(functools.partial(_in_layout, "F"))


@handles(statics.sequence)
def _sequence(cx: Lowerer, count: Value, item: Value) -> Value:
    if isinstance(count, Const):
        return Tuple(tuple(call(cx, item, [constant(k)], {}) for k in range(count.value)))
    known = replace(item.frame, names=dict(item.frame.names))

    def at(index: Any) -> Value:
        frames, cx.frames = cx.frames, [*cx.frames, known]
        value = call(cx, replace(item, frame=known), [cx.scalar(ops.MOD, index[0], count)], {})
        cx.frames, cx.frame = frames, frames[-1]
        return value

    return Iteration(((ZERO, cx.cast(count, INT), ONE),), at)
