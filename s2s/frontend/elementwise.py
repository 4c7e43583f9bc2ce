"""Whole-array expressions. However long the chain of operations, it becomes one nest of loops.

np.sum(a * np.sin(b))    =>    for i in range(common_extent(a.size, b.size)):
                                   total += a[i] * np.sin(b[i])
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from s2s.frontend import opaque, scalars
from s2s.frontend.context import Lowerer
from s2s.frontend.values import Lazy, Tuple, Value, is_array_like, is_scalar
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, constant, scalar_result
from s2s.ir.nodes import Atom
from s2s.ir.types import (
    FLOAT,
    INT,
    NONE,
    Type,
    converts,
    is_array,
    is_complex,
    is_float,
    is_integer,
    is_numeric_array,
    real_type,
)

_KEEP_INTEGER_OPERAND = (operator.pow, np.ldexp)


def as_lazy(cx: Lowerer, value: Value) -> Lazy:
    if isinstance(value, Lazy):
        return value
    if is_scalar(value):
        return Lazy((), value.type, "C", (), lambda index, shape: value)
    own = cx.shape(value)
    layout = "F" if value.type.layout == "F" else "C"
    return Lazy(
        own, value.type.dtype, layout, (value,), lambda index, shape: cx.load(value, within(cx, own, index, shape))
    )


def within(cx: Lowerer, own: Sequence[Atom], index: Sequence[Atom], shape: Sequence[Atom]) -> list[Atom]:
    """The index into an operand: it stays at zero along an axis that broadcasting stretches."""
    triples = list(zip(own[::-1], index[::-1], shape[::-1], strict=False))[::-1]
    inside = [
        i if n is total else cx.scalar(ops.MUL, i, cx.scalar(ops.EQ, n, total, name="step")) for n, i, total in triples
    ]
    return [ZERO] * (len(own) - len(inside)) + inside


def common_shape(cx: Lowerer, shapes: Sequence[Sequence[Atom]]) -> tuple[Atom, ...]:
    def common(a: Atom, b: Atom) -> Atom:
        return a if a is b or b == ONE else b if a == ONE else cx.apply(ops.COMMON_EXTENT, (a, b), INT, "n")

    rank = max(map(len, shapes))
    padded = [[*[ONE] * (rank - len(shape)), *shape] for shape in shapes]
    return tuple(functools.reduce(common, extents) for extents in zip(*padded, strict=True))


def mapped(cx: Lowerer, function: Callable[..., Atom], args: Sequence[Value], kind: Type | None = None) -> Value:
    """`function` of each element of the arrays among `args`, broadcast together. Other arguments pass as they are."""
    operands = {k: as_lazy(cx, arg) for k, arg in enumerate(args) if is_array_like(arg)}
    if not operands:
        return function(*args)
    shape, at = common_shape(cx, [operand.shape for operand in operands.values()]), cx.at

    def element(index: Sequence[Atom], total: Sequence[Atom], cast: bool = True) -> Atom:
        outer, cx.at = cx.at, at
        value = function(*(operands[k].element(index, total) if k in operands else arg for k, arg in enumerate(args)))
        value = cx.cast(value, getattr(kind, "dtype", kind)) if cast and kind is not None else value
        cx.at = outer
        return value

    if kind is None:
        with cx.nested():
            dtype = element([ZERO] * len(shape), shape).type
        layout = "F" if all(operand.layout == "F" for operand in operands.values()) else "C"
    elif is_array(kind):
        dtype, layout = kind.dtype, "F" if kind.layout == "F" else "C"
    else:
        return element((), ())
    arrays = tuple(a for operand in operands.values() for a in operand.arrays)
    uncast = None if kind is None or _is_double(dtype) else functools.partial(element, cast=False)
    return Lazy(shape, dtype, layout, arrays, element, uncast)


def _is_double(dtype: Type) -> bool:
    return real_type(dtype) is FLOAT


def _chained(value: Value) -> Value:
    """An operand of an operator or a ufunc, which Numba makes part of the same scalar expression.

    Within that, an integer widens a float32, as it does among scalars. Only the result has the dtype of the arrays.
    """
    return replace(value, element=value.uncast) if isinstance(value, Lazy) and value.uncast else value


def _rounded(value: Value) -> Value:
    return replace(value, uncast=None) if isinstance(value, Lazy) else value


def apply(cx: Lowerer, function: Any, args: Sequence[Value]) -> Value:
    """An operator or a scalar function, on whatever it is given."""
    args = [opaque.present(cx, arg) for arg in args]
    if all(map(is_scalar, args)):
        result = scalars.apply(cx, function, args, cx.options.checked and not cx.options.lenient)
        if result is not None:
            return result
    elif all(is_scalar(arg) or is_array_like(arg) for arg in args):
        if function is abs:  # it is no ufunc, so it ends one expression and starts another
            return _rounded(apply(cx, np.abs, list(map(_rounded, args))))
        if function is np.divmod and len(args) == 2:
            return Tuple(tuple(cx.stored(apply(cx, part, args)) for part in (np.floor_divide, np.remainder)))
        if isinstance(function, np.ufunc) and len(args) == function.nin + 1 and is_array_like(args[-1]):
            out = cx.stored(args[-1])
            operands = [_read_before(cx, arg, out) if isinstance(arg, Lazy) else arg for arg in args[:-1]]
            return update(cx, out, apply(cx, function, operands), as_it_goes=True)
        kind = scalar_result(function, *[arg.type for arg in args])
        ufunc = isinstance(function, np.ufunc) or function.__module__ == "_operator"
        if ufunc and function is not operator.matmul and (is_numeric_array(kind) or is_float(kind)):
            dtype = getattr(kind, "dtype", kind)
            element = functools.partial(_element, cx, function, dtype if _is_double(dtype) else None)
            return mapped(cx, element, list(map(_chained, args)), kind)
    return opaque.call(cx, constant(function), args, {})


def _element(cx: Lowerer, function: Any, dtype: Type | None, *args: Atom) -> Atom:
    """Integers are first converted to `dtype`, if that is a float type."""
    if is_float(dtype):
        kept = [k == 1 and function in _KEEP_INTEGER_OPERAND or not is_integer(a.type) for k, a in enumerate(args)]
        args = tuple(arg if keep else cx.cast(arg, dtype) for arg, keep in zip(args, kept, strict=True))
    return scalars.apply(cx, function, args, checked=False) or opaque.call(cx, constant(function), args, {})


def copied(cx: Lowerer, a: Value, dtype: Type, layout: str | None = None) -> Value:
    """A new array with the elements of `a`, by default in its layout."""
    source = as_lazy(cx, a)
    if is_complex(source.dtype) and not is_complex(dtype):
        return NotImplemented

    def element(index: Sequence[Atom], shape: Sequence[Atom]) -> Atom:
        return cx.cast(source.element(index, shape), dtype)

    return cx.stored(Lazy(source.shape, dtype, layout or source.layout, (), element))


def fitting(cx: Lowerer, value: Value, shape: Sequence[Atom], dtype: Type) -> Lazy:
    """The value as the source of a store into this shape, which raises if it does not broadcast to it."""
    source = as_lazy(cx, value)
    if not converts(source.dtype, dtype):
        cx.refuse(f"a {source.dtype} value cannot be stored in a {dtype} array", "Convert it first.")
    padded = [ONE] * (len(source.shape) - len(shape)) + list(shape)
    for extent, target in zip(source.shape[::-1], padded[::-1], strict=False):
        if extent is not target:
            cx.apply(ops.CHECK_EXTENT, (extent, target), NONE)
    return source


def _read_before(cx: Lowerer, source: Lazy, target: Atom) -> Value:
    """An expression as it stands before `target` is written, which may mean a copy."""
    scalar = real_type(target.type.dtype)  # `z.real` is a view of `z`
    safe = all(a is target or real_type(a.type.dtype) is not scalar or cx.apart(a, target) for a in source.arrays)
    return replace(source, uncast=None) if safe else cx.stored(source)


def update(cx: Lowerer, target: Atom, value: Value, function: Any = None, as_it_goes: bool = False) -> Atom:
    """`target[...] = value`, or with a function, `target = function(target, value)` in place.

    As in Numba, a store reads its source before it writes, but an in-place operator reads a bare array as it goes.
    So does a ufunc that is given `out`.
    """
    if not target.type.mutable:
        cx.refuse("this array is read-only", "Copy it first.")
    if is_array_like(value) and not as_it_goes and (function is None or isinstance(value, Lazy)):
        value = _read_before(cx, as_lazy(cx, value), target)
    shape, dtype = cx.shape(target), target.type.dtype
    source = fitting(cx, value, shape, dtype)
    with cx.elements(shape, target.type.layout) as index:
        element = source.element(index, shape)
        if function in (operator.add, operator.sub) and is_float(dtype):
            element = cx.cast(element, dtype) if not is_float(element.type) else element
            cx.store(target, index, element if function is operator.add else cx.scalar(ops.NEG, element), add=True)
        else:
            element = element if function is None else _element(cx, function, dtype, cx.load(target, index), element)
            cx.store(target, index, element)
    return target
