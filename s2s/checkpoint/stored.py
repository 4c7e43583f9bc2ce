"""Runs a checkpointed gradient that has been written out as source."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from s2s.checkpoint.budget import Budget, under
from s2s.checkpoint.loops import Loop, Steps
from s2s.errors import Error, Span
from s2s.runtime.stored.versions import machine_code


def described(place: tuple[str, int], versions: Sequence[Any], refusal: Any = None, **fields: Any) -> Loop:
    @functools.cache
    def steps(split: bool) -> Steps:
        sweeps, forward, reverse, kept, inner = versions[split]
        return Steps(loop, list(map(machine_code, sweeps, (forward, reverse))), kept, inner)

    error = refusal and Error(refusal[0], refusal[1], Span(*refusal[2]))
    interpreted = not hasattr(versions[0][0][0], "compile")
    loop = Loop(span=Span(*place), refusal=error, interpreted=interpreted, steps=steps, **fields)
    return loop


class Ceiling:
    """Stands for a jitted function whose loops need a budget."""

    def __init__(self, memory: int, function: Callable[..., Any], loops: Sequence[Loop]) -> None:
        self.memory, self.function, self.loops = memory, function, loops

    def __call__(self, *args: Any) -> Any:
        with Budget.of(self.memory) as budget, under(budget, self.loops):
            return self.function(*args)

    def compile(self, kinds: Sequence[Any]) -> Ceiling:
        return Ceiling(self.memory, machine_code(self.function, kinds), self.loops)
