"""`source`: the adjoint as Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from s2s.api import argnums as positions
from s2s.compiler import arguments
from s2s.compiler.gradients import active_positions, gradient_module, is_real_scalar
from s2s.compiler.pairs import pair_module
from s2s.compiler.pipeline import Mode, compiling, lower
from s2s.differentiate.statements import has_derivative
from s2s.errors import Error, Span
from s2s.numba_internals import is_jitted
from s2s.runtime.captures import capture


class _Default(int):
    """The default of `argnums`: the first argument for a gradient, and every float for a pair of sweeps."""


def source(
    f: Callable[..., Any],
    *args: Any,
    argnums: int | Sequence[int] | None = _Default(0),
    tuned: bool = False,
    **kwargs: Any,
) -> str:
    """The adjoint of a jitted function, for arguments of these types, as a module that runs. `f` is not called.

    If `f` returns a real scalar, the module defines `value_and_grad_NAME`. Otherwise it defines `NAME_forward` and
    `NAME_reverse`, in every argument that holds floats unless `argnums` says otherwise. `tuned` gives the form after
    scheduling, which is the one that runs.
    """
    if not is_jitted(f):
        raise Error(f"{f!r} is no jitted function", "Give it `@numba.njit`.", Span.of(f))
    kinds, mode = arguments.types_of(f, arguments.bound(f, args, kwargs)), Mode(tuned)
    with compiling():
        primal = lower(f, kinds, mode)
        scalar = is_real_scalar(primal.result)
        if argnums is None or (isinstance(argnums, _Default) and not scalar):
            params = primal.function.params
            argnums = [k for k in range(len(kinds)) if any(has_derivative(params[p].type) for p in primal.positions(k))]
        chosen = positions.within(positions.checked(argnums, f), len(kinds), f)
        if scalar:
            module = gradient_module(primal, chosen, False, mode).module
        else:
            module = pair_module(
                primal, active_positions(primal, chosen if isinstance(chosen, tuple) else [chosen]), mode
            ).module
    for key, value in module.captured.items():
        capture(key, value)
    return module.text
