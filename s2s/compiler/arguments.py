"""The arguments of a call from Python: their defaults, their types and their memory."""

from __future__ import annotations

import copy
import inspect
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numba
import numpy as np

from s2s import device_arrays
from s2s.errors import Error, Span
from s2s.frontend.functions import signature_of
from s2s.frontend.templates import from_type
from s2s.frontend.values import Tuple as TupleValue
from s2s.frontend.values import Value
from s2s.ir.nodes import Function, Var
from s2s.ir.types import Type

_APART: frozenset[frozenset[int]] = frozenset()


def leaves(value: Any) -> list[Any]:
    """What nested tuples and namedtuples hold, depth first."""
    if not isinstance(value, tuple):
        return [value]
    found = []
    for item in value:
        if isinstance(item, tuple):
            found += leaves(item)
        else:
            found.append(item)
    return found


def bound(dispatcher: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
    """One value for each parameter. Those of `*args` make one tuple."""
    given = signature_of(dispatcher.py_func).bind(*args, **kwargs)
    given.apply_defaults()
    return tuple(given.arguments.values())


def is_variadic(dispatcher: Any) -> bool:
    return bool(dispatcher.py_func.__code__.co_flags & inspect.CO_VARARGS)


def types_of(dispatcher: Any, args: Sequence[Any]) -> tuple[Type, ...]:
    kinds = []
    for name, arg in zip(signature_of(dispatcher.py_func).parameters, args, strict=True):
        try:
            kinds.append(numba.typeof(arg))
        except (ValueError, TypeError, numba.NumbaError) as error:
            cause = f"Numba has no type for the argument `{name}`, a {type(arg).__name__}"
            raise Error(cause, "Pass what a plain call of the function accepts.", Span.of(dispatcher)) from error
    return tuple(kinds)


def dynamic_leaves(kinds: Sequence[Type]) -> list[int]:
    """For each parameter of the IR function, its place among the leaves of the arguments."""
    found = (leaf for kind in kinds for leaf in template_leaves(from_type(kind, "")))
    return [k for k, leaf in enumerate(found) if isinstance(leaf, Var)]


def template_leaves(pattern: Value) -> list[Value]:
    return (
        [leaf for item in pattern.items for leaf in template_leaves(item)]
        if isinstance(pattern, TupleValue)
        else [pattern]
    )


def share_memory(a: Any, b: Any) -> bool:
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return device_arrays.overlap(a, b) if device_arrays.is_device(a) and device_arrays.is_device(b) else a is b
    if a.base is None and b.base is None:
        return a is b and a.size > 0
    try:
        return np.shares_memory(a, b, max_work=10_000)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def overlap_refusal(function: Function, name: str, a: int, b: int) -> Error:
    """For two parameters that share memory, of which one is overwritten."""
    return Error(
        f"`{function.params[a].name}` and `{function.params[b].name}` share memory, and `{name}` overwrites it",
        "Pass a copy as one of them, or pass the array once and take the views inside the function.",
        function.at.span,
    )


def with_copies(args: tuple[Any, ...], places: Collection[int]) -> tuple[Any, ...]:
    """The arguments, with copies of the leaves at these places. Each copy has the type of its original."""
    counter = itertools.count()

    def visit(node: Any) -> Any:
        if isinstance(node, tuple):
            return tuple.__new__(type(node), map(visit, node))
        if next(counter) not in places:
            return node
        if not isinstance(node, np.ndarray):
            return node.copy() if hasattr(node, "copy") else copy.deepcopy(node)
        return node.copy("K") if node.flags.forc else node.repeat(2, -1)[..., ::2]

    return visit(args)


def overlapping_arrays(flat: Sequence[Any]) -> frozenset[frozenset[int]]:
    """`overlapping` for the arrays among some leaves. It is quick where each has its own owner, as most do."""
    owners = set()
    for leaf in flat:
        if isinstance(leaf, np.ndarray):
            owner = leaf if leaf.base is None else leaf.base
            if id(owner) in owners or not (isinstance(owner, np.ndarray) and owner.flags.owndata):
                return overlapping({k: leaf for k, leaf in enumerate(flat) if isinstance(leaf, np.ndarray)})
            owners.add(id(owner))
    return _APART


def overlapping(values: Mapping[int, Any]) -> frozenset[frozenset[int]]:
    """The groups of positions whose values share memory."""
    groups: list[set[int]] = []
    for a, b in itertools.combinations(values, 2):
        if share_memory(values[a], values[b]):
            meets = [group for group in groups if a in group or b in group]
            groups = [group for group in groups if group not in meets] + [{a, b}.union(*meets)]
    return frozenset(map(frozenset, groups))
