"""NumPy's functions that make a new array from a shape, a display or a copy, and `where`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from s2s import runtime
from s2s.frontend import elementwise, indexing, scalars
from s2s.frontend.attributes import as_dtype, shape_of
from s2s.frontend.builtins import TAKES_LAZY, handles
from s2s.frontend.context import Lowerer
from s2s.frontend.values import Tuple, Value, is_array_like, is_none, is_scalar, numba_type
from s2s.ir import ops
from s2s.ir.builder import NOTHING, constant, number, scalar_result
from s2s.ir.nodes import Atom, Const
from s2s.ir.types import FLOAT, INT, NONE, Type, array_type, is_integer, unify
from s2s.rules.arrays import statics

TAKES_LAZY.update({np.where, runtime.scale, statics.fortran})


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


def _of_shape(cx: Lowerer, shape: Value, dtype: Value, default: Type, fill: Value | None) -> Value:
    """The error for a negative extent must outlive an array that the passes remove."""
    for size in (cx.frame.file is not None and extents(cx, [shape])) or ():
        cx.apply(ops.CHECK_SIZE, (size,), NONE)
    return _allocate(cx, shape, dtype, default, fill)


def _like(cx: Lowerer, a: Value, dtype: Value, fill: Value | None) -> Value:
    if is_scalar(a):
        return _allocate(cx, Tuple(()), dtype, a.type, fill)
    if not is_array_like(a):
        return NotImplemented
    return _allocate(cx, Tuple(shape_of(cx, a)), dtype, a.type.dtype, fill, "F" if a.type.layout == "F" else "C")


for _name, _fill in (("empty", None), ("zeros", number(0, INT)), ("ones", number(1, INT))):
    handles(getattr(np, _name))(lambda cx, shape, dtype=NOTHING, *, f=_fill: _of_shape(cx, shape, dtype, FLOAT, f))
    handles(getattr(np, f"{_name}_like"))(lambda cx, a, dtype=NOTHING, *, f=_fill: _like(cx, a, dtype, f))
handles(np.full)(
    lambda cx, shape, fill_value, dtype=NOTHING: _of_shape(cx, shape, dtype, numba_type(fill_value), fill_value)
)
handles(np.full_like)(lambda cx, a, fill_value, dtype=NOTHING: _like(cx, a, dtype, fill_value))
handles(statics.fortran)(lambda cx, *arrays: constant(all(getattr(a.type, "layout", "") == "F" for a in arrays)))
handles(statics.is_constant)(lambda cx, value: constant(isinstance(value, Const)))
handles(statics.unrolled)(
    lambda cx, items: (
        Tuple(items.items, statics.Unrolled) if isinstance(items, Tuple) else cx.refuse("it needs a tuple")
    )
)
handles(statics.empty_in_order)(
    lambda cx, shape, dtype, is_fortran: _allocate(cx, shape, dtype, FLOAT, None, "F" if is_fortran.value else "C")
)


@handles(np.array)
def _array(cx: Lowerer, object: Value, dtype: Value = NOTHING) -> Value:
    kind = as_dtype(dtype)
    if kind is None and not is_none(dtype):
        return NotImplemented
    if is_scalar(object):
        return _allocate(cx, Tuple(()), dtype, object.type, object)
    if is_array_like(object):
        return elementwise.copied(cx, object, kind or object.type.dtype, "C")
    return indexing.array_of(cx, object, kind) if isinstance(object, Tuple) else NotImplemented


@handles(np.asarray)
def _asarray(cx: Lowerer, a: Value, dtype: Value = NOTHING) -> Value:
    if is_array_like(a):
        return a if is_none(dtype) or as_dtype(dtype) is a.type.dtype else _astype(cx, a, dtype)
    return _array(cx, a, dtype)


@handles("astype")
def _astype(cx: Lowerer, a: Value, dtype: Value) -> Value:
    kind = as_dtype(dtype)
    return NotImplemented if kind is None else elementwise.copied(cx, a, kind)


@handles(np.copy)
def _copy(cx: Lowerer, a: Value) -> Value:
    return elementwise.copied(cx, a, a.type.dtype) if is_array_like(a) else _array(cx, a)


@handles("fill")
def _fill_method(cx: Lowerer, a: Value, value: Value) -> Value:
    elementwise.update(cx, cx.stored(a), value)
    return NOTHING


@handles(np.where)
def _where(cx: Lowerer, condition: Value, *choices: Value) -> Value:
    operands = [indexing.array_of(cx, x) if isinstance(x, Tuple) else x for x in (condition, *choices)]
    if len(choices) != 2 or not all(is_scalar(x) or is_array_like(x) for x in operands):
        return NotImplemented
    dtype = unify(*(getattr(x.type, "dtype", x.type) for x in operands[1:]))

    def pick(test: Atom, a: Atom, b: Atom) -> Atom:
        return cx.apply(ops.SELECT, (scalars.truth(cx, test), cx.cast(a, dtype), cx.cast(b, dtype)), dtype)

    result = elementwise.mapped(cx, pick, operands)
    return _array(cx, result) if is_scalar(result) else result


@handles(runtime.scale)
def _scale(cx: Lowerer, derivative: Value, partial: Value) -> Value:
    def product(d: Atom, p: Atom) -> Atom:
        return cx.apply(ops.SCALE, (d, p), scalar_result(ops.MUL.target, d.type, p.type))

    return elementwise.mapped(cx, product, [derivative, partial])


handles("copy")(lambda cx, a: elementwise.copied(cx, a, a.type.dtype, "C"))
handles("conj", "conjugate")(lambda cx, a: elementwise.apply(cx, np.conjugate, [a]))
