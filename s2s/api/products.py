"""Products of a Jacobian or a Hessian with a vector."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from s2s.api import shortcuts
from s2s.api.arguments import Size, ceiling, chosen, one_for_each
from s2s.api.in_compiled_code import is_product
from s2s.api.tangents import product
from s2s.checkpoint.budget import Budget
from s2s.host import derivatives
from s2s.host.table import starts_level

Argnums = int | Sequence[int] | None


@starts_level
def vjp(
    f: Callable[..., Any], *args: Any, argnums: Argnums = None, memory: Size = None, progress: bool = False
) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """Call `f(*args)`, and return its value and its pullback.

    `pullback(cotangent)` takes a tree like the value, and gives one adjoint for each entry of `argnums`, which by
    default is every argument that holds floats. It can be called again, whatever has become of the arguments.
    `memory` and `progress` are as for `grad`.
    """
    budget = Budget.of(ceiling(memory), progress) if memory is not None or progress else None
    return derivatives.pullback(f, args, {}, chosen(f, args, argnums), budget=budget)


@starts_level
def jvp(
    f: Callable[..., Any], args: Sequence[Any], tangents: Sequence[Any], argnums: Argnums = None
) -> tuple[Any, Any]:
    """Call `f(*args)`, and return its value and the value's tangent.

    `tangents` has one tree for each entry of `argnums`, which by default is every argument that holds floats.
    """
    if (found := shortcuts.attempt(f, args, tangents, argnums, False)) is not None:
        return found
    positions = chosen(f, args, argnums)
    args, tangents = tuple(args), one_for_each(tangents, positions, "tangents")
    return product(f, args, positions, tangents, argnums, False) or derivatives.pushforward(
        f, args, {}, positions, tangents
    )


@starts_level
def hvp(f: Callable[..., Any], args: Sequence[Any], vectors: Sequence[Any], argnums: Argnums = None) -> tuple[Any, ...]:
    """The product of the Hessian of `f` at `args` with `vectors`: one tree for each entry of `argnums`."""
    if (found := shortcuts.attempt(f, args, vectors, argnums, True)) is not None:
        return found
    positions = chosen(f, args, argnums)
    args, vectors = tuple(args), one_for_each(vectors, positions, "vectors")
    if (found := product(f, args, positions, vectors, argnums, True)) is not None:
        return found
    gradient = functools.update_wrapper(functools.partial(_gradient, f, positions), f, updated=())
    return derivatives.pushforward(gradient, args, {}, positions, vectors)[1]


@starts_level
def _gradient(f: Callable[..., Any], positions: tuple[int, ...], *args: Any) -> tuple[Any, ...]:
    return derivatives.value_and_gradient(f, args, {}, positions)[1]


is_product(jvp, second=False)
is_product(hvp, second=True)
