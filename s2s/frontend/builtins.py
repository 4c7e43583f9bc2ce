"""The functions that the front end gives a meaning to itself: iteration, casts, allocation and views.

A handler takes the lowerer and the call's arguments. It gives `NotImplemented` to leave the call to others.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba import types

from s2s.frontend import attributes, elementwise, indexing, iteration, opaque, scalars
from s2s.frontend.attributes import as_dtype, dtype_constant, shape_of
from s2s.frontend.context import Lowerer
from s2s.frontend.values import Iteration, Lazy, Slice, Tuple, Value, is_array_like, is_none, is_scalar, numba_type
from s2s.ir import ops
from s2s.ir.builder import NOTHING, constant, number
from s2s.ir.nodes import Atom, Const, Form, Op
from s2s.ir.types import BOOL, FLOAT, INT, Type, array_type, is_complex, is_float, is_integer, numpy_class, unify

Handler = Callable[..., Value]
FUNCTIONS: dict[Any, Handler] = {}
METHODS: dict[str, Handler] = {}
TAKES_LAZY: set[Any] = {len, np.where, np.shape, np.size, np.ndim, np.real, np.imag}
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


@handles(np.result_type)
def _result_type(cx: Lowerer, *args: Value) -> Value:
    kinds = [as_dtype(arg) or getattr(arg.type, "dtype", arg.type) for arg in args]
    return dtype_constant(functools.reduce(unify, kinds))


def converted(cx: Lowerer, kind: Type, value: Value) -> Value:
    """A call of a number class."""
    value = opaque.present(cx, value)
    if isinstance(value, Tuple):
        return indexing.array_of(cx, value, kind)
    if is_array_like(value):
        return _astype(cx, value, dtype_constant(kind))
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


def extents(cx: Lowerer, shape: Sequence[Value]) -> list[Atom] | None:
    """A shape that is given as one tuple or as several integers."""
    items = shape[0].items if len(shape) == 1 and isinstance(shape[0], Tuple) else shape
    if not all(is_scalar(item) and is_integer(item.type) for item in items):
        return None
    return [cx.cast(item, INT) for item in items]


def _allocate(cx: Lowerer, shape: Value, dtype: Value, default: Type, fill: Value | None, layout: str = "C") -> Value:
    sizes, kind = extents(cx, [shape]), default if is_none(dtype) else as_dtype(dtype)
    if sizes is None or kind is None or not (fill is None or is_scalar(fill)):
        return NotImplemented
    zeros = fill is not None and ops.is_literal(fill, 0)
    array = cx.new_array(ops.ZEROS if zeros else ops.EMPTY, array_type(kind, len(sizes), layout), sizes)
    return array if fill is None or zeros else elementwise.update(cx, array, cx.cast(fill, kind))


def _like(cx: Lowerer, a: Value, dtype: Value, fill: Value | None) -> Value:
    if not is_array_like(a):
        return NotImplemented
    return _allocate(cx, Tuple(shape_of(cx, a)), dtype, a.type.dtype, fill, "F" if a.type.layout == "F" else "C")


for _name, _fill in (("empty", None), ("zeros", number(0, INT)), ("ones", number(1, INT))):
    handles(getattr(np, _name))(lambda cx, shape, dtype=NOTHING, *, f=_fill: _allocate(cx, shape, dtype, FLOAT, f))
    handles(getattr(np, f"{_name}_like"))(lambda cx, a, dtype=NOTHING, *, f=_fill: _like(cx, a, dtype, f))
handles(np.full)(
    lambda cx, shape, fill_value, dtype=NOTHING: _allocate(cx, shape, dtype, numba_type(fill_value), fill_value)
)
handles(np.full_like)(lambda cx, a, fill_value, dtype=NOTHING: _like(cx, a, dtype, fill_value))


@handles(np.array)
def _array(cx: Lowerer, object: Value, dtype: Value = NOTHING) -> Value:
    kind = as_dtype(dtype)
    if kind is None and not is_none(dtype):
        return NotImplemented
    if is_scalar(object):
        return _allocate(cx, Tuple(()), dtype, object.type, object)
    if is_array_like(object):
        return _copy(cx, object, kind or object.type.dtype, "C")
    return indexing.array_of(cx, object, kind) if isinstance(object, Tuple) else NotImplemented


@handles(np.asarray)
def _asarray(cx: Lowerer, a: Value, dtype: Value = NOTHING) -> Value:
    if is_array_like(a):
        return a if is_none(dtype) or as_dtype(dtype) is a.type.dtype else _astype(cx, a, dtype)
    return _array(cx, a, dtype)


def _copy(cx: Lowerer, a: Value, dtype: Type, layout: str) -> Value:
    source = elementwise.as_lazy(cx, a)
    if is_complex(source.dtype) and not is_complex(dtype):
        return NotImplemented
    return cx.stored(Lazy(source.shape, dtype, layout, (), lambda at, shape: cx.cast(source.element(at, shape), dtype)))


@handles("astype")
def _astype(cx: Lowerer, a: Value, dtype: Value) -> Value:
    kind = as_dtype(dtype)
    return NotImplemented if kind is None else _copy(cx, a, kind, "F" if a.type.layout == "F" else "C")


@handles("copy")
def _copy_method(cx: Lowerer, a: Value) -> Value:
    return _copy(cx, a, a.type.dtype, "C")


@handles(np.copy)
def _copy_function(cx: Lowerer, a: Value) -> Value:
    return _astype(cx, a, dtype_constant(a.type.dtype)) if is_array_like(a) else NotImplemented


@handles("fill")
def _fill_method(cx: Lowerer, a: Value, value: Value) -> Value:
    elementwise.update(cx, cx.stored(a), value)
    return NOTHING


@handles(np.reshape, "reshape")
def _reshape(cx: Lowerer, a: Value, *shape: Value) -> Value:
    sizes = extents(cx, shape)
    if not is_array_like(a) or not sizes or a.type.layout == "A":
        return NotImplemented
    a = cx.stored(a)
    return indexing.viewed(cx, ops.RESHAPE, a, sizes, a.type.copy(ndim=len(sizes)))


@handles("flatten")
def _flatten(cx: Lowerer, a: Value) -> Value:
    return _reshape(cx, _copy_method(cx, a), constant(-1))


@handles(np.ravel, "ravel")
def _ravel(cx: Lowerer, a: Value) -> Value:
    if not is_array_like(a):
        return NotImplemented
    return _reshape(cx, a, constant(-1)) if a.type.layout == "C" else _flatten(cx, a)


def view_function(function: Any, cx: Lowerer, a: Value, *args: Value, **kwargs: Value) -> Value:
    """A function of Numba's that gives a view of its first argument, which the same call gives of its shadow."""
    if not is_array_like(a):
        return NotImplemented
    atoms = [opaque.packed(cx, arg) for arg in (a, *args, *kwargs.values())]
    found = opaque.resolve(constant(function).type, atoms, tuple(kwargs))
    if found is None:
        return NotImplemented
    op = Op(Form.CALL, function, tuple(kwargs), view=True, raises=True)
    return indexing.viewed(cx, op, atoms[0], atoms[1:], found.return_type)


FUNCTIONS.update({f: functools.partial(view_function, f) for f in (np.transpose, np.swapaxes, np.expand_dims)})


@handles("transpose")
def _transpose(cx: Lowerer, a: Value, *axes: Value) -> Value:
    if not axes:
        return attributes.get(cx, a, "T")
    return view_function(np.transpose, cx, a, axes[0] if isinstance(axes[0], Tuple) else Tuple(axes))


@handles(np.where)
def _where(cx: Lowerer, condition: Value, *choices: Value) -> Value:
    operands = (condition, *choices)
    if len(choices) != 2 or not all(is_scalar(x) or is_array_like(x) for x in operands):
        return NotImplemented
    dtype = unify(*(getattr(x.type, "dtype", x.type) for x in choices))

    def pick(test: Atom, a: Atom, b: Atom) -> Atom:
        return cx.apply(ops.SELECT, (scalars.truth(cx, test), cx.cast(a, dtype), cx.cast(b, dtype)), dtype)

    result = elementwise.mapped(cx, pick, operands)
    return _array(cx, result) if is_scalar(result) else result


handles("conj", "conjugate")(lambda cx, a: elementwise.apply(cx, np.conjugate, [a]))
handles("item")(lambda cx, a: a if is_scalar(a) else NotImplemented)
