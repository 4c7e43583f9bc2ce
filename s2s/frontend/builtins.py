"""The functions that the front end gives a meaning to itself: iteration, casts and questions about types.

A handler takes the lowerer and the call's arguments. It gives `NotImplemented` to leave the call to others.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types

from s2s.frontend import attributes, elementwise, indexing, iteration, opaque, scalars
from s2s.frontend.attributes import as_dtype, dtype_constant, shape_of
from s2s.frontend.context import Lowerer
from s2s.frontend.values import Iteration, Slice, Tuple, Value, is_array_like, is_none, is_scalar, numba_type
from s2s.ir import ops
from s2s.ir.builder import NOTHING, constant
from s2s.ir.nodes import Const
from s2s.ir.types import BOOL, FLOAT, INT, Type, is_complex, is_float, is_integer, numpy_class, unify

Handler = Callable[..., Value]
FUNCTIONS: dict[Any, Handler] = {}
METHODS: dict[str, Handler] = {}
TAKES_LAZY: set[Any] = {len, isinstance, np.shape, np.size, np.ndim, np.real, np.imag, np.isscalar, np.iscomplexobj}
"""The functions that are given an elementwise expression unstored."""


def handles(*keys: Any) -> Callable[[Handler], Handler]:
    """Register a handler for functions, and for the array methods that strings name."""

    def register(handler: Handler) -> Handler:
        for key in keys:
            (METHODS if isinstance(key, str) else FUNCTIONS)[key] = handler
        return handler

    return register


handles(range)(lambda cx, *args: iteration.counted(cx, args))
handles(numba.prange)(lambda cx, *args: iteration.counted(cx, args, parallel=True))
handles(enumerate)(iteration.enumerated)
handles(zip)(iteration.zipped)
handles(np.ndindex)(iteration.indices)
handles(np.ndenumerate)(iteration.indexed)
handles(numba.literal_unroll, numba.literally)(lambda cx, value: value)
handles(numba.get_thread_id)(lambda cx: cx.apply(ops.THREAD_ID, (), INT, "thread"))
handles(numba.get_num_threads)(lambda cx: cx.apply(ops.THREAD_COUNT, (), INT, "threads"))
handles(bool)(scalars.truth)
handles(tuple)(lambda cx, items: Tuple(items.items) if isinstance(items, Tuple) else NotImplemented)
handles(np.iscomplexobj)(lambda cx, x: constant(is_complex(getattr(x.type, "dtype", x.type))))
handles(np.isscalar)(lambda cx, x: constant(is_scalar(x)))

for _name in ("shape", "size", "ndim", "real", "imag"):
    handles(getattr(np, _name))(
        lambda cx, a, name=_name: (
            attributes.get(cx, a, name)
            if is_array_like(a) or (is_scalar(a) and name in ("real", "imag"))
            else NotImplemented
        )
    )


@handles(len)
def _len(cx: Lowerer, value: Value) -> Value:
    value = opaque.present(cx, value)
    if isinstance(value, Tuple):
        return constant(len(value.items))
    if isinstance(value, Iteration):
        return cx.product([iteration.length(cx, bounds) for bounds in value.ranges])
    return shape_of(cx, value)[0] if is_array_like(value) and value.type.ndim else NotImplemented


@handles(slice)
def _slice(cx: Lowerer, *args: Value) -> Value:
    parts = (NOTHING, args[0], NOTHING) if len(args) == 1 else (*args, NOTHING)[:3]
    return Slice(tuple(None if is_none(part) else part for part in parts))  # type: ignore[arg-type]


@handles(isinstance)
def _isinstance(cx: Lowerer, value: Value, classes: Value) -> Value:
    kind = numba_type(value)
    if isinstance(value, Tuple) or is_array_like(value):
        cls = value.cls if isinstance(value, Tuple) else np.ndarray
    elif is_scalar(value):
        cls = numpy_class(kind)
    elif is_none(value) or isinstance(value, Slice):
        cls = slice if isinstance(value, Slice) else type(None)
    else:
        return NotImplemented
    python = {INT: int, BOOL: bool, FLOAT: float, types.complex128: complex}.get(kind, cls)

    def matches(wanted: Any) -> bool:
        if isinstance(wanted, types.Type):
            return wanted is kind
        return isinstance(kind, wanted) or issubclass(cls, wanted) or python is wanted

    return constant(any(matches(c.value) for c in (classes.items if isinstance(classes, Tuple) else (classes,))))


@handles(np.finfo)
def _finfo(cx: Lowerer, dtype: Value) -> Value:
    kind = as_dtype(dtype)
    return Const(np.finfo(numpy_class(kind)), None) if is_float(kind) else NotImplemented


@handles(np.iinfo)
def _iinfo(cx: Lowerer, dtype: Value) -> Value:
    kind = as_dtype(dtype)
    return Const(np.iinfo(numpy_class(kind)), None) if is_integer(kind) else NotImplemented


TAKES_LAZY.add(np.result_type)


@handles(np.result_type)
def _result_type(cx: Lowerer, *args: Value) -> Value:
    def dtype(value: Value) -> Type:
        if isinstance(value, Tuple):
            return functools.reduce(unify, map(dtype, value.items))
        return as_dtype(value) or getattr(value.type, "dtype", value.type)

    return dtype_constant(dtype(Tuple(tuple(arg for arg in args if not is_none(arg)))))


def converted(cx: Lowerer, kind: Type, value: Value) -> Value:
    """A call of a number class."""
    value = opaque.present(cx, value)
    if isinstance(value, Tuple):
        return indexing.array_of(cx, value, kind)
    if is_array_like(value):
        return elementwise.copied(cx, value, kind)
    return (
        cx.cast(value, kind)
        if is_scalar(value) and (is_complex(kind) or not is_complex(value.type))
        else NotImplemented
    )


@handles(float)
def _float(cx: Lowerer, value: Value) -> Value:
    value = opaque.present(cx, value)
    return converted(cx, value.type if is_float(value.type) else FLOAT, value) if is_scalar(value) else NotImplemented


@handles(int)
def _int(cx: Lowerer, value: Value) -> Value:
    value = opaque.present(cx, value)
    return converted(cx, value.type if is_integer(value.type) else INT, value) if is_scalar(value) else NotImplemented


def _extreme(function: Any, cx: Lowerer, *args: Value) -> Value:
    items = args[0].items if len(args) == 1 and isinstance(args[0], Tuple) else args
    if len(items) == 1:
        return items[0] if is_scalar(items[0]) else NotImplemented
    return elementwise.apply(cx, function, items)


FUNCTIONS.update({function: functools.partial(_extreme, function) for function in (min, max)})
