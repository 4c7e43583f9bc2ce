"""The methods and operators of lists."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from s2s.rules.arrays.registry import inlined
from s2s.runtime import fetch, shelve


def reserve(column: Any, count: int) -> None:
    old = fetch(column, 0)
    if count > old.size:
        new = np.zeros(2 * count, old.dtype)
        for i in range(old.size):
            new[i] = old[i]
        shelve(column, 0, new)


@inlined
def _position(items: Any, index: int) -> int:
    count, signed = len(items), np.int64(index)
    at = signed + count * (signed < 0)
    if at < 0 or at >= count:
        raise IndexError("list index out of range")
    return int(at)


@inlined
def _clamped(index: Any, count: int, low: int, default: int) -> int:
    return default if index is None else min(max(index + count * (index < 0), low), count + low)


@inlined
def _positions(items: Any, start: Any, stop: Any, step: Any) -> Any:
    count, stride = len(items), 1 if step is None else step
    if stride == 0:
        raise ValueError("slice step cannot be zero")
    low = 0 if stride > 0 else -1
    first, last = (0, count) if stride > 0 else (count - 1, -1)
    return range(_clamped(start, count, low, first), _clamped(stop, count, low, last), stride)


def _item(items: Any, index: int) -> Any:
    return items._get(_position(items, index))


def _set_item(items: Any, index: int, value: Any) -> None:
    items._set(_position(items, index), value)


def _sliced(items: Any, start: Any, stop: Any, step: Any) -> Any:
    part = items._emptied()
    for i in _positions(items, start, stop, step):
        part.append(items._get(i))
    return part


def _set_slice(items: Any, start: Any, stop: Any, step: Any, values: Any) -> None:
    given, places = items._emptied(), _positions(items, start, stop, step)
    given.extend(values)
    if step is None or step == 1:
        first = _clamped(start, len(items), 0, 0)
        given.extend(items[first + len(places) :])
        items._shrink(first)
        items.extend(given)
    else:
        if len(given) != len(places):
            raise ValueError("cannot resize extended list slice with step != 1")
        for k, i in enumerate(places):
            items._set(i, given._get(k))


def _delete_slice(items: Any, start: Any, stop: Any, step: Any) -> None:
    dropped, count = np.zeros(len(items), np.bool_), 0
    for i in _positions(items, start, stop, step):
        dropped[i] = True
    for i in range(dropped.size):
        if not dropped[i]:
            items._set(count, items._get(i))
            count += 1
    items._shrink(count)


def _append(items: Any, value: Any) -> None:
    count = len(items)
    items._resize(count + 1)
    items._set(count, value)


def _extend(items: Any, values: Any) -> Any:
    if items._is_like(values):  # which may be this very list
        for i in range(len(values)):
            items.append(values[i])
    else:
        append_each(items, values)
    return items


@inlined
def append_each(items: Any, values: Any) -> None:
    for value in values:
        items.append(value)


def _insert(items: Any, index: int, value: Any) -> None:
    count = len(items)
    at = _clamped(index, count, 0, 0)
    items._resize(count + 1)
    for i in range(count, at, -1):
        items._set(i, items._get(i - 1))
    items._set(at, value)


def _pop(items: Any, index: Any = None) -> Any:
    last = len(items) - 1
    if last < 0:
        raise IndexError("pop from empty list")
    at = last if index is None else _position(items, index)
    value = items._get(at)
    if index is not None:
        for i in range(at, last):
            items._set(i, items._get(i + 1))
    items._shrink(last)
    return value


def _clear(items: Any) -> None:
    items._shrink(0)


def _copy(items: Any) -> Any:
    return items._emptied().extend(items)


def _reverse(items: Any) -> None:
    count = len(items)
    for i in range(count // 2):
        first, last = items._get(i), items._get(count - 1 - i)
        items._set(i, last)
        items._set(count - 1 - i, first)


def _index(items: Any, value: Any) -> int:
    for i in range(len(items)):
        if items._get(i) == value:
            return i
    raise ValueError("value not in list")


def _count(items: Any, value: Any) -> int:
    found = 0
    for i in range(len(items)):
        found += items._get(i) == value
    return found


def _contains(items: Any, value: Any) -> Any:
    return items.count(value) > 0


def _remove(items: Any, value: Any) -> None:
    items.pop(items.index(value))


def _sort(items: Any, key: Any = None, reverse: bool = False) -> None:
    """A stable merge sort of the positions, which no derivative passes through."""
    count, old = len(items), items.copy()
    keys = old if key is None else [key(item) for item in old]
    order, width = np.arange(count), 1
    while width < count:
        runs = order.copy()
        for low in range(0, count, 2 * width):
            i, j, middle, high = low, min(low + width, count), min(low + width, count), min(low + 2 * width, count)
            for k in range(low, high):
                right = i == middle
                if i < middle and j < high:
                    a, b = keys[runs[i]], keys[runs[j]]
                    right = a < b if reverse else b < a
                order[k] = runs[j] if right else runs[i]
                i, j = i + (not right), j + right
        width *= 2
    for k in range(count):
        items[k] = old[order[k]]


def _sorted(items: Any, key: Any = None, reverse: bool = False) -> Any:
    result = items.copy()
    result.sort(key, reverse)
    return result


def _joined(items: Any, others: Any) -> Any:
    result = items.copy()
    result.extend(others)
    return result


def _repeated(items: Any, times: int) -> Any:
    result = items._emptied()
    for _ in range(times):
        result.extend(items)
    return result


def _repeat(items: Any, times: int) -> Any:
    repeated = items * times
    items.clear()
    return items.extend(repeated)


METHODS: dict[str, Any] = {
    "append": _append, "extend": _extend, "insert": _insert, "pop": _pop, "clear": _clear, "copy": _copy,
    "reverse": _reverse, "index": _index, "count": _count, "remove": _remove, "sort": _sort,
}  # fmt: skip
FUNCTIONS: dict[Any, Any] = {
    operator.getitem: _item, operator.setitem: _set_item, operator.delitem: _pop, operator.contains: _contains,
    operator.add: _joined, operator.iadd: _extend, operator.mul: _repeated, operator.imul: _repeat, sorted: _sorted,
}  # fmt: skip
OF_A_SLICE = {operator.getitem: _sliced, operator.setitem: _set_slice, operator.delitem: _delete_slice}
