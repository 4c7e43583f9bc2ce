"""Attributes, and the constants that globals and modules hold."""

from __future__ import annotations

import enum
from types import ModuleType
from typing import Any

import numpy as np
from numba import from_dtype, types

from s2s.frontend import elementwise, indexing, opaque, scalars
from s2s.frontend.bundles import LISTS
from s2s.frontend.constants import MISSING
from s2s.frontend.context import Lowerer
from s2s.frontend.values import (
    Bundle,
    Iteration,
    Lazy,
    Method,
    Slice,
    Tuple,
    Value,
    describe,
    is_array_like,
    is_scalar,
    numba_type,
)
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, constant
from s2s.ir.nodes import Const, Form, Op
from s2s.ir.types import BOOL, FLOAT, INT, Type, is_complex, is_number, is_reference, numpy_class, size_in_bytes

_BUILTIN_DTYPES = {float: FLOAT, int: INT, bool: BOOL, complex: types.complex128}


_MODELS: list[opaque.Model] = []


def models_attributes(model: opaque.Model) -> opaque.Model:
    """Register `model(cx, owner, name)`, which gives `NotImplemented` to pass."""
    _MODELS.append(model)
    return model


def from_python(cx: Lowerer, value: Any, name: str) -> Value:
    if isinstance(value, tuple):
        labels = getattr(value, "_fields", range(len(value)))
        items = (
            from_python(cx, v, f"{name}_{k}" * isinstance(v, np.ndarray)) for v, k in zip(value, labels, strict=True)
        )
        return Tuple(tuple(items), type(value) if hasattr(value, "_fields") else tuple)
    if isinstance(value, np.float64):
        value = float(value)
    known = constant(value, name)
    if isinstance(value, (np.ndarray, np.void)) and is_reference(known.type):
        array = cx.apply(ops.GLOBAL, (known,), known.type, name)
        cx.roots[array] = array
        return opaque.unpacked(cx, array)
    return known


def dtype_constant(kind: Type) -> Const:
    return Const(numpy_class(kind), types.NumberClass(kind))


def as_dtype(value: Value) -> Type | None:
    """The scalar type that a constant names, as `np.float32`, `float`, `a.dtype` and `"f8"` do."""
    if not isinstance(value, Const):
        return None
    if isinstance(value.type, (types.NumberClass, types.DType)):
        return value.type.dtype if is_number(value.type.dtype) else None
    if isinstance(value.value, str):
        try:
            kind = from_dtype(np.dtype(value.value)) if len(value.value) > 1 else None
        except Exception:  # it names no dtype, or none of Numba's
            return None
        return kind if is_number(kind) else None
    return _BUILTIN_DTYPES.get(value.value) if isinstance(value.value, type) else None


def get(cx: Lowerer, owner: Value, name: str) -> Value:
    owner = opaque.present(cx, owner)
    found = None
    if is_array_like(owner):
        found = _of_array(cx, owner, name)
    elif is_scalar(owner):
        found = scalars.part(cx, owner, name) if name in ("real", "imag") else None
    elif isinstance(owner, Tuple):
        found = owner.items[owner.fields.index(name)] if name in owner.fields else None
    elif isinstance(owner, Const):
        found = cx.unit.dialect and cx.unit.dialect.attribute(cx, owner, name) or _of_constant(cx, owner, name)
    if found is not None:
        return found
    if (found := opaque.modelled(_MODELS, cx, owner, name)) is not NotImplemented:
        return found
    if isinstance(owner, Bundle) and name.startswith("_"):
        return Method(owner, name)
    kind = numba_type(owner) if isinstance(owner, (Slice, Iteration)) else getattr(owner, "type", None)
    member = opaque.attribute_type(kind, name) if kind else None
    if isinstance(member, types.BoundFunction) or (isinstance(owner, Tuple) and name == "index"):
        return Method(owner, name)
    if member is None and isinstance(kind, LISTS) and hasattr(np.ndarray, name):
        cx.refuse(f"this is a list, which has no attribute `{name}`", "Pass an array, such as np.array(items).")
    if member is None:
        cx.refuse(f"Numba knows no attribute `{name}` of {describe(owner)}", "Check that a plain call works.")
    return opaque.attribute(cx, opaque.packed(cx, owner), name, member)


def _of_constant(cx: Lowerer, owner: Const, name: str) -> Value | None:
    dtype = as_dtype(owner) if not isinstance(owner.value, str) else None
    if dtype is not None and name in ("type", "kind", "itemsize"):
        return dtype_constant(dtype) if name == "type" else constant(getattr(np.dtype(numpy_class(dtype)), name))
    if isinstance(owner.value, (np.finfo, np.iinfo)) or (isinstance(owner.value, enum.Enum) and name == "value"):
        return from_python(cx, getattr(owner.value, name), "")
    if not isinstance(owner.value, (ModuleType, type, np.ufunc)):
        return None
    value = cx.frame.namespace.attribute(owner.value, name)
    if value is MISSING:
        cx.refuse(f"`{owner.value.__name__}` has no attribute `{name}`", "Correct the name.")
    return from_python(cx, value, name.upper() if isinstance(value, float) else name)


def _of_array(cx: Lowerer, array: Value, name: str) -> Value | None:
    kind = array.type
    match name:
        case "ndim":
            return constant(kind.ndim)
        case "dtype":
            return dtype_constant(kind.dtype)
        case "itemsize":
            return constant(size_in_bytes(kind.dtype))
        case "shape":
            return Tuple(shape_of(cx, array))
        case "size":
            return cx.product(shape_of(cx, array))
        case "flat":
            source = elementwise.as_lazy(cx, array)
            ranges, stored = tuple((ZERO, n, ONE) for n in source.shape), None if source is array else array
            return Iteration(ranges, lambda at: source.element(at, source.shape), array=stored)
        case "T":
            return indexing.viewed(cx, ops.TRANSPOSE, cx.stored(array), (), opaque.attribute_type(kind, name))
        case "real" | "imag" if isinstance(array, Lazy) or (name == "imag" and not is_complex(kind.dtype)):
            return elementwise.mapped(cx, lambda z: scalars.part(cx, z, name), [array])
        case "real" | "imag" if is_complex(kind.dtype):
            return indexing.viewed(
                cx, Op(Form.ATTRIBUTE, name, view=True), array, (), opaque.attribute_type(kind, name)
            )
        case "real":
            return array
    return None


def shape_of(cx: Lowerer, array: Value) -> tuple[Any, ...]:
    return array.shape if isinstance(array, Lazy) else cx.shape(array)
