"""Custom rules, and `stop_gradient`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from s2s.api.arguments import check_callable
from s2s.errors import Error
from s2s.frontend import builtins
from s2s.frontend.custom import stopped
from s2s.host import trees
from s2s.host.arithmetic import fresh, is_float
from s2s.host.level import Level
from s2s.host.origin import located
from s2s.host.reach import touches
from s2s.host.table import Args, Kwargs, handles, transparent
from s2s.rules.custom import RULES, CustomRule


def defvjp(
    f: Callable[..., Any], forward: Callable[..., Any], backward: Callable[..., Any], *, writes: Sequence[int] = ()
) -> None:
    """Give `f` a rule for reverse mode. `f` itself is not changed.

    `forward(*args)` does what `f` does and returns `(value, saved)`. `backward(saved, cotangent)` returns a tuple with
    one adjoint for each argument, or None for zero.

    `writes` lists the arguments that `f` overwrites. For each, `backward` takes one more parameter, the adjoint of what
    the argument holds after the call, and returns the adjoint of what it held before.
    """
    _define(f, writes, forward=forward, backward=backward)


def defjvp(f: Callable[..., Any], rule: Callable[..., Any], *, writes: Sequence[int] = ()) -> None:
    """Give `f` a rule for forward mode. `f` itself is not changed.

    `rule(args, tangents)` does what `f` does and returns `(value, tangent)`. `writes` lists the arguments that `f`
    overwrites; the rule must overwrite their tangents to match.
    """
    _define(f, writes, tangent=rule)


def _define(function: Any, writes: Any, **parts: Any) -> None:
    for part in (function, *parts.values()):
        check_callable(part)
    if hasattr(function, "__func__"):
        raise located(
            Error("a rule is given to a bound method", "Give it to the class's function, which takes `self` first.")
        )
    writes = (writes,) if isinstance(writes, int) else tuple(writes)
    if not all(isinstance(k, int) and k >= 0 for k in writes) or len(set(writes)) < len(writes):
        raise located(Error(f"writes is {writes!r}", "Give the position of each overwritten argument, once."))
    rule = RULES.get(id(function), CustomRule(function))
    other = rule.forward if "tangent" in parts else rule.tangent
    if other is not None and rule.writes != writes:
        cause = f"writes is {writes!r}, but the rule for the other mode has {rule.writes!r}"
        raise located(Error(cause, "Give both the same."))
    RULES[id(function)] = dataclasses.replace(rule, writes=writes, **parts)


def stop_gradient(x: Any) -> Any:
    """A copy of a number, an array or a tree of them, which every derivative takes as constant."""
    return trees.mapped(_copy, x)


def _copy(leaf: Any) -> Any:
    return leaf.copy("K") if isinstance(leaf, np.ndarray) else fresh(leaf) if is_float(leaf) else leaf


@handles(stop_gradient, always=True)
def _stop(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    touches(level, args, kwargs)  # which notes a read of an argument under another name
    result = function(*args, **kwargs)
    if touches(level, (result,)):
        raise level.refuse(
            Error(
                "stop_gradient is given an object that holds active data and is not a tree",
                "Apply it to the arrays and numbers, or to dicts, lists, tuples and dataclasses of them.",
            )
        )
    return result


@overload(stop_gradient)
def _in_numba(x):  # type: ignore[no-untyped-def]  # Numba wants the same signature as the implementation's
    if isinstance(x, types.Array):
        return lambda x: x.copy()
    if not isinstance(x, types.BaseTuple) or not any(isinstance(k, (types.Array, types.BaseTuple)) for k in x):
        return lambda x: x
    if isinstance(x, types.BaseNamedTuple):
        kind = x.instance_class
        return lambda x: kind(*stop_gradient(x[:]))
    return lambda x: (stop_gradient(x[0]),) + stop_gradient(x[1:])


builtins.handles(stop_gradient)(stopped)
transparent(defvjp, defjvp)
