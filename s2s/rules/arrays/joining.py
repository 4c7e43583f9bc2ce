"""Joining arrays, and splitting them into views."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.registry import implements, inlined
from s2s.rules.arrays.statics import empty_in_order, fortran, sequence, unrolled
from s2s.rules.arrays.tuples import checked_axis, flattened, inserted, replaced


@inlined
def _joined(parts: Any, axis: int, is_fortran: bool) -> Any:
    shape, length = parts[0].shape, 0
    axis = checked_axis(axis, len(shape))
    for part in unrolled(parts):
        if replaced(part.shape, axis, 0) != replaced(shape, axis, 0):
            raise ValueError("np.concatenate(): input sizes over the other dimensions do not match")
        length += part.shape[axis]
    out, start = empty_in_order(replaced(shape, axis, length), np.result_type(parts), is_fortran), 0
    for part in unrolled(parts):
        for index in np.ndindex(part.shape):
            out[replaced(index, axis, start + index[axis])] = part[index]
        start += part.shape[axis]
    return out


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int = 0) -> Any:
    return _joined(arrays, axis, fortran(*arrays))


@implements(np.stack)
def stack(arrays: Any, axis: int = 0) -> Any:
    shape = arrays[0].shape
    axis = checked_axis(axis, len(shape) + 1)
    out = empty_in_order(inserted(shape, axis, len(arrays)), np.result_type(arrays), fortran(*arrays))
    for k in unrolled(sequence(len(arrays), lambda k: k)):
        if arrays[k].shape != shape:
            raise ValueError("np.stack(): all input arrays must have the same shape")
        for index in np.ndindex(shape):
            out[inserted(index, axis, k)] = arrays[k][index]
    return out


@implements(np.hstack)
def hstack(tup: Any) -> Any:
    parts = sequence(len(tup), lambda k: tup[k] if tup[k].ndim else tup[k].ravel())
    return _joined(parts, 0 if parts[0].ndim == 1 else 1, fortran(*tup))


@implements(np.vstack, *([np.row_stack] if hasattr(np, "row_stack") else []))
def vstack(tup: Any) -> Any:
    parts = sequence(len(tup), lambda k: tup[k] if tup[k].ndim > 1 else flattened(tup[k])[None, :])
    return _joined(parts, 0, fortran(*tup))


@implements(np.dstack)
def dstack(tup: Any) -> Any:
    return _joined(sequence(len(tup), lambda k: np.atleast_3d(tup[k])), 2, fortran(*tup))


@implements(np.column_stack)
def column_stack(tup: Any) -> Any:
    return _joined(sequence(len(tup), lambda k: tup[k] if tup[k].ndim > 1 else tup[k][:, None]), 1, fortran(*tup))


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    if axis is None:
        return _joined((flattened(arr), flattened(values)), 0, False)
    return _joined((arr, values), axis, fortran(arr, values))


@inlined
def _between(a: Any, axis: int, start: int, stop: int) -> Any:
    """`a[start:stop]` along an axis."""
    if a.ndim == 1:
        return a[start:stop]
    return a[sequence(a.ndim, lambda k: slice(start if k == axis else 0, stop if k == axis else a.shape[k]))]


@implements(np.array_split, inline=True)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    ary = np.asarray(ary)
    axis = checked_axis(axis, ary.ndim)
    size = ary.shape[axis]
    if np.isscalar(indices_or_sections):
        if indices_or_sections == 0:
            raise ZeroDivisionError("integer division by zero")
        each, extra = divmod(size, indices_or_sections)
        count = indices_or_sections
        return sequence(
            count, lambda k: _between(ary, axis, k * each + min(k, extra), (k + 1) * each + min(k + 1, extra))
        )
    if isinstance(indices_or_sections, tuple):
        cuts = (0, *indices_or_sections, size)
    else:
        cuts = np.concatenate((np.array((0,)), np.asarray(indices_or_sections, np.int64), np.array((size,))))  # type: ignore[assignment]
    return sequence(len(cuts) - 1, lambda k: _between(ary, axis, cuts[k], cuts[k + 1]))


@implements(np.split, inline=True)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    ary = np.asarray(ary)
    if np.isscalar(indices_or_sections) and ary.shape[checked_axis(axis, ary.ndim)] % indices_or_sections != 0:
        raise ValueError("array split does not result in an equal division")
    return np.array_split(ary, indices_or_sections, axis)


@implements(np.hsplit, inline=True)
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


@implements(np.vsplit, inline=True)
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    if ary.ndim < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return np.split(ary, indices_or_sections, 0)


@implements(np.dsplit, inline=True)
def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, 2)
