"""Tries compiled code within an allowance of memory, and leaves no trace of it if it does not fit."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2s.checkpoint.budget import Budget, current, free_memory, under
from s2s.checkpoint.effects import Undo, tapped
from s2s.errors import Error
from s2s.runtime import allocator, guard
from s2s.settings import jit_disabled

OVERFLOW: Any = object()
OWN_ARRAYS = 1 << 25  # what code may allocate beyond a ceiling before it is stopped

_SAFE_SHARE = 0.85
_SMALLEST = 1 << 24
_FRESH_FOR = 0.5  # seconds
_SCALARS = (int, float, complex, str, np.number, np.bool_, type(None))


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
    function: Callable[..., Any],
    args: Sequence[Any],
    growth: int,
    undo: Undo | None,
    whole: bool = True,
    tidy: bool = False,
) -> Any:
    """The result, or `OVERFLOW` with the effects undone. The function must not call back into Python.

    `whole` says that `undo` leaves nothing that refers to what the call has allocated. `tidy` is as for `tidily`.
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
    except Exception as error:
        if tidy:
            _tidy_after(error, args, own)
        raise
    finally:
        own.growth = 0
    from s2s.runtime.census import reclaim

    if undo is not None:
        undo.restore()
    reclaim(own, whole)
    _Machine.until = 0.0
    return OVERFLOW


def tidily(function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Call compiled code that has no unknown effects. If it raises, free what it has saved."""
    own = guard.own.guard
    own.call += 1
    own.growth = guard.UNLIMITED
    try:
        return function(*args)
    except Exception as error:
        _tidy_after(error, args, own)
        raise
    finally:
        own.growth = 0


def _tidy_after(error: Exception, args: Sequence[Any], failed: guard.Guard) -> None:
    """An array that the call has made lives on if the exception, or a container among the arguments, could hold it."""
    from s2s.runtime.census import reclaim

    if not jit_disabled():
        traceback.clear_frames(error.__traceback__)  # a signal's handler may raise when a frame has the results already
        reclaim(failed, _are(tuple(args), (*_SCALARS, np.ndarray)) and _are(error.args, _SCALARS))


def _are(value: Any, classes: tuple[type, ...]) -> bool:
    return all(_are(item, classes) for item in value) if isinstance(value, tuple) else isinstance(value, classes)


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
