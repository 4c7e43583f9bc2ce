"""Numba's type inference, asked about one call or one value at a time.

`within` is the typing context that Numba hands to a typer. Without it the CPU's answers.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import errors, typing, utils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.target_extension import target_registry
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


def _in_order(templates: Iterable[Any], target: str) -> list[Any]:
    """As Numba tries them: none of another target's, and those of this one before the generic ones."""
    try:
        return utils.order_by_target_specificity(target_registry[target], list(templates))
    except errors.UnsupportedError:
        return []


def overload_implementations(function_type: Any, target: str = "cpu") -> list[tuple[Any, dict[str, Any]]]:
    """The candidates for a call, in order, each with its options. Given the types of the arguments, one that applies
    gives its implementation, or True if that is out of reach: Numba's own of a library function, or no `@overload`.
    """
    home = str(getattr(getattr(function_type, "typing_key", None), "__module__", "numpy"))
    library = home.partition(".")[0] in ("numpy", "numba", "builtins")

    def is_open(template: Any) -> bool:
        return _is_foreign(template) if library else hasattr(template, "_overload_func")

    def candidate(template: Any) -> Any:
        ask = getattr(template, "_overload_func", lambda *kinds, **named: template(_context()).apply(kinds, named))
        return ask if is_open(template) else lambda *kinds, **named: ask(*kinds, **named) and True

    found = _in_order(getattr(function_type, "templates", ()), target)
    while found and not is_open(found[-1]):
        found.pop()
    return [(candidate(t), {**_own_options(t), "prefer_literal": t.prefer_literal}) for t in found]


def _own_options(template: Any) -> dict[str, Any]:
    """An overload that is always inlined becomes the caller's code, so its own options play no part."""
    return template._jit_options if hasattr(template, "_jit_options") and not template._inline.is_always_inline else {}


def _is_foreign(template: Any) -> bool:
    return hasattr(template, "_overload_func") and not str(template._overload_func.__module__).startswith("numba.")


def attribute_overloads(kind: Any, name: str) -> list[tuple[Any, bool]]:
    """The `@overload_attribute` and `@overload_method` functions from outside Numba, and which are methods."""
    templates = _context()._get_attribute_templates(kind) if kind is not None else ()
    found = _in_order((t for t in templates if getattr(t, "_attr", None) == name), "cpu")
    return [(t._overload_func, t.is_method) for t in found if _is_foreign(t)]
