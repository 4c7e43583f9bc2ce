"""Decides when a translation is worth compiling, by running it as Python on copies until it has done enough."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from s2s.host.numeric import jitted
from s2s.host.numeric.guards import GUARDS
from s2s.numba_internals import is_jitted

WORTH_COMPILING = 10_000  # turns of its loops, over all calls: recording them takes about as long as compiling
MANY_CALLS = 64  # of jitted functions, in one call. Their sweeps must be compiled anyway, so the loop may as well be.
_SHORT = 1 << 17  # elements. Recording costs a longer call little, and tells its adjoint which arrays overlap.
_MOST_TRIALS = 8


class _Verdict(Exception):
    pass


class Worth:
    def __init__(self) -> None:
        self.turns = 0
        self.trials: dict[Hashable, int] = {}  # the turns of a call that runs jitted functions, by its sizes

    def is_reached(self, text: str, outside: dict[str, Any], inputs: list[Any], written: set[int]) -> bool:
        if not outside:
            return _Trial(self, outside).run(text, inputs, written)
        # Such a trial costs as much as a plain call, so it is not repeated.
        sizes = tuple(value if isinstance(value, int | np.integer) else np.shape(value) for value in inputs)
        if sizes in self.trials or len(self.trials) >= _MOST_TRIALS:
            turns = self.trials.get(sizes, min(self.trials.values()))
            self.turns += turns
            return turns > 0 and self.turns >= WORTH_COMPILING
        trial, before = _Trial(self, outside), self.turns
        reached = trial.run(text, inputs, written)
        self.trials[sizes] = 0 if trial.is_long else self.turns - before
        return reached


class _Trial:
    def __init__(self, worth: Worth, outside: dict[str, Any]) -> None:
        self.worth, self.outside, self.calls, self.is_long = worth, outside, 0, False

    def run(self, text: str, inputs: list[Any], written: set[int]) -> bool:
        space: dict[str, Any] = {"np": np, "math": math, "tick": self.tick}
        space |= {name: getattr(guard, "py_func", guard) for name, guard in GUARDS.items()}
        space |= {name: functools.partial(self.call, f) if is_jitted(f) else f for name, f in self.outside.items()}
        exec(text, space)
        try:
            with np.errstate(all="ignore"):
                space["entry"](*[value.copy("K") if k in written else value for k, value in enumerate(inputs)])
        except Exception as error:
            return isinstance(error, _Verdict) and not self.is_long
        return False

    def tick(self) -> None:
        self.worth.turns += 1
        if self.worth.turns >= WORTH_COMPILING:
            raise _Verdict

    def call(self, function: Any, *args: Any) -> Any:
        result, size = jitted.rehearse(function, _bare(args))
        self.calls, self.is_long = self.calls + 1, size > _SHORT
        if self.is_long or self.calls >= MANY_CALLS:
            raise _Verdict
        return result


def _bare(value: Any) -> Any:
    """Arguments with each jitted function in the place of its stand-in."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_bare, value))
    return value.args[0] if type(value) is functools.partial else value
