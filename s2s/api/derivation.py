"""The adjoint of a compiled function for given types, as `source`, `explain` and generated modules all take it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from s2s.api import argnums as positions
from s2s.compiler import arguments
from s2s.compiler.checkpointed_source import bounded_module
from s2s.compiler.crossings import crossing_for
from s2s.compiler.forward import tangent_module
from s2s.compiler.gradients import active_positions, gradient_module, is_real_scalar
from s2s.compiler.pairs import Sweeps, pair_module
from s2s.compiler.pipeline import Mode, Primal, compiling, lower
from s2s.differentiate.statements import has_derivative
from s2s.emit.module import Module
from s2s.errors import Error, Span
from s2s.frontend.functions import signature_of
from s2s.frontend.layouts import holds_bundle
from s2s.ir.types import Type
from s2s.numba_internals import is_jitted
from s2s.rules.custom import RULES


class _Default(int):
    pass


DEFAULT = _Default(0)
"""The default of `argnums`: the first argument for a gradient, and every float for a pair of sweeps."""


@dataclass(frozen=True)
class Derivation:
    primal: Primal
    argnums: positions.Argnums
    module: Module
    written: frozenset[int]  # the parameters of the IR function that a call may overwrite
    sweeps: Sweeps | None  # None for a gradient or a tangent

    @property
    def arguments(self) -> tuple[int, ...]:
        return positions.listed(self.argnums)


def check_compiled(f: Any) -> None:
    name = getattr(f, "__name__", type(f).__name__)
    if id(f) in RULES:
        raise Error(f"`{name}` has a custom rule, so it has no generated adjoint", "Read the rule.", Span.of(f))
    if not is_jitted(f):
        raise Error(
            f"`{name}` is not compiled, so it has no generated adjoint",
            "Give it `@numba.njit`, or name a compiled function that it calls.",
            Span.of(f),
        )


def check_ceiling_shows(f: Any, memory: Any) -> None:
    """Only the loops of a jitted function are written out with their schedule."""
    if memory is not None and not is_jitted(f):
        cause = "what a ceiling does can be shown only for a function with `@numba.njit`"
        raise Error(cause, "Leave `memory=` out, or name a compiled function that holds the loop.", Span.of(f))


def types_for(f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Type, ...]:
    check_compiled(f)
    return arguments.types_of(f, arguments.bound(f, args, kwargs))


def derive(
    f: Any, kinds: Sequence[Type], argnums: Any, mode: Mode, apart: bool = False, memory: int | None = None
) -> Derivation:
    """A gradient if `f` returns a real scalar, else two sweeps. `apart` is as for `pair_module`."""
    check_compiled(f)
    with compiling(), _packed_calls_refused(f, kinds):
        primal = lower(f, kinds, mode)
        scalar = is_real_scalar(primal.result)
        chosen = _chosen(f, primal, argnums)
        if scalar:
            gradient = gradient_module(primal, chosen, False, mode)
            module = gradient.module if memory is None else bounded_module(primal, chosen, gradient, mode, memory)
            return Derivation(primal, chosen, module, gradient.written, None)
        if memory is not None:
            cause = f"`{f.__name__}` returns no real scalar, and only a gradient is written out with a ceiling"
            raise Error(cause, "Use s2s.vjp with memory=, or write out a loss that calls it.", Span.of(f))
        sweeps = pair_module(primal, active_positions(primal, positions.listed(chosen)), mode, apart=apart)
        return Derivation(primal, chosen, sweeps.module, sweeps.written, sweeps)


def derive_tangent(f: Any, kinds: Sequence[Type], argnums: Any, mode: Mode) -> Derivation:
    """A module that defines `jvp_NAME(*args, *tangents) -> (value, tangent)`, with a tangent for each of `argnums`."""
    check_compiled(f)
    with compiling(), _packed_calls_refused(f, kinds):
        primal = lower(f, kinds, mode)
        chosen = _chosen(f, primal, argnums)
        made = tangent_module(primal, positions.listed(chosen), mode)
        return Derivation(primal, chosen, made.module, made.written, None)


@contextlib.contextmanager
def _packed_calls_refused(f: Any, kinds: Sequence[Type]) -> Iterator[None]:
    """A call that Python must pack first has a derivative, but no source that takes the user's own arguments."""
    try:
        yield
    except Error:
        holders = [
            name for name, kind in zip(signature_of(f.py_func).parameters, kinds, strict=True) if holds_bundle(kind)
        ]
        if not holders or crossing_for(f, kinds) is None:
            raise
        raise Error(
            f"`{holders[0]}` is a container of floats, which s2s takes apart in Python at each call, so the derivative "
            f"of `{f.__name__}` is no one piece of source",
            "s2s.grad and s2s.check_grad take it as it is. To read or store the derivative, pass arrays and tuples.",
            Span.of(f),
        ) from None


def _chosen(f: Any, primal: Primal, argnums: Any) -> positions.Argnums:
    count, params = len(primal.kinds), primal.function.params
    if argnums is None or (argnums is DEFAULT and not is_real_scalar(primal.result)):
        argnums = [k for k in range(count) if any(has_derivative(params[p].type) for p in primal.positions(k))]
    return positions.within(positions.checked(argnums, f), count, f)
