"""The methods and operators of dicts."""

from __future__ import annotations

import operator
from typing import Any


def _value(table: Any, key: Any) -> Any:
    return table._values._get(table._keys[key])


def _set_value(table: Any, key: Any, value: Any) -> None:
    if key in table._keys:
        table._values._set(table._keys[key], value)
    else:
        at = table._keys[key] = len(table._values)
        table._values._resize(at + 1)  # `append` would widen the list's type to the value's, and a dict casts instead
        table._values._set(at, value)


def _get_value(table: Any, key: Any, default: Any = None) -> Any:
    return table[key] if key in table._keys else default


def _set_default(table: Any, key: Any, default: Any) -> Any:
    if key not in table._keys:
        table[key] = default
    return table[key]


def _pop_value(table: Any, key: Any, default: Any = None) -> Any:
    if default is not None and key not in table._keys:
        return default
    value = table[key]
    del table._keys[key]
    return value


def _pop_item(table: Any) -> Any:
    key, at = table._keys.popitem()
    return key, table._values._get(at)


def set_each(table: Any, pairs: Any) -> None:
    for key, value in pairs:
        table[key] = value


def _update(table: Any, other: Any) -> Any:
    for key, value in other.items():
        table[key] = value
    return table


def _copy_table(table: Any) -> Any:
    return table._emptied().update(table)


def _clear_table(table: Any) -> None:
    table._keys.clear()
    table._values.clear()


METHODS: dict[str, Any] = {
    "get": _get_value, "setdefault": _set_default, "pop": _pop_value, "update": _update, "copy": _copy_table,
    "clear": _clear_table, "popitem": _pop_item,
}  # fmt: skip
FUNCTIONS: dict[Any, Any] = {operator.getitem: _value, operator.setitem: _set_value, operator.delitem: _pop_value}
