"""`make_zero`. It uses no recursion, so that no depth is too much for it."""

from __future__ import annotations

from collections import defaultdict
from types import CellType, FunctionType
from typing import Any, TypeVar

import numpy as np

from s2s import cuda_adapter, device_arrays
from s2s.api import objects
from s2s.host.arithmetic import is_array, is_float
from s2s.host.memory import address, bounds
from s2s.host.table import transparent
from s2s.runtime import repeats_elements

T = TypeVar("T")


def make_zero(x: T) -> T:
    """A shadow of anything: a copy in which every float is zero.

    It follows containers, attributes, closures, bound methods and partials. What is shared or overlaps in `x` does so
    in the copy, and cycles stay cycles. A part that holds no floats is not copied.
    """
    nodes, floats, holders = _explore(x)
    new: dict[int, Any] = {id(leaf): type(leaf)(0) for leaf in floats if not is_array(leaf)}
    new |= {id(a): _zero_on_device(a) for a in floats if device_arrays.is_device(a)}
    new |= _zero_arrays([leaf for leaf in floats if isinstance(leaf, np.ndarray)])
    needed = {id(x)} & nodes.keys()
    pending = [*new, *needed]
    while pending:
        fresh = holders[pending.pop()] - needed
        needed |= fresh
        pending += fresh
    late = {key for key in needed if objects.is_immutable(nodes[key][0]) or isinstance(nodes[key][0], FunctionType)}
    new |= {key: objects.shell(nodes[key][0]) for key in needed - late}
    stack = list(late)
    while stack:  # these are made from their parts, so their parts come first
        node, parts = nodes[stack[-1]]
        waiting = (
            [] if isinstance(node, FunctionType) else [k for k in map(id, parts.values()) if k in late and k not in new]
        )
        if waiting:
            stack += waiting
        elif (key := stack.pop()) not in new:
            new[key] = _made(node, {name: new.get(id(part), part) for name, part in parts.items()})
    for key in needed:
        node, parts = nodes[key]
        for name, part in parts.items() if not objects.is_immutable(node) else ():
            if not (isinstance(node, FunctionType) and isinstance(part, CellType)):
                objects.put(new[key], name, new.get(id(part), part))
    return new.get(id(x), x)


transparent(make_zero)


def _explore(root: Any) -> tuple[dict[int, tuple[Any, dict[Any, Any]]], list[Any], dict[int, set[int]]]:
    """Each node with its parts, the float leaves, and who holds what."""
    nodes, floats, holders = {}, {}, defaultdict(set)
    stack = [root]
    while stack:
        node = stack.pop()
        if is_float(node):
            floats[id(node)] = node
        elif id(node) not in nodes and (parts := objects.parts_of(node)) is not None:
            nodes[id(node)] = node, parts
            for part in parts.values():
                holders[id(part)].add(id(node))
                stack.append(part)
    return nodes, list(floats.values()), holders


def _made(node: Any, parts: dict[Any, Any]) -> Any:
    if not isinstance(node, FunctionType):
        return objects.built(node, parts)
    cells = tuple(parts[name] for name in node.__code__.co_freevars)
    return FunctionType(node.__code__, node.__globals__, node.__name__, None, cells)


def overlapping_groups(arrays: list[np.ndarray]) -> list[list[int]]:
    """The positions of the arrays, grouped so that no two groups span any of the same addresses."""
    groups: list[list[int]] = []
    end = 0
    for (low, high), k in sorted((bounds(array), k) for k, array in enumerate(arrays)):
        if low >= end:
            groups.append([])
        groups[-1].append(k)
        end = max(end, high)
    return groups


def _zero_on_device(array: Any) -> Any:
    device_arrays.move(zeros := device_arrays.empty_like(array), 0)
    cuda_adapter.follow(None)
    return zeros


def _zero_arrays(arrays: list[np.ndarray]) -> dict[int, np.ndarray]:
    zeros = {id(array): np.zeros_like(array) for array in arrays if not array.size or repeats_elements(array)}
    arrays = [array for array in arrays if id(array) not in zeros]
    for positions in overlapping_groups(arrays):
        group = [arrays[k] for k in positions]
        if len(group) == 1:
            zeros[id(group[0])] = np.zeros_like(group[0])
            continue
        low = bounds(group[0])[0]
        raw = np.zeros(max(bounds(array)[1] for array in group) - low, np.uint8)
        zeros |= {id(a): np.ndarray(a.shape, a.dtype, raw, address(a) - low, a.strides) for a in group}
    return zeros
