"""`grad` and `value_and_grad`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2s.api import argnums as positions
from s2s.api.arguments import Size, by_position, ceiling, check_callable, chosen, declared
from s2s.api.in_compiled_code import Compilable, compilable, makes_gradient
from s2s.checkpoint.budget import Budget
from s2s.compiler import arguments
from s2s.compiler.rebuilt import first_built
from s2s.compiler.recipes import GradientRecipe
from s2s.compiler.specialised import STALE, Gradients
from s2s.errors import Error, Span, unmasked
from s2s.host import packing
from s2s.host.arithmetic import is_float
from s2s.host.derivatives import is_nested, value_and_gradient
from s2s.host.forwarding import does_more, innermost_call
from s2s.host.level import current
from s2s.host.numeric import whole
from s2s.host.table import starts_level, transparent
from s2s.host.thin import calls as thin
from s2s.numba_internals import fingerprint, is_jitted
from s2s.rules.custom import RULES


class Derivative(Compilable):
    """A function's gradient. It can be called from several threads, and pickled."""

    def __init__(
        self, function: Any, argnums: Any, has_aux: bool, with_value: bool, memory: Any = None, progress: bool = False
    ) -> None:
        check_callable(function)
        self._memory, self._progress = ceiling(memory), bool(progress)
        self._bounded = self._memory is not None or self._progress
        self._function, self._has_aux, self._with_value = function, bool(has_aux), with_value
        self._argnums = positions.checked(argnums, function)
        self._jitted = is_jitted(function)
        self._variadic = self._jitted and arguments.is_variadic(function)
        self._arity = _arity(function) if self._jitted and not self._variadic else -1
        self._compiled: dict[int, Gradients] = {}
        self._entries: dict[Any, Any] = {}  # by the fingerprint of a value for each parameter
        self._plans: thin.Plans = {}
        name = getattr(function, "__name__", type(function).__name__)
        self.__name__ = f"{'value_and_grad' if with_value else 'grad'}_{name}"

    @starts_level
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._entries and not kwargs and current() is None and id(self._function) not in RULES:  # the usual case
            try:
                entry = self._entries.get(fingerprint(args))
            except (ValueError, TypeError):  # no Numba type; the long way says why
                entry = None
            try:
                result = STALE if entry is None else entry(*args)
            except SystemError as error:
                raise unmasked(error) from None
            if result is not STALE:
                return result if self._with_value else (result[1], result[0][1]) if self._has_aux else result[1]
        if not self._jitted or id(self._function) in RULES or is_nested(args, kwargs):
            result = self._recorded(args, kwargs)
        else:
            count = len(args) + len(kwargs)
            values = arguments.bound(self._function, args, kwargs) if kwargs or count != self._arity else args
            gradients = self._compiled.get(count) or self._for_count(count, len(values))
            try:
                result = self._within(gradients, values) if self._bounded else gradients(values)
                if values is args and not self._bounded:
                    self._entries = gradients.entries
            except Error:
                if not packing.takes_containers(self._function, values):
                    raise
                self._jitted = False  # only the recorder can pass containers in and out
                result = self._recorded(args, kwargs)
        if self._with_value:
            return result
        return (result[1], result[0][1]) if self._has_aux else result[1]

    def _budget(self) -> Budget | None:
        return Budget.of(self._memory, self._progress) if self._bounded else None

    def _within(self, gradients: Gradients, args: tuple[Any, ...]) -> tuple[Any, Any]:
        try:
            with Budget.of(self._memory, self._progress) as budget:
                return gradients.within(budget, args)
        except SystemError as error:
            raise unmasked(error) from None

    def _recorded(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        listed = self._argnums if isinstance(self._argnums, tuple) else (self._argnums,)
        if max(listed, default=-1) >= len(args):
            args, kwargs = by_position(self._function, args, kwargs)
        active = chosen(self._function, args, listed)
        call = self._function, args, kwargs, active, self._has_aux
        may_skip_recorder = not (self._bounded or self._jitted) and current() is None
        value, gradients = (
            (may_skip_recorder and (whole.value_and_gradient(*call) or thin.value_and_gradient(*call, self._plans)))
            or self._forwarded(args, kwargs, active)
            or value_and_gradient(*call, self._budget())
        )
        return value, gradients if isinstance(self._argnums, tuple) else gradients[0]

    def _forwarded(self, args: tuple[Any, ...], kwargs: dict[str, Any], active: tuple[int, ...]) -> Any:
        """The result, if the function only hands each active argument, once, to a jitted function."""
        if does_more(self._function):
            return None
        given = {id(marker): (marker, args[k]) for k in active for marker in [object()]}
        markers = dict(zip(active, given.values(), strict=True))
        standing = tuple(markers[k][0] if k in markers else arg for k, arg in enumerate(args))
        inner, values, keywords = innermost_call(self._function, standing, kwargs)
        if not is_jitted(inner) or id(inner) in RULES or arguments.is_variadic(inner):
            return None
        values = arguments.bound(inner, values, keywords) if keywords or len(values) != _arity(inner) else values
        places = {id(value): k for k, value in enumerate(values) if id(value) in given}
        real = tuple(given[id(value)][1] if id(value) in given else value for value in values)
        uses = sum(id(leaf) in given for leaf in arguments.leaves(values))
        plain = all(is_float(args[k]) and not np.asarray(args[k]).dtype.names for k in active)
        held = any(map(packing.is_container, arguments.leaves(real)))
        if not (plain and given and uses == len(places) == len(given)) or held or is_nested(real, {}):
            return None
        gradients = Gradients(first_built(inner), tuple(places[key] for key in given), self._has_aux)
        return self._within(gradients, real) if self._bounded else gradients(real)

    def _for_count(self, given: int, parameters: int) -> Gradients:
        """A negative position counts back from the arguments given. Any other may also name a default."""
        listed = self._argnums if isinstance(self._argnums, tuple) else (self._argnums,)
        if self._variadic and not all(0 <= k < parameters - 1 for k in listed):
            raise Error("`argnums` cannot reach into `*args`", "Give that argument a name.", Span.of(self._function))
        argnums = positions.within(self._argnums, given if min(listed, default=0) < 0 else parameters, self._function)
        return self._compiled.setdefault(given, Gradients(self._function, argnums, self._has_aux))

    @property
    def __signature__(self) -> inspect.Signature | None:
        return declared(self._function)

    def of_jitted(self) -> tuple[Any, positions.Argnums]:
        """The function and `argnums`, if this is a jitted function's gradient and nothing more. Else None for it."""
        plain = self._jitted and not (self._has_aux or self._with_value or self._bounded)
        return self._function if plain else None, self._argnums

    def recipe(self) -> GradientRecipe:
        if self._bounded:
            cause = "a gradient with `memory=` or `progress=` cannot be called in compiled code"
            raise Error(cause, "Call it from Python, or leave them out.", Span.of(self._function))
        return GradientRecipe(compilable(self._function), self._argnums, self._has_aux, self._with_value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Derivative, (
            self._function,
            self._argnums,
            self._has_aux,
            self._with_value,
            self._memory,
            self._progress,
        )

    def __repr__(self) -> str:
        return f"<s2s derivative {self.__name__}>"


def _arity(function: Any) -> int:
    return function.py_func.__code__.co_argcount + function.py_func.__code__.co_kwonlyargcount


def grad(
    f: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    memory: Size = None,
    progress: bool = False,
) -> Callable[..., Any]:
    """The gradient of `f`, which must return a real scalar, as a function of the same arguments.

    A tuple of `argnums` gives a tuple of gradients. With `has_aux`, `f` returns `(value, aux)` and the result is
    `(gradient, aux)`. A call has the effects of one plain call, and the gradient is in the values on entry.

    `memory` is a ceiling on saved values, in bytes or as text such as "200MB". Long loops are checkpointed to meet it.
    `progress` shows a bar through both sweeps of a time loop.
    """
    return Derivative(f, argnums, has_aux, False, memory, progress)


def value_and_grad(
    f: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    memory: Size = None,
    progress: bool = False,
) -> Callable[..., Any]:
    """As `grad`, but the function gives `(value, gradient)`, or `((value, aux), gradient)` with `has_aux`."""
    return Derivative(f, argnums, has_aux, True, memory, progress)


transparent(grad, value_and_grad)
makes_gradient(grad)
makes_gradient(value_and_grad)
