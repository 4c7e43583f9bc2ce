"""The operations that all others come down to: elementwise functions, and reading and writing items."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from s2s.errors import Error
from s2s.host import arithmetic
from s2s.host.arithmetic import COMPLEX, DOUBLE, fresh, is_float, same, scale, scale_back
from s2s.host.calls import no_rule, opaque
from s2s.host.memory import same_view
from s2s.host.namespace import FUNCTIONS
from s2s.host.reach import touches
from s2s.host.table import ENTRIES, Args, Links
from s2s.rules import scalars

if TYPE_CHECKING:
    from s2s.host.level import Level

Partials = tuple[Callable[..., Any] | None, ...]

PARTIALS: dict[Any, Partials] = {function: rule.partials for function, rule in scalars.PARTIALS.items()}
PARTIALS[operator.abs] = PARTIALS[abs]
HARMLESS = {operator.add, operator.sub, operator.mul, operator.neg, np.add, np.subtract, np.multiply, np.negative}
_NUMPY = frozenset({np.ndarray, np.float64, np.float32, np.complex128})
_DOUBLES = frozenset({float, np.float64})
_OVERRIDES = ("__array_ufunc__", "__array_function__", "__array_wrap__")
_BASIC_KEYS = frozenset({int, slice, type(None), type(...), str, np.int64})


def operate(level: Level, function: Any, args: Args) -> Any:
    """Apply an operator to numbers and arrays."""
    partials = PARTIALS.get(function)
    if partials is not None:
        return elementwise(level, function, partials, args)
    if function is operator.matmul and touches(level, args):
        return ENTRIES[id(np.matmul)].handler(level, np.matmul, args, {})
    return level.lower(function, *args)


def elementwise(level: Level, function: Any, partials: Partials, args: Args, **options: Any) -> Any:
    shadows, active, unusual = [], False, False
    for value in args:
        if type(value) is np.ndarray and value.dtype is DOUBLE:
            shadow: Any = level.memory.shadow(value)
        elif type(value) is not float and isinstance(value, np.ndarray):
            shadow = level.memory.shadow(value)
            if type(value) is not np.ndarray or value.dtype.kind != "f":
                check_plain(level, function, args)
                unusual = True
        else:
            shadow = level.scalars.get(id(value))
        shadows.append(shadow)
        active = active or shadow is not None
    result = level.lower(function, *args, **options) if options or level.below else function(*args)
    if not active:
        return result
    if type(result) is not np.ndarray or result.dtype is not DOUBLE:
        if type(result) not in _DOUBLES and not is_float(result):
            return result
        for value in args:
            if value is result and not isinstance(value, np.ndarray):
                result = level.lower(fresh, result)
    given = result
    if unusual:  # a partial may subtract from an unsigned number
        args = tuple([a.astype(np.int64) if isinstance(a, np.ndarray) and a.dtype.kind == "u" else a for a in args])
        args, result = tuple(map(bare, args)), bare(result)
    if function in HARMLESS:
        links = _links(level, partials, shadows, result, args)
    else:  # in NumPy's arithmetic, which gives infinity where Python's raises
        values = (
            (result, args) if _NUMPY.issuperset(map(type, args)) else level.lower(_for_numpy, result, args, partials)
        )
        links = _quiet_links(level, partials, shadows, *values)
    if links:
        level.define(result, links, private=True)
    return given


def _for_numpy(result: Any, args: Args, partials: Partials) -> tuple[Any, list[Any]]:
    """NumPy's scalars in place of Python's, where a partial would otherwise compute with Python's alone."""
    kind = type(result)
    if kind is float or kind is complex:
        result = np.float64(result) if kind is float else np.complex128(result)
    real = np.float64 if kind is float or result.dtype.char in "dD" else np.finfo(result.dtype).dtype.type
    values = []
    for value, partial in zip(args, partials):  # noqa: B905
        if type(value) is float or (partial is not None and isinstance(value, (int, np.integer))):
            value = np.complex128(value) if kind is complex else real(value)
        elif type(value) is complex:
            value = np.result_type(real, 1j).type(value)
        values.append(value)
    return result, values


def _links(level: Level, partials: Partials, shadows: list[Any], result: Any, args: Any) -> Links:
    links: list[Any] = []
    for partial, shadow in zip(partials, shadows):  # noqa: B905 (an argument may be optional)
        if partial is None or shadow is None:
            continue
        if level.below is None and len(args) == 2:  # a call from Python to Python is much the quicker
            p = partial(FUNCTIONS, result, args[0], args[1])
        else:
            p = level.lower(partial, FUNCTIONS, result, *args)
        if type(p) is int and p == 1:
            links.append((shadow, same, same, ()))
        elif type(p) is int and p == -1:
            links.append((shadow, operator.neg, operator.neg, ()))
        elif type(p) in _DOUBLES:
            links.append((shadow, scale, scale, (p,)))
        elif isinstance(p, np.ndarray):
            if p is args[0] or p is args[-1] or p is result or p.base is not None or id(p) in map(id, args):
                p = level.save(p)
            links.append((shadow, scale, scale_back if p.dtype.kind == "c" else scale, (p,)))
        else:
            links.append((shadow, scale, scale_back if isinstance(p, COMPLEX) else scale, (p,)))
    return links


_quiet_links = np.errstate(all="ignore")(_links)


def is_plain(kind: type) -> bool:
    """Whether a class of arrays leaves NumPy's functions as they are."""
    return kind in (np.ndarray, np.memmap) or all(getattr(kind, n) is getattr(np.ndarray, n) for n in _OVERRIDES)


def bare(value: Any) -> Any:
    return (
        np.ndarray.view(value, np.ndarray) if isinstance(value, np.ndarray) and type(value) is not np.ndarray else value
    )


def dressed(level: Level, like: Any, result: Any) -> Any:
    """`result` was computed from bare arrays, and `like` from their subclasses. This has the class of `like`."""
    if isinstance(like, tuple):
        parts = [dressed(level, *pair) for pair in zip(like, result, strict=True)]
        return like._make(parts) if hasattr(like, "_make") else tuple(parts)
    if not isinstance(like, np.ndarray):
        return result
    if is_float(like) and not level.memory.is_active(like):
        setitem(level, bare(like), ..., level.call(np.reshape, result, like.shape))
    return like


def check_plain(level: Level, function: Any, args: Args) -> None:
    """Refuse arrays whose arithmetic is not NumPy's own, where anything is active."""
    for value in args:
        if isinstance(value, np.ndarray) and (not is_plain(type(value)) or value.dtype.kind == "O"):
            if touches(level, args):
                kind = "an array of objects" if value.dtype.kind == "O" else f"a {type(value).__name__}"
                raise no_rule(level, function, f"along with {kind}; only plain arrays of floats are differentiated")


def as_array(level: Level, value: Any) -> Any:
    """A number or an array as it is, and anything else as the array that NumPy makes of it."""
    if value is None or isinstance(value, (np.ndarray, np.generic, int, float, complex)):
        return value
    return level.call(np.asarray, value)


def unshared(level: Level, result: Any, args: Any) -> Any:
    """A result that can be made active without making one of these arguments so."""
    if not isinstance(result, np.ndarray) and any([result is value for value in args]):
        return level.lower(fresh, result)
    return result


def frozen_key(key: Any) -> Any:
    """An index that later changes to the user's arrays and lists cannot reach."""
    if type(key) in _BASIC_KEYS:
        return key
    if isinstance(key, tuple):
        return tuple([part if type(part) in _BASIC_KEYS else _index_array(part) for part in key])
    return _index_array(key)


def _index_array(part: Any) -> Any:
    if not isinstance(part, np.ndarray) and hasattr(part, "__index__") and not isinstance(part, bool):
        return operator.index(part)
    array = np.array(part)
    if array.dtype.kind == "U":  # the names of fields
        return list(part)
    return array if array.size or array.dtype.kind == "b" else array.astype(np.intp)


def _addressed(container: Any, key: Any) -> tuple[np.ndarray, Any]:
    """The array that a flat iterator or a record stands for, and the same items as an index into it."""
    if isinstance(container, np.flatiter):
        array = container.base if container.base.ndim else container.base.reshape(1)
        flat = key % array.size if isinstance(key, int) else np.arange(array.size)[key]
        return array, np.unravel_index(flat, array.shape)
    if isinstance(container, np.void):
        name = container.dtype.names[key] if isinstance(key, int) else key  # type: ignore[index]
        return np.asarray(container)[name], ...
    return container, key


def getitem(level: Level, container: Any, key: Any) -> Any:
    if isinstance(container, np.inexact):
        return getitem(level, level.call(np.array, container), key)
    result = level.lower(operator.getitem, container, key)
    if (type(key) is slice and type(container) is np.ndarray) or not is_float(result):
        return result
    array, key = (container, key) if type(container) is np.ndarray else _addressed(container, key)
    if isinstance(result, np.ndarray):
        if result.base is array or not result.size or (result.base is not None and level.memory.is_active(result)):
            return result
    shadow = level.memory.shadow(array)
    if shadow is not None:
        level.gathered(result, shadow, frozen_key(key))
    return result


def setitem(level: Level, container: Any, key: Any, value: Any) -> None:
    if type(key) is slice and _are_plain_and_apart(container, value) and (source := level.find(value)) is not None:
        return _store(level, container, key, value, source)
    if not touches(level, (container, value)):
        return level.lower(operator.setitem, container, key, value)
    array, place = _addressed(container, key)
    if array.dtype.names and (isinstance(place, str) or _is_list_of_names(place)):
        array, place = array[place], ...
    if array.dtype.kind == "O" and (not isinstance(value, np.ndarray) or (value.ndim and _is_one(array, key))):
        return operator.setitem(container, key, value)
    if array.dtype.kind in "OSU":
        return opaque(level, np.ndarray.__setitem__, (array, place, value), {})
    if not is_float(array):
        return level.lower(operator.setitem, container, key, value)
    if array.dtype.names and not isinstance(value, (np.ndarray, np.void)):
        return _set_fields(level, array, place, value)
    value = np.asarray(value) if isinstance(value, np.void) else as_array(level, value)
    check_plain(level, np.ndarray.__setitem__, (array, value))
    place = frozen_key(place)
    if isinstance(container, np.flatiter) and np.ndim(value):
        value = level.call(np.resize, value, np.shape(place[0]))
    source = level.find(value)
    if isinstance(value, np.ndarray) and source is not None and array.flags.writeable:
        if _is_basic(place) and isinstance(target := array[place], np.ndarray) and same_view(target, value):
            return None  # the store that ends `a[i:j] += b`
        if np.may_share_memory(array, value):
            value = level.call(arithmetic.copy, value)
            source = level.find(value)
    if source is not None and bool(array.dtype.names) != bool(np.asarray(value).dtype.names):
        raise level.refuse(Error("an active array is stored into whole records", "Store it field by field."))
    _store(level, array, place, value, source)


def _are_plain_and_apart(a: Any, b: Any) -> bool:
    plain = type(a) is np.ndarray and type(b) is np.ndarray and a.dtype.kind == b.dtype.kind == "f"
    return plain and not np.may_share_memory(a, b)


def _store(level: Level, array: np.ndarray, place: Any, value: Any, source: Any) -> None:
    level.memory.shadow(array)  # a watch must see the array before it changes
    level.lower(operator.setitem, array, place, value)
    if array.size:
        level.stored(level.activate(array, written=True), place, source)


def _set_fields(level: Level, array: np.ndarray, key: Any, value: Any) -> None:
    if isinstance(value, list):
        raise level.refuse(Error("a list is stored into active records", "Store it field by field."))
    names = array.dtype.names or ()
    for name, part in zip(names, value if isinstance(value, tuple) else [value] * len(names), strict=True):
        setitem(level, array[name], key, part)


def _is_one(array: np.ndarray, key: Any) -> bool:
    parts = key if isinstance(key, tuple) else (key,)
    return len(parts) == array.ndim and all(isinstance(part, (int, np.integer)) for part in parts)


def _is_list_of_names(key: Any) -> bool:
    return isinstance(key, list) and bool(key) and isinstance(key[0], str)


def _is_basic(key: Any) -> bool:
    return all(type(part) in _BASIC_KEYS for part in (key if isinstance(key, tuple) else (key,)))
