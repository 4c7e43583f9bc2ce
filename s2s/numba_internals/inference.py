"""Numba's type inference, asked about one call or one value at a time.

`within` is the typing context that Numba hands to a typer. Without it the CPU's answers.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import typing
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.np import numpy_support

COMPILER_LOCK = global_compiler_lock
Signature = typing.Signature


@functools.cache
def _context() -> Any:
    load_registries()
    return cpu_target.typing_context


def load_registries() -> None:
    """Take in every type, overload and lowering that has been registered so far."""
    cpu_target.target_context.refresh()
    cpu_target.typing_context.refresh()


def notice_new_overloads() -> None:
    """Numba looks for them before it compiles a function, so it would miss those that its typing has just imported."""
    if global_compiler_lock.is_locked():
        load_registries()


def value_type(value: Any, within: Any = None) -> Any:
    return (within or _context()).resolve_value_type(value)


def call_signature(
    callee: Any, kinds: Sequence[Any], keywords: Mapping[str, Any] | None = None, within: Any = None
) -> Any:
    """`callee` is a function or its type. Where the call does not compile, this gives None or raises."""
    return (within or _context()).resolve_function_type(callee, tuple(kinds), dict(keywords or {}))


def attribute_type(kind: Any, name: str) -> Any:
    return _context().resolve_getattr(kind, name)


def static_item_signature(kind: Any, index: Any) -> Any:
    """For an index that is known at compile time, as a record's field or a mixed tuple's position must be."""
    return _context().resolve_static_getitem(kind, index)


def common_type(*kinds: Any, within: Any = None) -> Any:
    """The type of a variable that may hold any of these, or None."""
    context = within or _context()
    return context.unify_pairs(*kinds) if len(kinds) == 2 else context.unify_types(*kinds)


def converts(source: Any, target: Any, within: Any = None) -> bool:
    """Whether Numba casts one to the other where it must, be it with a loss."""
    return source is target or (within or _context()).can_convert(source, target) is not None


def folded_types(declared: inspect.Signature, kinds: Any, keywords: Any, within: Any = None) -> tuple[Any, ...]:
    """The types of a call's arguments, one for each parameter, with no literals."""
    return typing.fold_arguments(
        declared,
        kinds,
        dict(keywords),
        lambda k, param, kind: types.unliteral(kind),
        lambda k, param, default: value_type(default, within),
        lambda k, param, rest: types.Tuple(tuple(map(types.unliteral, rest))),
    )


def dtype_of(kind: Any) -> np.dtype:
    return numpy_support.as_dtype(kind)


def overload_implementations(function_type: Any) -> list[tuple[Any, dict[str, Any]]]:
    """The `@overload` functions that are registered for a function, each with its options."""
    templates = getattr(function_type, "templates", ())
    found = [t for t in templates if hasattr(t, "_overload_func")]
    return [(t._overload_func, {**t._jit_options, "prefer_literal": t.prefer_literal}) for t in found]


def attribute_overloads(kind: Any, name: str) -> list[tuple[Any, bool]]:
    """The `@overload_attribute` and `@overload_method` functions from outside Numba, and which are methods."""
    templates = _context()._get_attribute_templates(kind) if kind is not None else ()
    found = [t for t in templates if getattr(t, "_attr", None) == name and hasattr(t, "_overload_func")]
    return [(t._overload_func, t.is_method) for t in found if not t._overload_func.__module__.startswith("numba.")]
