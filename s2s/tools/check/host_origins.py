"""Finds the line of plain Python where a NaN or an infinity in its derivative first arose.

The call is recorded with the line of each step. Then ever shorter parts of the tape are reversed, to find the first
step that leaves an adjoint which is not finite.
"""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from s2s.compiler import arguments
from s2s.errors import Error, Span
from s2s.host import derivatives, trees
from s2s.host.boundary import Boundary
from s2s.host.origin import located
from s2s.host.reverse import Reverse
from s2s.tools.check.objective import leaves
from s2s.tools.check.origins import IN_DERIVATIVE, IN_VALUE, Origin, compiled_origin
from s2s.tools.effects import rehearsal


class _Tape(list[Any]):
    """Notes the user's line for each step."""

    def __init__(self) -> None:
        self.lines: list[Span | None] = []

    def append(self, step: Any) -> None:
        self.lines.append(located(Error("")).span)
        super().append(step)


class _Watched(Reverse):
    def __init__(self) -> None:
        super().__init__(reusable=True)
        self.tape: Any = _Tape()
        self.values: list[tuple[Origin, Any]] = []  # where an active value was not finite, and its shadow
        self.inside: dict[int, Origin] = {}  # by step, what a compiled call has to say

    def new_shadow(self, result: Any) -> Any:
        shadow = super().new_shadow(result)
        if not np.all(np.isfinite(result)):
            self.values.append((Origin(located(Error("")).span, IN_VALUE), shadow))
        return shadow

    def calling(self, function: Any, args: tuple[Any, ...]) -> None:
        active = [k for k, arg in enumerate(args) if any(self.find(leaf) is not None for leaf in trees.leaves(arg))]
        with contextlib.suppress(Error):
            if not arguments.is_variadic(function) and (origin := compiled_origin(function, args, active)):
                self.inside[len(self.tape)] = origin
                self.values += [(origin, 1.0)] * (origin.cause is not IN_DERIVATIVE)


def host_origin(f: Any, args: Sequence[Any], active: Sequence[int]) -> Origin | None:
    level = _Watched()
    boundary = Boundary(level, f)
    with rehearsal(tuple(args)) as copies:
        try:
            admitted = tuple(boundary.admit(arg, []) if k in active else arg for k, arg in enumerate(copies))
            result = boundary.run_recorded(admitted, {})
            outputs = derivatives.shadows_of(boundary, result)
        finally:
            level.close()
        tape = level.tape

        def spoilt(count: int) -> bool:
            level.clear()
            for shadow in (shadow for shadow in outputs if shadow is not None):
                level.accumulate(shadow, 1.0)
            level.tape = tape[len(tape) - count :]
            level.sweep()
            adjoints = (*(slot.shadow for slot in level.slots), *map(_floats, level.shadows))
            return not all(np.all(np.isfinite(adjoint)) for adjoint in adjoints if adjoint is not None)

        step = len(tape) - bisect.bisect_left(range(len(tape) + 1), True, key=spoilt)
        if level.values and not all(np.all(np.isfinite(leaf.like)) for leaf in leaves(result)):
            spoilt(len(tape))  # a value that the result does not use gets no adjoint
            used = (origin for origin, shadow in level.values if np.any(getattr(shadow, "shadow", shadow)))
            return next(used, level.values[0][0])
    return None if step < 0 else level.inside.get(step) or Origin(tape.lines[step], IN_DERIVATIVE)


def _floats(shadow: np.ndarray) -> np.ndarray:
    """A shadow that is kept as bytes holds doubles or singles. A double that is not finite shows in its upper half."""
    return shadow.view(np.float64) if shadow.dtype == np.uint8 and shadow.size % 8 == 0 else shadow
