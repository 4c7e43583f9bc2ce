"""The result types of the library calls that are slow to ask Numba about.

To type a call of `np.linalg.solve`, Numba compiles it, which takes seconds and serves no later call. Arguments that an
entry does not expect are left to Numba. `python -m tests.arrays.sweep --numba` checks the types against Numba's.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types

from s2s import runtime
from s2s.ir.types import (
    BOOL,
    INT,
    Type,
    array_type,
    is_array,
    is_complex,
    is_float,
    is_integer,
    is_numeric_array,
    real_type,
)


def _like(a: Type, layout: str, ndim: int = 2) -> Type:
    return array_type(a.dtype, ndim, layout)


def _values(a: Type) -> Type:
    return array_type(real_type(a.dtype), 1)


def _tuple(*kinds: Type) -> Type:
    return types.BaseTuple.from_types(kinds)


def _widest(a: Type) -> Type:
    return types.complex128 if is_complex(a.dtype) else types.float64


def _product(a: Type, b: Type, *_: Type) -> Type | None:
    return _like(a, "C", a.ndim + b.ndim - 2) if a.ndim + b.ndim > 2 else None


_OF_ONE_MATRIX: dict[Any, Callable[..., Type]] = {
    np.linalg.inv: lambda a: _like(a, "F"),
    np.linalg.cholesky: lambda a: _like(a, "C"),
    np.linalg.det: _widest,
    np.linalg.slogdet: lambda a: _tuple(_widest(a), types.float64),
    np.linalg.eigh: lambda a: _tuple(_values(a), _like(a, "F")),
    np.linalg.qr: lambda a: _tuple(_like(a, "A"), _like(a, "F")),
    np.linalg.svd: lambda a, full_matrices: _tuple(_like(a, "F"), _values(a), _like(a, "F")),
    np.linalg.pinv: lambda a, rcond: _like(a, "F"),
}
_OF_A_SYSTEM: dict[Any, Callable[..., Type]] = {
    np.linalg.solve: lambda a, b: _like(b, "F", b.ndim),
    runtime.solved: lambda a, b: _like(b, "F", b.ndim),
    np.linalg.lstsq: lambda a, b, rcond: _tuple(_like(b, "C", b.ndim), _values(a), types.int32, _values(a)),
}


def _any_layout(a: Type, extra_axes: int = 0) -> Type:
    return a.copy(ndim=a.ndim + extra_axes, layout="A")


def _count(integers: Type) -> int:
    """How many integers a number or a tuple holds. 0 for any other type."""
    items = list(integers) if isinstance(integers, types.BaseTuple) else [integers]
    return len(items) if all(map(is_integer, items)) else 0


_OF_ANY_ARRAY: dict[Any, Callable[..., Any]] = {  # something false where the other arguments do not fit
    np.argsort: lambda a: a.ndim == 1 and array_type(INT, 1),
    np.argmax: lambda a: INT,
    np.argmin: lambda a: INT,
    np.argpartition: lambda a, kth: _count(kth) and array_type(INT, a.ndim),
    np.isin: lambda a, b: is_numeric_array(b) and array_type(BOOL, a.ndim),
    np.swapaxes: lambda a, first, second: is_integer(first) and is_integer(second) and _any_layout(a),
    np.moveaxis: lambda a, source, destination: _count(source) and _count(destination) and _any_layout(a),
    np.rot90: lambda a, k=INT: a.ndim > 1 and is_integer(k) and _any_layout(a),
    runtime.windows: lambda a, window, axis=INT: _count(window) and _any_layout(a, _count(window)),
}
FUNCTIONS = (*_OF_ONE_MATRIX, *_OF_A_SYSTEM, *_OF_ANY_ARRAY, operator.matmul, runtime.scaled_dot)


def _takes(entry: Any, kinds: Sequence[Type]) -> bool:
    return 0 <= entry.__code__.co_argcount - len(kinds) <= len(entry.__defaults__ or ())


def declared(function: Any, kinds: Sequence[Type]) -> Type | None:
    """The type of a call with these positional arguments, or None where Numba must be asked."""
    if not any(function is known for known in FUNCTIONS) or not kinds or not is_numeric_array(kinds[0]):
        return None
    a = kinds[0]
    if function in _OF_ANY_ARRAY:
        entry = _OF_ANY_ARRAY[function]
        found = a.ndim and not is_complex(a.dtype) and _takes(entry, kinds) and entry(*kinds)
        return found if isinstance(found, types.Type) else None
    arrays = [kind for kind in kinds if is_array(kind)]
    if not is_float(a.dtype) or any(b.dtype is not a.dtype or b.ndim not in (1, 2) for b in arrays):
        return None
    if function in (operator.matmul, runtime.scaled_dot):
        return _product(*kinds) if len(arrays) == 2 else None
    count, entry = (2, _OF_A_SYSTEM[function]) if function in _OF_A_SYSTEM else (1, _OF_ONE_MATRIX[function])
    fits = a.ndim == 2 and len(arrays) == count and _takes(entry, kinds)
    return entry(*kinds) if fits else None
