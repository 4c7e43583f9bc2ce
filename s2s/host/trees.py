"""Arguments as trees: dicts, lists, tuples, namedtuples and dataclasses, with anything else a leaf."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from s2s.errors import Error
from s2s.host import typed
from s2s.host.arithmetic import is_array, is_complex, is_float


def children(node: Any) -> dict[Any, Any] | None:
    """The parts of a node, by key, index or field name. None for a leaf."""
    if isinstance(node, (np.ndarray, float, int)):
        return None
    if isinstance(node, dict):
        return dict(node.items())
    if isinstance(node, (list, tuple)):
        return dict(enumerate(node))
    if typed.is_typed(node):
        return children(typed.contents(node))
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return {f.name: getattr(node, f.name) for f in dataclasses.fields(node) if hasattr(node, f.name)}
    return None


def rebuilt(node: Any, parts: dict[Any, Any]) -> Any:
    """A node of the same class with other parts. No constructor of the user's runs."""
    if isinstance(node, tuple):
        return tuple.__new__(type(node), parts.values()) if hasattr(node, "_fields") else type(node)(parts.values())
    if type(node) is dict:
        return dict(parts)
    if typed.is_typed(node):  # it could hold no None, so a list or a dict stands for it
        return typed.plain(node, parts)
    new = copy.copy(node)
    refill(new, parts)
    return new


def refill(node: Any, parts: dict[Any, Any]) -> None:
    if isinstance(node, list):
        node[:] = parts.values()
    elif isinstance(node, dict):
        node.clear()
        for key, part in parts.items():
            node[key] = part
    else:
        for name, part in parts.items():
            object.__setattr__(node, name, part)


def leaves(node: Any, above: tuple[int, ...] = ()) -> Iterator[Any]:
    parts = children(node)
    if parts is None:
        yield node
        return
    for part in parts.values():
        yield from leaves(part, _descend(node, above))


def holds_floats(node: Any) -> bool:
    return any(map(is_float, leaves(node)))


def mapped(function: Callable[[Any], Any], node: Any, above: tuple[int, ...] = ()) -> Any:
    if type(node) is tuple and len(node) == 1 and type(node[0]) is np.ndarray:  # the usual arguments
        return (function(node[0]),)
    parts = children(node)
    if parts is None:
        return function(node)
    above = _descend(node, above)
    return rebuilt(node, {key: mapped(function, part, above) for key, part in parts.items()})


def _descend(node: Any, above: tuple[int, ...]) -> tuple[int, ...]:
    if id(node) in above or len(above) > 200:
        raise Error(
            f"a {type(node).__name__} holds itself or is nested too deeply, so no tree can mirror it",
            "Pass the arrays that you want derivatives for as arguments of their own.",
        )
    return (*above, id(node))


def pairs(primal: Any, other: Any, what: str, path: str = "", loose: bool = False) -> Iterator[tuple[Any, Any]]:
    """Each float leaf of `primal` with the leaf of `other` that mirrors it. `what` names `other` in a refusal.

    If `loose`, None stands for zero.
    """
    parts = children(primal)
    if parts is None:
        if is_float(primal):
            if not (mirrors(primal, other) or (loose and other is None)):
                raise Error(
                    f"{what}{path and ' at ' + path} is {describe(other)}, but should be {describe(primal)}",
                    "Give it the shape and the dtype of the value that it belongs to.",
                )
            yield primal, other
    elif holds_floats(primal):
        others = dict.fromkeys(parts) if other is None and loose else children(other)
        missing = others is None or any(key not in others and holds_floats(part) for key, part in parts.items())
        if others is None or missing or not others.keys() <= parts.keys():
            raise Error(
                f"{what}{path and ' at ' + path} is {describe(other)}, but should mirror {describe(primal)}",
                "Give it the same structure. s2s.make_zero(x) makes a zero one for any x.",
            )
        for key, part in parts.items():
            step = f"[{key!r}]" if isinstance(primal, (dict, list, tuple)) else f".{key}"
            yield from pairs(part, others.get(key), what, path + step, loose)


def mirrors(primal: Any, other: Any) -> bool:
    """Whether `other` can be the tangent or the adjoint of a float leaf."""
    if is_array(primal) and (primal.ndim or is_array(other)):
        return is_array(other) and other.shape == primal.shape and other.dtype == primal.dtype
    number = isinstance(other, (int, float, complex, np.number)) or (is_float(other) and not other.ndim)
    return number and (is_complex(primal) or not is_complex(other))


def outline(leaf: Any) -> Any:
    """What a leaf's shadow must look like, without holding on to its memory."""
    if isinstance(leaf, np.ndarray) and is_float(leaf):
        return np.ndarray(leaf.shape, leaf.dtype, bytes(leaf.itemsize), 0, (0,) * leaf.ndim)
    return leaf if is_float(leaf) else None  # a device array stands for itself, since its library matters too


def describe(value: Any) -> str:
    if is_array(value):
        return f"an array of shape {value.shape} and dtype {value.dtype}"
    if isinstance(value, dict):
        return f"a dict with keys {list(value)}"
    if isinstance(value, (list, tuple)):
        return f"a {type(value).__name__} of length {len(value)}"
    return "None" if value is None else f"a value of type {type(value).__name__}"
