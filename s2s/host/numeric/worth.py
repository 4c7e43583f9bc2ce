"""Decides when a translation is worth compiling, by running it as Python on copies until it has done enough."""

from __future__ import annotations

import functools
import itertools
import math
import sys
from collections import defaultdict
from typing import Any

import numpy as np

from s2s.compiler.arguments import leaves
from s2s.host.kernels import written_by
from s2s.host.numeric import jitted
from s2s.host.numeric.guards import GUARDS
from s2s.host.numeric.kinds import Untranslatable
from s2s.host.numeric.translations import Translation
from s2s.host.searches.paths import Paths
from s2s.numba_internals import is_jitted

MANY_CALLS = 64  # of jitted functions, in one call. Their sweeps must be compiled anyway, so the loop may as well be.
_SHORT = 1 << 17  # elements. Recording costs a longer call little, and tells its adjoint which arrays overlap.
_MOST_TRIALS = 8
_WATCHED = 200  # turns of each loop


class _Verdict(Exception):
    pass


def is_worth_compiling(translation: Translation, inputs: list[Any], enough: int) -> bool:
    """`enough` is a number of turns."""
    if not translation.outsiders:
        return _Trial(translation, enough).run(inputs)
    # This trial may cost as much as a plain call, so it is not repeated.
    trials, before = translation.trials, translation.turns
    sizes = tuple(value if isinstance(value, int | np.integer) else np.shape(value) for value in inputs)
    if sizes in trials or len(trials) >= _MOST_TRIALS:
        translation.turns += trials.get(sizes, min(trials.values()))
        return translation.turns > before and translation.turns >= enough
    trial = _Trial(translation, enough)
    verdict = trial.run(inputs)
    trials[sizes] = 0 if trial.is_long else translation.turns - before
    return verdict


class _Trial:
    def __init__(self, translation: Translation, enough: int) -> None:
        self.translation, self.enough, self.calls, self.is_long = translation, enough, 0, False
        self.loops: dict[Any, Paths] = defaultdict(Paths)
        self.watched: dict[Any, int] = defaultdict(int)  # turns

    def run(self, inputs: list[Any]) -> bool:
        outsiders, written = self.translation.outsiders, self.translation.written
        space: dict[str, Any] = {"np": np, "math": math, "tick": self.tick}
        space |= {name: getattr(guard, "py_func", guard) for name, guard in GUARDS.items()}
        space |= {name: functools.partial(self.call, f) if is_jitted(f) else f for name, f in outsiders.items()}
        exec(self.translation.text, space)
        try:
            with np.errstate(all="ignore"):
                space["entry"](*[value.copy("K") if k in written else value for k, value in enumerate(inputs)])
        except Exception as error:
            return isinstance(error, _Verdict) and not self.is_long
        return False

    def tick(self) -> None:
        self.translation.turns += 1
        frame = sys._getframe(1)
        place = frame.f_code.co_name, frame.f_lasti
        self.watched[place] += 1
        if self.watched[place] <= _WATCHED:
            paths, steered = self.loops[place], self.translation.steered
            if any(paths[k].divides() or (paths[k].settles() and k in steered) for k in paths.visit(frame)):
                self.translation.text = ""  # it may be a search, which only the recorder can judge
                raise Untranslatable
        if self.translation.turns >= self.enough:
            raise _Verdict

    def call(self, function: Any, *given: Any) -> Any:
        """Jitted functions are only counted, unless the code needs what one of them returns."""
        args = _bare(given)
        result = jitted.rehearse(function, args) if self.translation.uses_results else None
        filled = [*itertools.compress(leaves(args), written_by(function, args)), *leaves(result)]
        self.calls, self.is_long = self.calls + 1, any(getattr(value, "size", 1) > _SHORT for value in filled)
        if self.is_long or self.calls >= MANY_CALLS:
            raise _Verdict
        return result


def _bare(value: Any) -> Any:
    """Arguments with each jitted function in the place of its stand-in."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_bare, value))
    return value.args[0] if type(value) is functools.partial else value
