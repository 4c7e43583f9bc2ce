"""Tries compiled code within an allowance of memory, and leaves no trace of it if it does not fit."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from s2s.checkpoint.budget import Budget, current, free_memory, under
from s2s.checkpoint.effects import Undo, tapped
from s2s.errors import Error
from s2s.runtime import allocator, guard

OVERFLOW: Any = object()
OWN_ARRAYS = 1 << 25  # what code may allocate beyond a ceiling before it is stopped

_SAFE_SHARE = 0.85
_SMALLEST = 1 << 24
_FRESH_FOR = 0.5  # seconds


class _Machine:
    allowance, until = 0, 0.0


def safe_allowance() -> int:
    """How much a call may take with no ceiling given."""
    if time.monotonic() > _Machine.until:
        _Machine.allowance = max(int(_SAFE_SHARE * free_memory()), _SMALLEST)
        _Machine.until = time.monotonic() + _FRESH_FOR
    return _Machine.allowance


def fallback_budget() -> Budget:
    """For after an overflow. What the attempt has given back may stay with the process, and can still be used."""
    return Budget.of(None, False, _Machine.allowance)


def attempt(
    function: Callable[..., Any], args: Sequence[Any], growth: int, undo: Undo | None, whole: bool = True
) -> Any:
    """The result, or `OVERFLOW` with the effects undone. The function must not call back into Python.

    `whole` says that `undo` leaves nothing that refers to what the call has allocated.
    """
    own = guard.own.guard
    own.call += 1
    own.used, own.resident, own.growth = allocator.state.used, 0, growth
    try:
        if undo is None or undo.lines is None:
            return function(*args)
        with tapped(undo.lines):
            return function(*args)
    except MemoryError:
        pass
    finally:
        own.growth = 0
    from s2s.runtime.census import reclaim

    if undo is not None:
        undo.restore()
    reclaim(own, whole)
    _Machine.until = 0.0
    return OVERFLOW


def run_with(loops: Sequence[Any], refusal: Error | None, function: Callable[..., Any], *args: Any) -> Any:
    """Call code whose loops are in this table. With a `refusal`, it has a loop that can only be stopped."""
    budget = current.budget
    assert budget is not None
    if refusal is None:
        with under(budget, loops):
            return function(*args)
    result = attempt(function, args, budget.limit + OWN_ARRAYS, None, whole=False)
    if result is OVERFLOW:
        raise refusal
    return result
