"""The compiled gradients of one jitted function, one for each list of argument types."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numba
import numpy as np
from numba import types

from s2s import numba_internals
from s2s.backends.loader import load
from s2s.checkpoint.allowance import OVERFLOW, fallback_budget
from s2s.checkpoint.budget import Budget
from s2s.checkpoint.effects import tapped
from s2s.compiler import arguments
from s2s.compiler.checkpointed import checkpointed
from s2s.compiler.copies import Copier
from s2s.compiler.frozen import Frozen
from s2s.compiler.gradients import Argnums, Gradient, gradient_module, with_scalar_result
from s2s.compiler.leftovers import needs_tidying, tidied
from s2s.compiler.overflow import Watch
from s2s.compiler.pipeline import Mode, Primal, compiling, lower
from s2s.errors import Error, Span, unmasked
from s2s.ir.types import is_reference
from s2s.runtime.shapes import NO_FIT
from s2s.settings import jit_disabled

Entry = Callable[..., tuple[Any, Any]]
STALE: Any = object()
_TABLES: weakref.WeakKeyDictionary[Any, dict[Hashable, dict[Hashable, Entry]]] = weakref.WeakKeyDictionary()


@functools.cache
def _usual(disabled: bool) -> Mode:
    """The defaults depend on whether compiling is disabled."""
    return Mode()


class Gradients:
    """Calling it with one value for each parameter gives `(result, gradient)`."""

    def __init__(self, dispatcher: Any, argnums: Argnums, has_aux: bool, mode: Mode | None = None) -> None:
        disabled = jit_disabled()
        self.dispatcher, self.argnums, self.has_aux, self.mode = dispatcher, argnums, has_aux, mode or _usual(disabled)
        self.entries = _TABLES.setdefault(dispatcher, {}).setdefault((argnums, has_aux, self.mode, disabled), {})

    def __call__(self, args: tuple[Any, ...]) -> tuple[Any, Any]:
        try:
            key = numba_internals.fingerprint(args)
        except (ValueError, TypeError):
            key = arguments.types_of(self.dispatcher, args)
        entry = self.entries.get(key)
        try:
            result = STALE if entry is None else entry(*args)
            if result is STALE:
                entry = self.entries[key] = self._compile(args)
                result = entry(*args)
        except SystemError as error:
            raise unmasked(error) from None
        return result

    def within(self, budget: Budget, args: tuple[Any, ...]) -> tuple[Any, Any]:
        """The same under a ceiling. The result means nothing if the budget has failed."""
        try:
            key = numba_internals.fingerprint(args), budget.progress is not None
        except (ValueError, TypeError):
            key = arguments.types_of(self.dispatcher, args), budget.progress is not None
        entry = self.entries.get(key)
        with budget.spending():
            result = STALE if entry is None else entry(*args)
            if result is STALE:
                entry = self.entries[key] = self._compile(args, budget)
                result = entry(*args)
        return result

    def _compile(self, args: tuple[Any, ...], budget: Budget | None = None) -> Entry:
        kinds = arguments.types_of(self.dispatcher, args)
        with compiling():
            eager = budget is None and self.mode.tuned and self.mode.vectors != "never"
            may_stretch = self.mode.stretches or any(map(_is_row_or_column, arguments.leaves(args)))
            primal = lower(self.dispatcher, kinds, self.mode, attempt=eager and not may_stretch)
            primal = with_scalar_result(primal, self.has_aux)
            attempt = eager and not self.mode.guarded
            gradient = gradient_module(primal, self.argnums, self.has_aux, self.mode, attempt=attempt)
            if budget is None:
                entry = compiled(load(gradient.module)[0], kinds, self.dispatcher)
                if watch := Watch.of(primal, gradient.adjoints):
                    entry = self._watched(entry, watch)
                elif needs_tidying(primal, gradient.module):
                    entry = tidied(entry)
                entry = self._or_guarded(entry) if gradient.unguarded else entry
                entry = self._or_stretching(entry) if primal.presumes else entry
            else:
                adjoints = checkpointed(gradient.adjoints, primal.root, self.mode, budget.progress is not None)
                module = gradient_module(primal, self.argnums, self.has_aux, self.mode, adjoints).module
                entry = adjoints.runner(compiled(load(module)[0], kinds, self.dispatcher))
        entry = _checking_overlap(_with_single_precision(entry, kinds, self.argnums), primal, gradient)
        if check := Frozen(primal).expect(self.dispatcher, args):
            with contextlib.ExitStack() as undo:
                copies = Copier(undo)(args)
                check(entry(*copies)[0], copies)
        hold = primal.assumptions.hold
        if not (primal.assumptions.readers or primal.assumptions.contents):
            return entry
        return lambda *args: entry(*args) if hold() else STALE

    def _watched(self, entry: Entry, watch: Watch) -> Entry:
        dispatcher, options = weakref.ref(self.dispatcher), (self.argnums, self.has_aux, self.mode)

        def call(*args: Any) -> tuple[Any, Any]:
            result, printed = watch.run(entry, args)
            if result is OVERFLOW:
                with fallback_budget() as budget, tapped(printed):
                    return Gradients(dispatcher(), *options).within(budget, args)
            return result

        return call

    def _or_guarded(self, entry: Callable[..., Any]) -> Entry:
        """The first call decides whether attempts are worth making, so that equal calls always take the same way."""
        dispatcher, options = weakref.ref(self.dispatcher), (self.argnums, self.has_aux)
        mode, verdicts = replace(self.mode, guarded=True), dict[str, bool]()

        def call(*args: Any) -> tuple[Any, Any]:
            if not verdicts.get("hopeless"):
                out = entry(*args)
                failed = any(out[2:])  # an attempt that ran out of memory has been replaced already
                if not (verdicts.setdefault("hopeless", failed) or failed):
                    return out[:2]
            return Gradients(dispatcher(), *options, mode)(args)

        return call

    def _or_stretching(self, entry: Entry) -> Entry:
        """As there, the first call decides. If shapes are at fault, the general form says how."""
        dispatcher, options = weakref.ref(self.dispatcher), (self.argnums, self.has_aux)
        mode, verdicts = replace(self.mode, stretches=True), dict[str, bool]()

        def call(*args: Any) -> tuple[Any, Any]:
            if not verdicts.get("hopeless"):
                try:
                    out = entry(*args)
                except ValueError as error:
                    if error.args != (NO_FIT,):
                        raise
                    verdicts.setdefault("hopeless", True)
                else:
                    verdicts.setdefault("hopeless", False)
                    return out
            return Gradients(dispatcher(), *options, mode)(args)

        return call


def _is_row_or_column(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 1 and 1 in value.shape


def compiled(function: Any, kinds: tuple[Any, ...], source: Any) -> Callable[..., Any]:
    """The machine code of a generated function, with no dispatch in front of it."""
    if not numba_internals.is_jitted(function):
        return function
    try:
        return numba_internals.entry_point(function, kinds)
    except numba.NumbaError as error:
        raise Error(
            f"Numba cannot compile the derivative of `{source.__name__}`",
            "Check that a plain call works. If it does, this is a fault of s2s: please report it.",
            Span.of(source),
        ) from error


def _with_single_precision(entry: Entry, kinds: tuple[Any, ...], argnums: Argnums) -> Entry:
    """Numba hands a float32 scalar to Python as a float, but a gradient has the type of its input."""

    def chosen(items: Any) -> Any:
        return tuple(items[k] for k in argnums) if isinstance(argnums, tuple) else items[argnums]

    def has_single(kind: Any) -> bool:
        return (
            any(map(has_single, kind))
            if isinstance(kind, (tuple, types.BaseTuple))
            else kind in (types.float32, types.complex64)
        )

    def restore(gradient: Any, given: Any) -> Any:
        if not isinstance(given, tuple):
            return type(given)(gradient) if isinstance(given, (np.float32, np.complex64)) else gradient
        items = map(restore, gradient, given)
        return type(given)(*items) if hasattr(given, "_fields") else tuple(items)

    def call(*args: Any) -> tuple[Any, Any]:
        result, gradient = entry(*args)
        return result, restore(gradient, chosen(args))

    return call if has_single(chosen(kinds)) else entry


def _checking_overlap(entry: Entry, primal: Primal, gradient: Gradient) -> Entry:
    """Each argument is a variable of its own, which has no meaning once a write to one changes another."""
    params, places = primal.function.params, arguments.dynamic_leaves(primal.kinds)
    memory = [k for k, param in enumerate(params) if is_reference(param.type)]
    pairs = [
        (a, b) for a in sorted(gradient.written) for b in memory if b != a and not (b in gradient.written and b < a)
    ]
    nested = any(isinstance(kind, types.BaseTuple) for kind in primal.kinds)

    def call(*args: Any) -> tuple[Any, Any]:
        values = arguments.leaves(args) if nested else args
        for a, b in pairs:
            if arguments.share_memory(values[places[a]], values[places[b]]):
                raise arguments.overlap_refusal(primal.function, primal.root.name, a, b)
        return entry(*args)

    return call if pairs else entry
