"""Functions that pick, move, repeat or drop elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.rules.arrays.registry import implements, inlined
from s2s.rules.arrays.statics import sequence
from s2s.rules.arrays.tuples import checked_axis, element, flattened, inserted, position_of, replaced, unravel, without


@implements("item", inline=True)
def item(a: Any) -> Any:
    if np.isscalar(a):
        return a
    if a.size != 1:
        raise ValueError("item(): can only convert an array of size 1 to a Python scalar")
    return element(a, 0)


@inlined
def _taken(flat: Any, position: Any) -> Any:
    if position >= flat.size or position < -flat.size:
        raise IndexError("Index out of bounds")
    return flat[position]


@implements(np.take, "take")
def take(a: Any, indices: Any, axis: Any = None) -> Any:
    if axis is None and np.isscalar(indices):
        return _taken(flattened(a), indices)
    if axis is None:
        flat, indices = flattened(a), np.asarray(indices)
        out = np.empty(indices.shape, a.dtype)
        for index in np.ndindex(out.shape):
            out[index] = _taken(flat, indices[index])
        return out
    axis = checked_axis(axis, a.ndim)
    if np.isscalar(indices) and a.ndim == 1:
        return a[indices]
    if np.isscalar(indices):
        out = np.empty(without(a.shape, axis), a.dtype)
        for index in np.ndindex(out.shape):
            out[index] = a[inserted(index, axis, indices)]
        return out
    out = np.empty(replaced(a.shape, axis, len(indices)), a.dtype)
    for index in np.ndindex(out.shape):
        out[index] = a[replaced(index, axis, indices[index[axis]])]
    return out


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any) -> Any:
    if axis is None:
        arr, axis = flattened(arr), 0
    axis = checked_axis(axis, arr.ndim)
    have, want = replaced(arr.shape, axis, 1), indices.shape
    for k in range(arr.ndim):
        if have[k] != want[k] and have[k] != 1 and want[k] != 1:
            raise ValueError("`arr` and `indices` dimensions don't match")
    out = np.empty(sequence(arr.ndim, lambda k: want[k] if have[k] == 1 else have[k]), arr.dtype)
    for index in np.ndindex(out.shape):
        out[index] = arr[replaced(_clamped(index, have), axis, indices[_clamped(index, want)])]
    return out


@inlined
def _clamped(index: Any, shape: Any) -> Any:
    return sequence(len(index), lambda k: min(index[k], shape[k] - 1))


@implements(np.roll)
def roll(a: Any, shift: int) -> Any:
    flat, out = flattened(a), np.empty(np.asarray(a).shape, np.result_type(a))
    cut = flat.size - shift % max(flat.size, 1)
    for i in range(cut):
        out[unravel(i + flat.size - cut, out.shape)] = flat[i]
    for i in range(cut, flat.size):
        out[unravel(i - cut, out.shape)] = flat[i]
    return out


@implements(np.repeat, "repeat")
def repeat(a: Any, repeats: Any) -> Any:
    flat, counts = flattened(a), flattened(repeats)
    if counts.size != 1 and counts.size != flat.size:
        raise ValueError("operands could not be broadcast together")
    for count in counts:
        if count < 0:
            raise ValueError("negative dimensions are not allowed")
    out, start = np.empty(np.int64(np.sum(counts)) * (flat.size if counts.size == 1 else 1), flat.dtype), 0
    for i in range(flat.size):
        count = np.int64(counts[min(i, counts.size - 1)])
        for k in range(start, start + count):
            out[k] = flat[i]
        start += count  # type: ignore[assignment]
    return out


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    flat = flattened(a)
    out = np.zeros(new_shape, flat.dtype)
    if flat.size:
        for index in np.ndindex(out.shape):
            out[index] = flat[position_of(index, out.shape) % flat.size]
    return out


@implements(np.delete)
def delete(arr: Any, obj: Any) -> Any:
    flat = flattened(arr)
    if np.isscalar(obj) and (obj < -flat.size or obj >= flat.size):
        raise IndexError("obj must be less than the len(arr)")
    keep = np.ones(flat.size, np.bool_)
    keep[obj if np.isscalar(obj) or isinstance(obj, slice) else np.asarray(obj)] = False  # type: ignore[index]
    return flat[keep]


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    flat, new, places = flattened(arr), flattened(values), flattened(obj).astype(np.int64)
    if places.size != 1 and new.size != 1 and new.size != places.size:
        raise ValueError("shape mismatch: the number of values does not match the number of insertion indices")
    for k in range(places.size):
        if places[k] < -flat.size or places[k] > flat.size:
            raise IndexError("index is out of bounds for the given array size")
        places[k] += flat.size if places[k] < 0 else 0
    count = new.size if places.size == 1 else places.size
    out, old = np.empty(flat.size + count, flat.dtype), np.ones(flat.size + count, np.bool_)
    order = np.argsort(places, kind="mergesort")
    for rank in range(count):
        k = rank if places.size == 1 else order[rank]
        place = places[min(k, places.size - 1)] + rank
        out[place], old[place] = new[min(k, new.size - 1)], False
    out[old] = flat
    return out


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    flat, chosen = flattened(arr), np.nonzero(flattened(condition))[0]
    if flat.size == 0:
        raise ValueError("Cannot extract from an empty array")
    if chosen.size and chosen[-1] >= flat.size:
        raise ValueError("condition shape inconsistent with arr shape")
    return flat[chosen]


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    out = default * np.ones(choicelist[0].shape, choicelist[0].dtype)
    for k in range(len(condlist) - 1, -1, -1):
        out = np.where(condlist[k], choicelist[k], out)
    return out


@implements(np.trim_zeros, inline=True)
def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    a = np.asarray(filt)
    first, last = 0, a.size
    while "f" in trim.lower() and first < last and a[first] == 0:
        first += 1
    while "b" in trim.lower() and first < last and a[last - 1] == 0:
        last -= 1
    return a[first:last]


@implements(np.asarray_chkfinite, inline=True)
def asarray_chkfinite(a: Any, dtype: Any = None) -> Any:
    a = np.asarray(a, dtype)
    for x in a.flat:
        if not np.isfinite(x):
            raise ValueError("array must not contain infs or NaNs")
    return a
