"""Repeats a Jacobian that took one sweep, with little Python between the call and the machine code."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from s2s.api.linear_maps import Compiled
from s2s.compiler import arguments
from s2s.host.level import current
from s2s.numba_internals import fingerprint
from s2s.rules.custom import RULES
from s2s.settings import jit_disabled


class Repeat:
    """The sweep of `compiled`, which is a call of `f` with no wrapper, keyword or default, for other arguments."""

    def __init__(self, f: Any, compiled: Compiled) -> None:
        self.inputs, self._sweep, self._places = compiled.inputs, compiled.again, compiled.places
        self._functions, self._hold = (f, compiled.call.function), compiled.source.primal.assumptions.hold
        self._key = self._key_of(compiled.call.args, arguments.leaves(compiled.call.args))

    def _key_of(self, args: tuple[Any, ...], flat: list[Any]) -> Hashable:
        active = [(type(flat[k]), getattr(flat[k], "shape", None)) for k in self._places]
        return fingerprint(args), *active, jit_disabled()

    def __call__(self, args: tuple[Any, ...]) -> np.ndarray | None:
        """The tangents of the result, one array for each direction. None if the call must take the long way."""
        if current() is not None or id(self._functions[0]) in RULES or id(self._functions[1]) in RULES:
            return None
        flat = arguments.leaves(args)
        try:
            alike = self._key_of(args, flat) == self._key
        except Exception:  # too few arguments, or Numba has no type for one, which it says in several ways
            return None
        return self._sweep(flat) if alike and self._hold() else None
