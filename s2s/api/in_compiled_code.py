"""Teaches Numba, and our own front end, the derivatives and the functions that make them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.errors import RequireLiteralValue
from numba.extending import overload, typeof_impl

from s2s.api import argnums as positions
from s2s.compiler.recipes import ProductRecipe, Recipe
from s2s.cuda_adapter import is_kernel
from s2s.errors import Error, Span
from s2s.frontend import derivatives
from s2s.frontend.builtins import handles
from s2s.frontend.context import Lowerer
from s2s.frontend.derivative_type import DerivativeType
from s2s.frontend.values import Tuple, Value
from s2s.host.origin import located, name_of
from s2s.ir.nodes import Const
from s2s.ir.types import type_of


class Compilable:
    """A derivative that compiled code can call, if it can call the function."""

    def recipe(self) -> Recipe:
        raise NotImplementedError


@typeof_impl.register(Compilable)
def _type_of_derivative(derivative: Compilable, context: Any) -> DerivativeType:
    return DerivativeType(derivative.recipe(), derivative)


@typeof_impl.register(Recipe)
def _type_of_recipe(recipe: Recipe, context: Any) -> DerivativeType:
    return DerivativeType(recipe, recipe)


def compilable(function: Any) -> Any:
    """The function as a recipe takes it."""
    if isinstance(function, Compilable):
        return function.recipe()
    if is_kernel(function):
        return function
    if not hasattr(getattr(function, "py_func", function), "__code__") or type_of(function) is None:
        cause = f"`{name_of(function)}` is not compiled, so compiled code cannot call its derivative"
        raise located(Error(cause, "Give it `@numba.njit`.", Span.of(function)))
    return function


def _from_type(kind: Any) -> Any:
    """The value of an argument that must be known while compiling."""
    if isinstance(kind, types.BaseTuple):
        return tuple(map(_from_type, kind))
    if isinstance(kind, DerivativeType):
        return kind.owner
    if isinstance(kind, types.Dispatcher):
        return kind.dispatcher
    if isinstance(kind, types.Omitted):
        return kind.value
    if isinstance(kind, types.Literal):
        return kind.literal_value
    if isinstance(kind, types.Type) and kind is not types.none:
        raise RequireLiteralValue(f"a derivative's function and options must be constants, and {kind} is not")
    return None if kind is types.none else kind


def _from_value(cx: Lowerer, value: Value) -> Any:
    if isinstance(value, Tuple):
        return tuple(_from_value(cx, item) for item in value.items)
    if not isinstance(value, Const):
        cx.refuse("a derivative's function and options must be constants", "Make the derivative outside this function.")
    return value.value


def _handle_maker(make: Callable[..., Any]) -> None:
    @handles(make)
    def lower(cx: Lowerer, *args: Value, **kwargs: Value) -> Value:
        made = make(*(_from_value(cx, arg) for arg in args), **{k: _from_value(cx, v) for k, v in kwargs.items()})
        kind = _type_of_derivative(made, None)
        return Const(kind.owner, kind)


def makes_gradient(make: Callable[..., Any]) -> None:
    """Let compiled code call `make(f, argnums, has_aux)`."""
    _handle_maker(make)

    @overload(make, prefer_literal=True)
    def choose(f, argnums=0, has_aux=False):  # type: ignore[no-untyped-def]
        made = make(*map(_from_type, (f, argnums, has_aux)))
        return lambda f, argnums=0, has_aux=False: made


def makes_matrix(make: Callable[..., Any]) -> None:
    """Let compiled code call `make(f, argnums)`."""
    _handle_maker(make)

    @overload(make, prefer_literal=True)
    def choose(f, argnums=0):  # type: ignore[no-untyped-def]
        made = make(*map(_from_type, (f, argnums)))
        return lambda f, argnums=0: made


def is_product(product: Callable[..., Any], second: bool) -> None:
    """Let compiled code call `product(f, args, tangents, argnums)`."""

    def recipe(f: Any, argnums: Any) -> Recipe:
        return ProductRecipe(compilable(f), None if argnums is None else positions.checked(argnums, f), second)

    @handles(product)
    def lower(cx: Lowerer, f: Value, args: Value, tangents: Value, argnums: Value = None) -> Value:
        made = recipe(_from_value(cx, f), argnums and _from_value(cx, argnums))
        return derivatives.call(cx, DerivativeType(made, made), [args, tangents], {})

    @overload(product, prefer_literal=True)
    def choose(f, args, tangents, argnums=None):  # type: ignore[no-untyped-def]
        made = recipe(_from_type(f), _from_type(argnums))
        return lambda f, args, tangents, argnums=None: made(args, tangents)
