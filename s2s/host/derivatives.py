"""The derivatives of any Python callable, in both modes. The public functions are thin layers on these."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from s2s.checkpoint.budget import Budget
from s2s.device_arrays import is_device
from s2s.errors import Error, Span
from s2s.host import arithmetic, ceilings, compiled, custom, launches, measures, trees, vectorized  # noqa: F401
from s2s.host.arithmetic import is_float
from s2s.host.boundary import Boundary, mirrored
from s2s.host.forward import Forward
from s2s.host.level import Level, current
from s2s.host.origin import located, name_of
from s2s.host.peers import ALONE, together
from s2s.host.reach import touches
from s2s.host.reverse import Reverse
from s2s.host.searches import comparisons
from s2s.host.table import Args, Kwargs, Shadow, Slot, starts_level


class Pullback:
    """Maps the adjoint of a call's value to the adjoints of its active arguments."""

    def __init__(self, level: Reverse, value: Any, outputs: list[Any], arguments: Args, inputs: list[Shadow]) -> None:
        self.level, self.outputs, self.inputs, self.lock = level, outputs, inputs, threading.Lock()
        self.value, self.arguments = trees.mapped(trees.outline, value), arguments
        self.used, self.counts = False, True

    @starts_level
    def __call__(self, cotangent: Any) -> tuple[Any, ...]:
        return together(self.level, (), self._pull, cotangent)

    def rehearse(self) -> None:
        """Sweep once with adjoints of one, for what that may refuse."""
        with ceilings.spending(self.level):
            self.used = True
            for shadow in self.outputs:
                if shadow is not None:
                    self.level.accumulate(shadow, 1.0)
            self.level.sweep()

    def _pull(self, cotangent: Any) -> tuple[Any, ...]:
        if type(cotangent) is float and isinstance(self.value, float):
            seeds = [cotangent]
        else:
            seeds = [seed for _, seed in placed(trees.pairs(self.value, cotangent, "the cotangent", loose=True))]
        level = self.level
        with self.lock, ceilings.spending(level):
            level.stand_on(current())
            if self.used:
                level.clear()
            self.used = True
            for shadow, seed in zip(self.outputs, seeds, strict=True):
                if shadow is not None and seed is not None and self.counts:
                    level.accumulate(shadow, seed)
            return mirrored(level, self.arguments, measures.sweep(level, self.inputs), copy=level.reusable)


def placed(items: Iterator[Any]) -> list[Any]:
    """The items, or their refusal with the caller's line."""
    try:
        return list(items)
    except Error as error:
        raise located(error) from None


def shadows_of(boundary: Boundary, value: Any) -> list[Shadow | None]:
    """The shadows of the float leaves of a result."""
    level, shadows = boundary.level, []
    for leaf in (value,) if isinstance(value, float) else placed(trees.leaves(value)):
        if is_float(leaf):
            shadows.append(level.find(leaf))
        elif touches(level, (leaf,)):
            raise boundary.refusal(
                f"`{name_of(boundary.function)}` returns active data inside a {type(leaf).__name__}",
                "Return floats and arrays, or dicts, lists, tuples and dataclasses of them.",
            )
    if level.comparisons and shadows and all(shadow is None for shadow in shadows):
        if (error := comparisons.refusal(level)) is not None:
            raise located(error)
    return shadows


def _admitted(boundary: Boundary, args: Args, kwargs: Kwargs, argnums: Sequence[int]) -> tuple[Args, list[Shadow]]:
    values, shadows = list(args), list[Shadow]()
    try:
        for k in argnums:
            if not boundary.lend(args[k], (args[:k], args[k + 1 :], kwargs), shadows):
                values[k] = boundary.admit(args[k], shadows)
    except Error as error:
        raise located(error) from None
    return tuple(values), shadows


@starts_level
def pullback(
    function: Any,
    args: Args,
    kwargs: Kwargs,
    argnums: Sequence[int],
    has_aux: bool = False,
    reusable: bool = True,
    level: Reverse | None = None,
    budget: Budget | None = None,
) -> tuple[Any, Pullback]:
    """Call a function. With `has_aux` it returns a pair, and the pullback takes the adjoint of the first part."""
    level = level or Reverse(reusable)
    ceilings.prepare(level, budget)
    boundary = Boundary(level, function)
    try:
        values, inputs = _admitted(boundary, args, kwargs, argnums)
        outlines = trees.mapped(trees.outline, tuple(args[k] for k in argnums))
        result = ceilings.forward(level, boundary.run_recorded, values, kwargs)
        if has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
            raise boundary.refusal(
                f"`{name_of(function)}` returns {trees.describe(result)}, but has_aux=True needs a pair",
                "Return (value, aux).",
            )
        value = result[0] if has_aux else result
        counts = boundary.counts(value, is_loss=not reusable)
        pull = Pullback(level, value, shadows_of(boundary, value), outlines, inputs)
        pull.counts, has_searched = counts, level.later is not None
    except Error as error:  # other processes may be about to wait for this one
        level.peers.fail(error, ())
        raise
    finally:
        level.close()
    if has_searched and reusable and type(level) is Reverse and level.peers is ALONE and level.below is None:
        pull.rehearse()  # so that `vjp` refuses, and not only its pullback
    return result, pull


@starts_level
def value_and_gradient(
    function: Any,
    args: Args,
    kwargs: Kwargs,
    argnums: Sequence[int],
    has_aux: bool = False,
    budget: Budget | None = None,
) -> tuple[Any, tuple[Any, ...]]:
    """What the function returns, and one gradient for each of `argnums`."""
    result, pull = pullback(function, args, kwargs, argnums, has_aux, reusable=False, budget=budget)
    value = result[0] if has_aux else result
    if pull.counts and not is_real_scalar(value):
        raise located(
            Error(
                f"`{name_of(function)}` returns {trees.describe(value)}, but a gradient needs a real scalar",
                "Reduce the result to one real number, or use s2s.vjp or s2s.jacobian. To return more beside it, "
                "pass has_aux=True.",
                Span.of(function),
            )
        )
    return result, pull(1.0)


def compiled_calls(function: Any, args: Args, kwargs: Kwargs, argnums: Sequence[int]) -> list[tuple[Any, ...]]:
    """Call a function, and list the compiled calls that active data reaches."""
    level = Reverse()
    level.log = []
    boundary = Boundary(level, function)
    try:
        boundary.run_recorded(_admitted(boundary, args, kwargs, argnums)[0], kwargs)
    finally:
        level.close()
    return level.log


def is_nested(args: Args, kwargs: Kwargs) -> bool:
    """Whether another derivative is in progress, for which some of these arguments are active."""
    level = current()
    while level is not None and not touches(level, args, kwargs):
        level = level.below
    return level is not None


def is_real_scalar(value: Any) -> bool:
    if isinstance(value, (int, float)):
        return True
    if is_device(value):
        return not value.ndim and value.dtype.kind != "c"
    return isinstance(value, (np.number, np.ndarray)) and not value.ndim and value.dtype.kind != "c"


def seed(level: Level, shadow: Shadow, tangent: Any) -> None:
    if isinstance(shadow, Slot):
        shadow.shadow = level.lower(arithmetic.cast, tangent, shadow.value)
    elif tangent is not None:
        level.lower(arithmetic.store, shadow, ..., tangent)


@starts_level
def pushforward(function: Any, args: Args, kwargs: Kwargs, argnums: Sequence[int], tangents: Args) -> tuple[Any, Any]:
    """What the function returns, and its tangent."""
    level = Forward()
    boundary = Boundary(level, function)
    seeds = [
        part
        for k, tangent in zip(argnums, tangents, strict=True)
        for _, part in placed(trees.pairs(args[k], tangent, f"the tangent of argument {k}"))
    ]
    try:
        values, inputs = _admitted(boundary, args, kwargs, argnums)
        for shadow, tangent in zip(inputs, seeds, strict=True):
            seed(level, shadow, tangent)
        value = boundary.run_recorded(values, kwargs)
        return value, mirrored(level, value, shadows_of(boundary, value))
    finally:
        level.close()
