"""Python's operators, on numbers, on arrays and on objects that define them."""

from __future__ import annotations

import operator
from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from s2s.host import arrays, memos
from s2s.host.arithmetic import is_float
from s2s.host.calls import lookup, opaque
from s2s.host.origin import package_of
from s2s.host.reach import touches
from s2s.host.searches import comparisons

if TYPE_CHECKING:
    from s2s.host.level import Level


class Operator(NamedTuple):
    name: str
    function: Any
    in_place: Any


def _operator(name: str) -> Operator:
    return Operator(name, getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__", None))


_NODES = "Add Sub Mult Div FloorDiv Mod Pow MatMult LShift RShift BitOr BitXor BitAnd"
_NAMES = "add sub mul truediv floordiv mod pow matmul lshift rshift or xor and"
BINARY = dict(zip(_NODES.split(), map(_operator, _NAMES.split()), strict=True))
UNARY = {"USub": _operator("neg"), "UAdd": _operator("pos"), "Invert": _operator("invert"), "Abs": _operator("abs")}

_USUAL = frozenset({float, int, bool, complex, np.float64, np.float32, np.int64, np.complex128, np.ndarray})
_REALS = frozenset({float, int, np.float64, np.float32, np.ndarray})
_KEYS = (np.ndarray, tuple, list)
_NUMPY = (np.ndarray, np.generic)
_NUMBERS = (int, float, complex, *_NUMPY)
_CONTAINERS = (list, tuple, str, bytes, dict, set, frozenset, deque, type, type(None), range)


def _is_native(value: Any, kinds: tuple[type, ...], *names: str) -> bool:
    """Whether a value is of one of these kinds, and its class leaves these methods as they are."""
    return isinstance(value, kinds) and not any(hasattr(lookup(type(value), name), "__code__") for name in names)


def binary(level: Level, op: Operator, a: Any, b: Any) -> Any:
    left, right = type(a), type(b)
    if left is int and right is int:
        return op.function(a, b)
    if left in _USUAL and right in _USUAL:
        return arrays.operate(level, op.function, (a, b))
    forward, reflected = f"__{op.name}__", f"__r{op.name}__"
    known = _NUMBERS + _CONTAINERS
    if _is_native(a, known, forward) and (_is_native(b, known, reflected) or isinstance(a, (str, bytes))):
        if isinstance(a, _NUMBERS) and isinstance(b, _NUMBERS):
            return arrays.operate(level, op.function, (a, b))
        sequence, other = (a, b) if isinstance(a, (list, tuple, range)) else (b, a)
        if isinstance(other, _NUMPY) and isinstance(sequence, (list, tuple, range)):
            if not (op.name == "mul" and isinstance(other, np.generic)):  # which repeats the sequence
                return arrays.operate(level, op.function, (arrays.as_array(level, a), arrays.as_array(level, b)))
        return shown(level, op.function(a, b), (b,)) if left is str and op.name == "mod" else op.function(a, b)
    attempts = [(forward, a, b)] + ([(reflected, b, a)] if right is not left else [])
    if right is not left and issubclass(right, left) and lookup(right, reflected) is not lookup(left, reflected):
        attempts.reverse()
    for name, first, second in attempts:
        result = _attempt(level, op, name, first, second)
        if result is not NotImplemented:
            return result
    return opaque(level, op.function, (a, b), {})


def _attempt(level: Level, op: Operator, name: str, first: Any, second: Any) -> Any:
    method = lookup(type(first), name)
    if method is None or _is_native(first, _NUMBERS + _CONTAINERS, name):
        if isinstance(first, np.ndarray) and not _takes_over(second):
            if hasattr(lookup(type(second), "__array__"), "__code__") and not hasattr(second, "__array_ufunc__"):
                return _attempt_on_arrays(level, op, name, first, arrays.as_array(level, second))
            return opaque(level, op.function, (second, first) if name == f"__r{op.name}__" else (first, second), {})
        return NotImplemented
    return level.call(getattr(first, name), second)


def _attempt_on_arrays(level: Level, op: Operator, name: str, first: Any, second: Any) -> Any:
    return arrays.operate(level, op.function, (second, first) if name == f"__r{op.name}__" else (first, second))


def _takes_over(other: Any) -> bool:
    """Whether an array leaves an operator to this object."""
    if hasattr(other, "__array_ufunc__") and not isinstance(other, np.ndarray):
        return other.__array_ufunc__ is None or hasattr(other.__array_ufunc__, "__code__")
    return bool(getattr(other, "__array_priority__", 0) > 0)


_COMPARISONS = {"Lt": "lt gt", "LtE": "le ge", "Eq": "eq eq", "NotEq": "ne ne", "Gt": "gt lt", "GtE": "ge le"}
COMPARE = {node: [getattr(operator, name) for name in names.split()] for node, names in _COMPARISONS.items()}


def compare(level: Level, name: str, a: Any, b: Any) -> Any:
    function, reflected = COMPARE[name]
    if type(a) in _KEYS and type(b) in _KEYS and name in ("Eq", "NotEq"):
        memos.check_comparison(level, a, b, whole=type(a) is not np.ndarray)
    if type(a) in _REALS and type(b) in _REALS and not type(a) is int is type(b):
        comparisons.note(level, a, b, outcome := function(a, b), name in ("Eq", "NotEq"))
        return outcome
    if type(a) not in _USUAL or type(b) not in _USUAL:
        for op, first, second in ((function, a, b), (reflected, b, a)):
            method = lookup(type(first), f"__{op.__name__}__")
            if hasattr(method, "__code__") and package_of(method.__code__.co_filename) is None:
                if method.__code__.co_filename != "<string>":  # one that `dataclass` wrote only compares
                    result = level.call(method, first, second)
                    if result is not NotImplemented:
                        return result
    return function(a, b)


def shown(level: Level, text: str, values: tuple[Any, ...]) -> str:
    """Note a text that may be an active number, so that it is not read back as a constant."""
    if len(text) > 1 and touches(level, values):
        level.texts[id(text)] = text
    return text


def in_place(level: Level, op: Operator, a: Any, b: Any) -> Any:
    kind, name = type(a), f"__i{op.name}__"
    if kind is list and type(b) is list:
        return op.in_place(a, b)
    if kind is np.ndarray or (kind not in _USUAL and _is_native(a, (np.ndarray,), name)):
        if not touches(level, (a, b)) or (not is_float(a) and a.dtype.kind != "O"):
            return level.lower(op.in_place, a, b)
        result = binary(level, op, a, b)
        if np.shape(result) != a.shape or not np.can_cast(np.result_type(result), a.dtype, "same_kind"):
            op.in_place(a.copy(), b)  # raises what NumPy raises
        arrays.setitem(level, a, ..., result)
        return a
    if kind not in _USUAL and lookup(kind, name) is not None and not (kind is list and isinstance(b, np.ndarray)):
        if _is_native(a, _CONTAINERS, name):
            return op.in_place(a, level.hooks.iterate(b) if op.name == "add" else b)
        result = level.call(getattr(a, name), b)
        if result is not NotImplemented:
            return result
    return binary(level, op, a, b)


def unary(level: Level, op: Operator, a: Any) -> Any:
    name = f"__{op.name}__"
    if type(a) in _USUAL or _is_native(a, _NUMBERS, name):
        return arrays.operate(level, op.function, (a,))
    return op.function(a) if lookup(type(a), name) is None else level.call(getattr(a, name))
