"""Checks the `argnums` that users give."""

from __future__ import annotations

import numbers
from typing import Any

from s2s.errors import Error, Span

Argnums = int | tuple[int, ...]


def checked(argnums: Any, function: Any) -> Argnums:
    """An integer or a tuple of integers."""
    many = isinstance(argnums, (tuple, list, range))
    items = tuple(argnums) if many else (argnums,)
    if not all(isinstance(item, numbers.Integral) and not isinstance(item, bool) for item in items):
        raise Error(
            f"argnums={argnums!r} is no integer or tuple of integers",
            "Give positions, counting from 0.",
            Span.of(function),
        )
    return tuple(map(int, items)) if many else int(argnums)


def within(argnums: Argnums, count: int, function: Any) -> Argnums:
    """The same positions counted from the front, for a call with `count` arguments."""
    if isinstance(argnums, tuple):
        found = tuple(within(k, count, function) for k in argnums)
        if len(set(found)) < len(found):
            raise Error(f"argnums={argnums} names an argument twice", "Name each one once.", Span.of(function))
        return found  # type: ignore[return-value]
    if not -count <= argnums < count:
        cause = f"argnums names argument {argnums}, but the call has {count}"
        raise Error(cause, "Give positions among the arguments, counting from 0.", Span.of(function))
    return argnums % count


def listed(argnums: Argnums) -> tuple[int, ...]:
    return argnums if isinstance(argnums, tuple) else (argnums,)
