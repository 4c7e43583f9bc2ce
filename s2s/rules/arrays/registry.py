"""The table of array functions that are written as plain loops, so that the compiler can differentiate them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Implementation:
    function: Any
    streams: bool  # with one argument, reads it once through `.flat`, and so can consume an expression unstored
    elementwise: bool  # is a function of scalars, to be broadcast over arrays
    inline: bool  # is too short to deserve a function of its own in the generated source


IMPLEMENTATIONS: dict[Any, Implementation] = {}
"""By function, or by the name of an array method."""


def implements(*keys: Any, streams: bool = False, elementwise: bool = False, inline: bool = False) -> Callable[[F], F]:
    """Define NumPy functions, and the array methods that strings name, by a function in the supported language.

    It is never run, only lowered. Integer and string constants stay constant inside it, and tests of them, of `ndim`,
    of `dtype` and of `None` are decided then. Its parameters carry NumPy's names, and its divisions never raise.
    """

    def register(function: F) -> F:
        IMPLEMENTATIONS.update(dict.fromkeys(keys, Implementation(function, streams, elementwise, inline)))
        return function

    return register


def inlined(function: F) -> F:
    """Mark a helper of the array functions to be lowered in place."""
    return implements(function, inline=True)(function)
