"""Numba freezes some constants without showing them, such as the contents of a global array. These checks see whether
they are still what the source says, which is what a derivative is made from.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from s2s import numba_internals
from s2s.analysis.effects import is_repeatable
from s2s.compiler import arguments
from s2s.compiler.copies import Copier
from s2s.compiler.pipeline import Primal
from s2s.errors import Error, Span

Check = Callable[[Any, tuple[Any, ...]], None]
"""Takes the result of the derivative's own call, and its arguments as that call has left them."""

_REMEDY = "Pass the value as an argument, or call .recompile() on the functions that read it."


def refuse_stale_code(primal: Primal) -> None:
    """This needs no arguments, but compiles each function that holds such a constant once more."""
    for (dispatcher, kinds), name in primal.assumptions.embedded.items():
        if _has_code(dispatcher, kinds) and numba_internals.embeds_stale_data(dispatcher, kinds):
            cause = f"`{name}`, or another constant of `{dispatcher.__name__}`, has changed since Numba froze it"
            raise Error(cause, _REMEDY, Span.of(dispatcher))


def _has_code(dispatcher: Any, kinds: tuple[Any, ...]) -> bool:
    compiled = numba_internals.is_jitted(dispatcher) and kinds in numba_internals.versions_of(dispatcher)
    return compiled and not dispatcher.stats.cache_hits


class Frozen:
    """Compares the first call of a derivative with a plain call, which is much cheaper than comparing code."""

    def __init__(self, primal: Primal) -> None:
        self.primal = primal
        self.pending = bool(primal.assumptions.unverified) and is_repeatable(primal.program)

    def expect(self, dispatcher: Any, args: tuple[Any, ...]) -> Check | None:
        """Make the plain call, on copies. `args` has one value for each parameter. None if there is no need."""
        if not self.pending or arguments.overlapping_arrays(arguments.leaves(args)):  # copies would not overlap
            return None
        if not numba_internals.compiled_for(dispatcher, self.primal.kinds):
            dispatcher = numba_internals.private_copy(dispatcher, checked=True)
        with contextlib.ExitStack() as undo:
            copies = Copier(undo)(args)
            spread = (*copies[:-1], *copies[-1]) if arguments.is_variadic(dispatcher) else copies
            try:
                result = dispatcher(*spread)
            except Exception:  # the derivative's call is to raise it, after the same effects
                return None
        return functools.partial(self._compare, (result, copies))

    def _compare(self, theirs: tuple[Any, Any], result: Any, args: tuple[Any, ...]) -> None:
        assumptions, given = self.primal.assumptions, list(filter(_is_float, arguments.leaves(args)))
        single = any(np.finfo(np.result_type(leaf)).bits < 64 for leaf in given)
        pairs = zip(arguments.leaves((result, args)), arguments.leaves(theirs), strict=False)
        unlike = [b for a, b in pairs if _is_float(a) and _is_float(b) and not _agree(a, b, 1e-3 if single else 1e-8)]
        # An array may differ where nothing was stored, and a point of zeros may hide a change. Then the code decides.
        readable = bool(assumptions.embedded) and all(_has_code(*version) for version in assumptions.embedded)
        if unlike and not (readable and all(map(np.ndim, unlike))):
            cause = f"{', '.join(f'`{name}`' for name in assumptions.unverified)} has changed since Numba froze it"
            raise Error(cause, _REMEDY, Span.of(next(iter(assumptions.unverified.values()))))
        if unlike or any(np.size(leaf) and not np.any(leaf) for leaf in list(filter(np.ndim, given)) or given):
            refuse_stale_code(self.primal)
        self.pending = False


def _is_float(leaf: Any) -> bool:
    return isinstance(leaf, (float, complex, np.generic, np.ndarray)) and np.result_type(leaf).kind in "fc"


def _agree(ours: Any, theirs: Any, share: float) -> bool:
    slack = share * (np.max(np.abs(theirs), initial=0, where=np.isfinite(theirs)) + 1e-4)
    return np.size(ours) == np.size(theirs) and np.allclose(np.ravel(ours), np.ravel(theirs), 0, slack, equal_nan=True)
