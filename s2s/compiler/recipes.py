"""Derivatives that compiled code can call. A recipe names one, and makes its IR for given argument types."""

from __future__ import annotations

import inspect
from dataclasses import dataclass, replace
from typing import Any

import numba
from numba import types

from s2s.backends.loader import load
from s2s.compiler import wrappers
from s2s.compiler.device_derivatives import device_function
from s2s.compiler.forward import module_of
from s2s.compiler.frozen import refuse_stale_code
from s2s.compiler.gradients import Argnums
from s2s.compiler.pipeline import Mode, Primal, compiling, lower
from s2s.compiler.second_order import gradient_primal
from s2s.compiler.specialised import compiled
from s2s.cuda_adapter import is_kernel
from s2s.errors import Error, Span
from s2s.frontend.functions import signature_of
from s2s.frontend.values import Tuple
from s2s.ir.types import Type, holds_floats
from s2s.numba_internals import is_jitted, make_portable, versions_of
from s2s.rules.custom import RULES


@dataclass(frozen=True)
class Recipe:
    function: Any  # what Numba can call, or another recipe
    argnums: Argnums | None  # None for every argument that holds floats

    def derive(self, kinds: tuple[Type, ...]) -> Primal:
        raise NotImplementedError

    @property
    def label(self) -> str:
        raise NotImplementedError

    @property
    def name(self) -> str:
        inner = self.function
        return f"{self.label}_{inner.name if isinstance(inner, Recipe) else getattr(inner, '__name__', 'function')}"

    @property
    def py_func(self) -> Any:
        """A Python function with the derivative's parameters."""
        return getattr(self.function, "py_func", self.function)

    @property
    def signature(self) -> inspect.Signature:
        return signature_of(self.py_func)

    def primal(self, kinds: tuple[Type, ...]) -> Primal:
        with compiling():
            return wrappers.checking_overlap(self.derive(kinds))

    def compile(self, primal: Primal) -> Any:
        """Numba's result of compiling it. Its caller is machine code, so this is too, whatever S2S_DISABLE_JIT says."""
        with compiling():
            refuse_stale_code(primal)
            entry = load(module_of(primal, Mode()), interpret=False)[0]
            compiled(entry, primal.kinds, self.py_func)
        return make_portable(versions_of(entry)[primal.kinds])

    def for_kernels(self, primal: Primal) -> Any:
        return device_function(primal, self.name)

    def inner(self, kinds: tuple[Type, ...]) -> Primal:
        function = self.function
        if isinstance(function, Recipe):
            return function.primal(kinds)
        if (is_jitted(function) or is_kernel(function)) and id(function) not in RULES:
            found = lower(function, kinds, Mode())
            found.assumptions.readers[id(function), "rule"] = (RULES.get, id(function), None)  # type: ignore[assignment]
            return found
        found = lower(numba.njit(lambda args: function(*args)), (types.Tuple(kinds),), Mode())
        names = tuple(signature_of(self.py_func).parameters) if inspect.isfunction(self.py_func) else ()
        names = names if len(names) == len(kinds) else tuple(f"x{k}" for k in range(len(kinds)))
        return replace(found, names=names, kinds=kinds, params=found.params.items[0])

    def chosen(self, kinds: tuple[Type, ...]) -> tuple[int, ...]:
        if self.argnums is None:
            return tuple(k for k, kind in enumerate(kinds) if holds_floats(kind))
        listed = self.argnums if isinstance(self.argnums, tuple) else (self.argnums,)
        found = tuple(k % len(kinds) for k in listed if -len(kinds) <= k < len(kinds))
        if len(set(found)) < len(listed):
            cause = f"argnums={self.argnums} does not name {len(listed)} of the {len(kinds)} arguments"
            raise Error(cause, "Give positions among the arguments, counting from 0.", Span.of(self.py_func))
        return found

    def shaped(self, kinds: tuple[Type, ...]) -> Argnums:
        return self.chosen(kinds)[0] if isinstance(self.argnums, int) else self.chosen(kinds)


@dataclass(frozen=True)
class GradientRecipe(Recipe):
    has_aux: bool = False
    with_value: bool = False

    @property
    def label(self) -> str:
        return "value_and_grad" if self.with_value else "grad"

    def derive(self, kinds: tuple[Type, ...]) -> Primal:
        made = gradient_primal(self.inner(kinds), self.shaped(kinds), self.has_aux)
        value, gradient = made.result.items
        if self.with_value:
            return made
        return wrappers.giving(made, Tuple((gradient, value.items[1])) if self.has_aux else gradient)


@dataclass(frozen=True)
class JacobianRecipe(Recipe):
    label = "jacobian"

    def derive(self, kinds: tuple[Type, ...]) -> Primal:
        return wrappers.dense_jacobian(self.inner(kinds), self.shaped(kinds))


def _product(args: Any, tangents: Any) -> Any:
    """The parameters of `jvp` and `hvp`, once they have their function."""


@dataclass(frozen=True)
class ProductRecipe(Recipe):
    """`jvp`, or with `second`, `hvp`. It takes a tuple of arguments and a tuple of tangents."""

    second: bool = False
    py_func = staticmethod(_product)

    @property
    def label(self) -> str:
        return "hvp" if self.second else "jvp"

    def derive(self, kinds: tuple[Type, ...]) -> Primal:
        span = Span.of(getattr(self.function, "py_func", self.function))
        if not all(isinstance(kind, types.BaseTuple) for kind in kinds):
            raise Error(f"`{self.label}` takes its arguments and its tangents as tuples", "Write (x,), not x.", span)
        given, count = tuple(kinds[0]), len(signature_of(getattr(self.function, "py_func", self.function)).parameters)
        if len(given) != count:
            cause = f"`{self.name}` is given {len(given)} arguments for {count} parameters"
            raise Error(cause, "In compiled code, pass one for each, defaults included.", span)
        chosen = self.chosen(given)
        source = GradientRecipe(self.function, chosen).primal(given) if self.second else self.inner(given)
        made = wrappers.checked_product(source, chosen, kinds)
        return wrappers.giving(made, made.result.items[1]) if self.second else made
