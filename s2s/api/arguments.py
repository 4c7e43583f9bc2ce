"""Checks of `argnums`, and of what is given for each of them."""

from __future__ import annotations

import inspect
from typing import Any

from s2s.api import argnums as positions
from s2s.checkpoint.sizes import parse_size
from s2s.errors import Error, Span
from s2s.host import trees
from s2s.host.arithmetic import is_float
from s2s.host.origin import located

Size = int | float | str | None


def check_callable(function: Any) -> None:
    if not callable(function):
        raise located(Error(f"{trees.describe(function)} is not a function", "Pass the function itself, uncalled."))


def chosen(function: Any, args: Any, argnums: Any) -> tuple[int, ...]:
    """The positions of the active arguments. None chooses every argument that holds floats."""
    check_callable(function)
    if type(args) is tuple is type(argnums) and len(argnums) == 1 and type(k := argnums[0]) is int:  # the usual case
        if 0 <= k < len(args) and is_float(args[k]):
            return argnums
    if not isinstance(args, (tuple, list)):
        raise located(Error(f"the arguments are {trees.describe(args)}", "Pass them as a tuple, such as (x,)."))
    try:
        if argnums is None:
            return tuple(k for k, arg in enumerate(args) if trees.holds_floats(arg))
        found = positions.within(positions.checked(argnums, None), len(args), None)
        for k in positions.listed(found):
            if not trees.holds_floats(args[k]):
                raise Error(
                    f"argument {k} is {trees.describe(args[k])} and holds no floats, so it has no derivative",
                    "Pass floats, as in 1.0 or x.astype(float), or choose another argument with `argnums`. For what "
                    "an object holds, make it a dataclass or use s2s.autodiff.",
                    Span.of(function),
                )
    except Error as error:
        raise located(error) from None
    return positions.listed(found)


def declared(function: Any) -> inspect.Signature | None:
    """The parameters of a function, which are those of its derivatives too."""
    try:
        return inspect.signature(getattr(function, "py_func", function))
    except ValueError:
        return None


def by_position(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The same call with keywords and defaults passed by position, as far as the signature is known."""
    try:
        bound = inspect.signature(getattr(function, "py_func", function)).bind(*args, **kwargs)
    except ValueError:
        return args, kwargs
    bound.apply_defaults()
    return bound.args, bound.kwargs


def one_for_each(given: Any, active: tuple[int, ...], what: str) -> tuple[Any, ...]:
    if not isinstance(given, (tuple, list)) or len(given) != len(active):
        raise located(
            Error(
                f"the {what} are {trees.describe(given)}, but the active arguments are {list(active)}",
                f"Pass a tuple of {len(active)}, one for each, or choose the arguments with argnums.",
            )
        )
    return tuple(given)


def ceiling(memory: Any) -> int | None:
    """`memory=` in bytes."""
    try:
        return parse_size(memory)
    except Error as error:
        raise located(error) from None
