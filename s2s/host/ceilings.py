"""Starts the trace: at once under a ceiling, and otherwise only when the tape is about to fill the memory."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from typing import Any

from s2s.checkpoint.budget import Budget, free_memory
from s2s.errors import Error
from s2s.host.origin import located
from s2s.host.reverse import Reverse

_INTERVAL = 0.05  # seconds between looks at the memory, so that a short call takes none
_LEFT = 0.45  # of what was free at the first look


def prepare(level: Reverse, budget: Budget | None) -> None:
    if budget is not None and level.below is not None:
        cause = "`memory=` and `progress=` are for first derivatives, and this one is inside another"
        raise located(Error(cause, "Leave them out of the inner derivative."))
    if budget is not None:
        _start(level, budget)
    elif level.below is None and type(level) is Reverse:
        level.gauge = _Gauge(level)


def forward(level: Reverse, run: Callable[..., Any], *args: Any) -> Any:
    """The forward sweep, or the refusal of a ceiling that it has shown to be too small."""
    try:
        result = run(*args)
        if level.tracer is not None:
            level.tracer.finish()
    except BaseException:
        if level.budget is not None:
            level.budget.abandon()
        raise
    if level.budget is not None and (level.budget.failed or level.reusable):
        level.budget.__exit__(None)
    return result


def spending(level: Reverse) -> Any:
    """The context of a reverse sweep."""
    if level.budget is not None and level.below is not None:
        cause = "this pullback is checkpointed, and is called inside another derivative"
        raise located(Error(cause, "Leave `memory=` out, or shorten the loop."))
    return level.budget or contextlib.nullcontext()


def _start(level: Reverse, budget: Budget) -> None:
    from s2s.host.trace.tracer import Tracer

    Tracer(level, budget)


class _Gauge:
    __slots__ = ("first", "level", "next")

    def __init__(self, level: Reverse) -> None:
        self.level, self.first, self.next = level, 0, time.monotonic() + _INTERVAL

    def __call__(self) -> None:
        if time.monotonic() > self.next:
            free = free_memory()
            self.first, self.next = self.first or free, time.monotonic() + _INTERVAL
            if free < _LEFT * self.first:
                _start(self.level, Budget.of(None))
