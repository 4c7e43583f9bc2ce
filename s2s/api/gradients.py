"""`grad` and `value_and_grad`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from s2s.api import argnums as positions
from s2s.compiler import arguments
from s2s.compiler.specialised import Gradients
from s2s.errors import Error, Span
from s2s.numba_internals import is_jitted


class Derivative:
    """A function's gradient. It can be called from several threads, and pickled."""

    def __init__(self, function: Any, argnums: Any, has_aux: bool, with_value: bool) -> None:
        if not is_jitted(function):
            raise Error(f"{function!r} is no jitted function", "Give it `@numba.njit`.", Span.of(function))
        self._function, self._has_aux, self._with_value = function, bool(has_aux), with_value
        self._argnums = positions.checked(argnums, function)
        self._variadic = arguments.is_variadic(function)
        self._arity = (
            -1
            if self._variadic
            else function.py_func.__code__.co_argcount + function.py_func.__code__.co_kwonlyargcount
        )
        self._compiled: dict[int, Gradients] = {}
        self.__name__ = f"{'value_and_grad' if with_value else 'grad'}_{function.__name__}"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        count = len(args) + len(kwargs)
        if kwargs or count != self._arity:
            args = arguments.bound(self._function, args, kwargs)
        gradients = self._compiled.get(count) or self._for_count(count, len(args))
        result = gradients(args)
        if self._with_value:
            return result
        return (result[1], result[0][1]) if self._has_aux else result[1]

    def _for_count(self, given: int, parameters: int) -> Gradients:
        """A negative position counts back from the arguments given. Any other may also name a default."""
        listed = self._argnums if isinstance(self._argnums, tuple) else (self._argnums,)
        if self._variadic and not all(0 <= k < parameters - 1 for k in listed):
            raise Error("`argnums` cannot reach into `*args`", "Give that argument a name.", Span.of(self._function))
        argnums = positions.within(self._argnums, given if min(listed, default=0) < 0 else parameters, self._function)
        return self._compiled.setdefault(given, Gradients(self._function, argnums, self._has_aux))

    def __reduce__(self) -> tuple[Any, ...]:
        return Derivative, (self._function, self._argnums, self._has_aux, self._with_value)

    def __repr__(self) -> str:
        return f"<s2s derivative {self.__name__}>"


def grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """The gradient of `f`, which must return a real scalar, as a function of the same arguments.

    A tuple of `argnums` gives a tuple of gradients. With `has_aux`, `f` returns `(value, aux)` and the result is
    `(gradient, aux)`. A call has the effects of one plain call, and the gradient is in the values on entry.
    """
    return Derivative(f, argnums, has_aux, with_value=False)


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """As `grad`, but the function gives `(value, gradient)`, or `((value, aux), gradient)` with `has_aux`."""
    return Derivative(f, argnums, has_aux, with_value=True)
