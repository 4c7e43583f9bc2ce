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


@dataclass
class Primitive:
    """A function whose derivative is not that of its body, which calls BLAS or LAPACK.

    The rules are written in the supported language, in terms of other primitives, so they can be differentiated too.
    A rule's parameters are bound by name: any parameter or result `x`, its adjoint `d_x` or its tangent `t_x`, which is
    None where `x` is not active, and the constant `needs_x`, which says whether it is. An adjoint rule adds to shadows,
    by statements of its own or of inlined helpers. A tangent rule returns new values, one for each result.
    """

    function: Any
    results: tuple[str, ...]
    native: Any  # NumPy's function that gives the same, to be called by its own name
    adjoint: Any = None
    tangent: Any = None


PRIMITIVES: dict[Any, Primitive] = {}


def primitive(results: str, native: Any = None) -> Callable[[F], F]:
    """Declare a primitive, and name its results."""

    def register(function: F) -> F:
        PRIMITIVES[function] = Primitive(function, tuple(results.split()), native)
        return function

    return register


def adjoint_of(*functions: Any) -> Callable[[F], F]:
    return _rule("adjoint", functions)


def tangent_of(*functions: Any) -> Callable[[F], F]:
    return _rule("tangent", functions)


def _rule(kind: str, functions: tuple[Any, ...]) -> Callable[[F], F]:
    def register(rule: F) -> F:
        for function in functions:
            setattr(PRIMITIVES[function], kind, rule)
        return rule

    return register
