"""Questions about types. The types are Numba's, and its typing context gives the answers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from s2s import numba_internals
from s2s.runtime.vector_type import Vector

Type = Any
"""A Numba type."""

BOOL: Type = types.boolean
INT: Type = types.int64
FLOAT: Type = types.float64
NONE: Type = types.none

_VALUES = (
    types.Number, types.Boolean, types.NoneType, types.UnicodeType, types.Literal, types.NumberClass, types.DType,
    types.TypeRef, types.Function, types.Dispatcher, types.EnumMember, types.EnumClass, types.SliceType,
    types.RangeType, types.NPDatetime, types.NPTimedelta, types.Module, types.ExceptionClass,
    types.ArrayFlags, Vector, types.FunctionType, types.ExternalFunctionPointer,
)  # fmt: skip


class Shelf(types.Array):
    """A table of references, which at run time is a list. Its shadow is the table of their shadows.

    To the analyses it is an array without elements of its own, and every item on it is a view of it.
    """

    def __init__(self, item: Type) -> None:
        self.item = item
        super().__init__(item.dtype if is_numeric_array(item) else INT, 0, "C", name=f"shelf({item})")

    @property
    def key(self) -> Any:
        return self.item


def machine_type(kind: Type) -> Type:
    """The type that Numba knows a value of the IR by."""
    if isinstance(kind, types.BaseTuple) and len(kind):
        parts = list(map(machine_type, kind))
        return kind if parts == list(kind) else types.BaseTuple.from_types(parts, getattr(kind, "instance_class", None))
    return types.List(machine_type(kind.item)) if isinstance(kind, Shelf) else kind


def type_of(value: Any) -> Type | None:
    """The type that Numba gives a global with this value, or None where it has none."""
    try:
        found = numba_internals.value_type(value)
    except Exception:  # Numba raises several kinds here, and all of them mean the same
        return None
    return found.copy(readonly=True) if isinstance(found, types.Array) else found


def _by_identity(question: Callable[[Type], bool]) -> Callable[[Type], bool]:
    """A cache for the questions that every pass asks. A type's own hash is slow."""
    answers: dict[int, bool] = {}
    asked: list[Type] = []  # kept alive, so that no other takes its identity

    @functools.wraps(question)
    def ask(kind: Type) -> bool:
        try:
            return answers[id(kind)]
        except KeyError:
            asked.append(kind)
            return answers.setdefault(id(kind), question(kind))

    return ask


def unify(a: Type, b: Type) -> Type | None:
    return a if a is b else numba_internals.common_type(a, b)


def converts(source: Type, target: Type) -> bool:
    return numba_internals.converts(source, target)


# Numba's types are abstract base classes, for which `isinstance` is several times slower than a look at the bases.


def is_float(kind: Type) -> bool:
    """Whether a scalar of this type, real or complex, can have a derivative."""
    bases = type(kind).__mro__
    return types.Float in bases or types.Complex in bases


def is_complex(kind: Type) -> bool:
    return types.Complex in type(kind).__mro__


def is_integer(kind: Type) -> bool:
    return types.Integer in type(kind).__mro__


def is_number(kind: Type) -> bool:
    bases = type(kind).__mro__
    return types.Number in bases or types.Boolean in bases


def is_array(kind: Type) -> bool:
    return types.Array in type(kind).__mro__


def is_numeric_array(kind: Type) -> bool:
    return is_array(kind) and is_number(kind.dtype)


@_by_identity
def is_reference(kind: Type) -> bool:
    """Whether a value of this type can lead to memory that something may overwrite."""
    if isinstance(kind, types.BaseTuple):
        return any(map(is_reference, kind))
    return kind is not None and not isinstance(kind, _VALUES)


@_by_identity
def holds_floats(kind: Type) -> bool:
    """Whether a derivative could travel through this type. A type that we do not know might carry one."""
    if isinstance(kind, types.BaseTuple):
        return any(map(holds_floats, kind))
    if isinstance(kind, (types.Array, types.List, types.ListType, types.Set)):
        return holds_floats(kind.dtype)
    if isinstance(kind, types.DictType):
        return holds_floats(kind.key_type) or holds_floats(kind.value_type)
    return is_float(kind) or is_reference(kind)


def real_type(kind: Type) -> Type:
    return kind.underlying_float if is_complex(kind) else kind


def array_type(dtype: Type, ndim: int, layout: str = "C") -> Type:
    return types.Array(dtype, ndim, "C" if ndim < 2 and layout == "F" else layout)


def shadow_type(kind: Type) -> Type:
    """A shadow has the layout of its primal, so that the same views apply, and can always be written."""
    if isinstance(kind, Shelf):
        return Shelf(shadow_type(kind.item))
    return types.Array(kind.dtype, kind.ndim, kind.layout)


def numpy_class(kind: Type) -> type[np.generic]:
    return numba_internals.dtype_of(kind).type


def size_in_bytes(kind: Type) -> int:
    return np.dtype(numpy_class(kind)).itemsize
