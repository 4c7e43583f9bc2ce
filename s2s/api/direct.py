"""Finds the calls that the compiler can differentiate alone. The recorder takes every other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from s2s.api import argnums
from s2s.api.gradients import Derivative
from s2s.compiler import arguments
from s2s.compiler.lowered import Lowered, lowered
from s2s.compiler.rebuilt import first_built
from s2s.errors import Error
from s2s.host.arithmetic import is_float
from s2s.host.derivatives import is_nested
from s2s.host.forwarding import innermost_call
from s2s.numba_internals import is_jitted
from s2s.rules.custom import RULES


class Direct(NamedTuple):
    """A call of a jitted function, or of its gradient."""

    function: Any
    args: tuple[Any, ...]  # one for each parameter
    positions: tuple[int, ...]  # of the active arguments
    gradient: argnums.Argnums | None

    def source(self) -> Lowered:
        found = lowered(self.function, self.args)
        return found if self.gradient is None else found.gradient(self.gradient)

    def places(self) -> tuple[int, ...]:
        """Where the float leaves of the active arguments lie among the leaves of all."""
        starts = [0]
        for arg in self.args:
            starts.append(starts[-1] + (len(arguments.leaves(arg)) if isinstance(arg, tuple) else 1))
        flat = arguments.leaves(self.args)
        return tuple(at for k in self.positions for at in range(starts[k], starts[k + 1]) if is_float(flat[at]))


def direct(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any], positions: Sequence[int]) -> Direct | None:
    """Sees through a wrapper that only hands each active argument, once, to a jitted function or its gradient."""
    if not all(map(_is_plain, arguments.leaves(tuple(args[k] for k in positions)))):
        return None
    if not (is_jitted(f) or isinstance(f, Derivative)):
        return _through_wrapper(f, args, kwargs, positions)
    function, gradient = f.of_jitted() if isinstance(f, Derivative) else (f, None)
    if function is None or id(f) in RULES or id(function) in RULES or is_nested(args, kwargs):
        return None
    code, given = function.py_func.__code__, len(args) + len(kwargs)
    variadic = arguments.is_variadic(function)
    if variadic and (gradient is not None or max(positions, default=0) >= code.co_argcount):
        return None
    if kwargs or variadic or len(args) != code.co_argcount + code.co_kwonlyargcount:
        args = arguments.bound(function, args, kwargs)
    if gradient is not None:
        gradient = argnums.within(
            gradient, given if min(argnums.listed(gradient), default=0) < 0 else len(args), function
        )
        if not all(map(_is_plain, arguments.leaves(tuple(args[k] for k in argnums.listed(gradient))))):
            return None
    try:
        fits = not lowered(function, args).has_containers
    except Error:  # the recorder may find another way, and if not, gives the same refusal
        fits = False
    return Direct(function, args, tuple(positions), gradient) if fits else None


def _through_wrapper(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any], positions: Sequence[int]) -> Direct | None:
    markers = {k: object() for k in positions}
    inner, values, keywords = innermost_call(f, tuple(markers.get(k, arg) for k, arg in enumerate(args)), kwargs)
    function = inner.of_jitted()[0] if isinstance(inner, Derivative) else inner
    if not is_jitted(function) or arguments.is_variadic(function):
        return None
    values = arguments.bound(function, values, keywords) if keywords else values
    real = {id(marker): args[k] for k, marker in markers.items()}
    places, flat = {id(value): k for k, value in enumerate(values) if id(value) in real}, arguments.leaves(values)
    if not sum(id(leaf) in real for leaf in flat) == len(places) == len(real):
        return None
    if any(isinstance(leaf, (list, dict)) for leaf in flat):  # it may hold a marker
        return None
    values = tuple(real.get(id(value), value) for value in values)
    return direct(first_built(inner) if is_jitted(inner) else inner, values, {}, [places[key] for key in real])


def _is_plain(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray):
        return type(leaf) is np.ndarray and leaf.dtype.kind != "V"
    return leaf is None or isinstance(leaf, (int, float, complex, str, np.number, np.bool_)) or is_jitted(leaf)
