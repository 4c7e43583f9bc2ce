"""The safe default: an adjoint that runs out of memory is undone, and the checkpointed one runs in its place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types

from s2s.analysis.visible import visible
from s2s.checkpoint.allowance import OVERFLOW, attempt, safe_allowance
from s2s.checkpoint.effects import Lines, Undo
from s2s.compiler import arguments
from s2s.compiler.pipeline import Primal
from s2s.differentiate.adjoint import Adjoints
from s2s.differentiate.survey import survey
from s2s.errors import Error
from s2s.ir.nodes import Store
from s2s.ir.types import is_reference
from s2s.ir.walk import walk
from s2s.settings import jit_disabled

_MOST_REMEMBERED = 64


class Watch:
    """Runs an adjoint that has a time loop. Any other saves about as much as its arrays hold, and is not watched."""

    def __init__(self, primal: Primal, adjoints: Adjoints, loops: Sequence[Any]) -> None:
        program, does = adjoints.effects.program, adjoints.effects.behaviour[primal.root]
        self.span, self.seen = loops[0].at.span, visible(program, primal.root)
        adds = any(isinstance(s, Store) and s.add for function in program.values() for s in walk(function.body))
        owners = [k for k in range(len(primal.kinds)) for _ in primal.positions(k)]
        changed = does.writes if adds else does.writes & does.reads  # a second call writes the rest again
        self.arguments = sorted({owners[k] for k in changed})
        self.places: list[int] | None = None  # among the leaves, where each is one parameter
        if len(places := arguments.dynamic_leaves(primal.kinds)) == len(owners):
            self.places = [places[k] for k in sorted(changed) if is_reference(primal.function.params[k].type)]
        self.plain = not (changed or self.seen.prints or self.seen.draws or self.seen.unknown)
        self.nested = any(isinstance(kind, types.BaseTuple) for kind in primal.kinds)
        self.too_large: set[Any] = set()

    @staticmethod
    def of(primal: Primal, adjoints: Adjoints) -> Watch | None:
        loops = survey(adjoints).unbounded()
        return Watch(primal, adjoints, loops) if loops else None

    def run(self, entry: Callable[..., Any], args: Sequence[Any]) -> tuple[Any, Lines | None]:
        """The result. Or `OVERFLOW`, with the lines that the call has printed already."""
        if self.too_large and _outline(args) in self.too_large:
            return OVERFLOW, None
        undo, obstacle = (None, None) if self.plain else self._undo(args)
        result = attempt(entry, args, safe_allowance(), undo, obstacle is None, self.seen.unknown is None)
        if result is not OVERFLOW:
            return result, None
        if obstacle is not None:
            raise obstacle
        if len(self.too_large) < _MOST_REMEMBERED:
            self.too_large.add(_outline(args))
        return OVERFLOW, None if undo is None else undo.printed()

    def _undo(self, args: Sequence[Any]) -> tuple[Undo | None, Error | None]:
        seen, cause = self.seen, "this gradient does not fit in memory, and cannot start again with checkpoints"
        remedy = 'Give it a ceiling from the start, as in memory="1GB".'
        if seen.unknown is not None:
            return None, Error(f"{cause}: `{seen.culprit}` may have any effect", remedy, seen.unknown.at.span)
        if self.places is None:
            written = arguments.leaves(tuple(args[k] for k in self.arguments))
        else:
            flat = arguments.leaves(tuple(args)) if self.nested else args
            written = [flat[place] for place in self.places]
        if not Undo.covers(written):
            return None, Error(f"{cause}: it changes an argument that cannot be put back", remedy, self.span)
        return Undo(written, seen.prints, seen.draws, seen.draws and jit_disabled()), None


def _outline(args: Sequence[Any]) -> tuple[Any, ...]:
    """What the length of a loop usually depends on."""
    flat = arguments.leaves(tuple(args))
    return tuple(leaf if isinstance(leaf, (int, float, np.number)) else getattr(leaf, "shape", None) for leaf in flat)
