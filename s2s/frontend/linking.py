"""Calls of functions that are lowered on their own: jitted ones, overloads, and our array functions."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from numba import types

from s2s import numba_internals
from s2s.errors import Error, Span
from s2s.frontend import bundles, opaque
from s2s.frontend.attributes import from_python
from s2s.frontend.context import AwaitingRecursion, Lowerer
from s2s.frontend.functions import (
    Callee,
    Specialisation,
    inherited,
    jitted_among,
    jitted_callee,
    library_options,
    signature_of,
    specialise,
)
from s2s.frontend.scalars import is_scalar_function
from s2s.frontend.templates import converted, fitted, slots, template
from s2s.frontend.values import Tuple, Value, is_array_like, is_scalar, is_static, numba_type
from s2s.ir import ops
from s2s.ir.builder import constant
from s2s.ir.nodes import Apply, Call, Const, Op, Var
from s2s.ir.types import Type
from s2s.numba_internals import jit_options

_LITERALLY = {"literally", "numba", "nb"}


def bind(cx: Lowerer, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> dict[str, Value]:
    """The value of each parameter."""
    declared = signature_of(function)
    try:
        given = declared.bind(*args, **kwargs).arguments
    except TypeError as error:
        cx.refuse(f"the call of `{function.__name__}` does not match its parameters: {error}", "Correct the call.")
    bound = {}
    for name, parameter in declared.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            bound[name] = Tuple(given.get(name, ()))
        else:
            bound[name] = given[name] if name in given else from_python(cx, parameter.default, "")
    return bound


def bind_as_declared(cx: Lowerer, dispatcher: Any, bound: Mapping[str, Value]) -> tuple[dict[str, Value], Type | None]:
    """For a function with signatures that is lowered in place: its parameters, cast, and the type of its result."""
    try:
        declared = numba_internals.declared_signature(dispatcher, tuple(map(numba_type, bound.values())))
    except TypeError as error:
        _refuse_the_types(cx, dispatcher, error)
    if declared is None:
        return dict(bound), None
    pairs = zip(bound.items(), declared.args, strict=True)
    return {name: converted(cx, value, kind) for (name, value), kind in pairs}, declared.return_type


def _refuse_the_types(cx: Lowerer, dispatcher: Any, error: TypeError) -> NoReturn:
    cx.refuse(f"`{dispatcher.__name__}` has no signature for this call: {error}", "Check that a plain call works.")


def emit_call(cx: Lowerer, found: Specialisation, values: Tuple) -> Value:
    if found.result is None:
        raise AwaitingRecursion
    args = tuple(fitted(cx, found.params, values))
    result = template(found.result, found.symbol.name.strip("_") + "_value", temporary=True)
    cx.add(Call(tuple(slots(result)), found.symbol, args, cx.at))
    opaque.touch_pointed(cx, args)
    return result


def call_jitted(cx: Lowerer, callee: Const, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    dispatcher = callee.value
    bound = bind(cx, dispatcher.py_func, args, kwargs)
    params = _parameters(dispatcher.py_func, bound)
    try:
        chosen, params = _inlined(cx, callee, bound, params) or jitted_callee(dispatcher, cx.options, params)
    except TypeError as error:
        _refuse_the_types(cx, dispatcher, error)
    try:
        _refuse_a_cost_model(dispatcher)
        found = specialise(cx.unit, chosen, params)
    except Error as error:  # this matters only if active data reaches the call
        copy = constant(numba_internals.private_copy(dispatcher, cx.options.checked), dispatcher.__name__)
        return opaque.call(cx, copy, args, kwargs, error.called_from(cx.at.span))
    return emit_call(cx, found, Tuple(tuple(bound.values())))


def _inlined(cx: Lowerer, callee: Const, bound: Mapping[str, Value], params: Tuple) -> tuple[Callee, Tuple] | None:
    """Numba pastes such a function's source into the caller, so its options, `locals` and signatures play no part."""
    namespace = cx.frame.namespace

    def is_named(function: Const) -> bool:
        return function.value in namespace.named and not any(function is other for other in namespace.passed)

    if jit_options(callee.value).get("inline") != "always" or not is_named(callee):
        return None
    named = frozenset(given.value for given in jitted_among(Tuple(tuple(bound.values()))) if is_named(given))
    return Callee(callee.value.py_func, cx.options, named=named), params


def _refuse_a_cost_model(dispatcher: Any) -> None:
    """A cost model reads Numba's own IR, so its choice is unknown here. That matters where a call would cast."""
    casts = numba_internals.has_fixed_signatures(dispatcher) or numba_internals.declared_locals(dispatcher)
    if casts and callable(jit_options(dispatcher).get("inline")):
        cause = f"a cost model decides if `{dispatcher.__name__}` is inlined, and so if its declared types apply"
        raise Error(cause, 'Give it inline="always" or inline="never".', Span.of(dispatcher))


def call_overloaded(
    cx: Lowerer, callee: Const, args: Sequence[Value], kwargs: Mapping[str, Value], refusal: Error | None
) -> Value:
    """A function that someone has given an `@overload`, or failing that, any other."""
    args = [cx.stored(arg) for arg in args]
    for_cuda = cx.unit.dialect is not None and cx.unit.dialect.rank is None
    choices = numba_internals.overload_implementations(callee.type, "cuda" if for_cuda else "cpu")
    if any(bundles.bundles_in(args)):  # Numba's own `heapq` reaches into its lists
        if (found := opaque.modelled(opaque.CALL_MODELS, cx, callee.value, args, kwargs)) is not NotImplemented:
            return found
    found = call_chosen(cx, choices, args, kwargs)
    if found is NotImplemented or isinstance(found, Error):
        return opaque.call(cx, callee, args, kwargs, refusal if found is NotImplemented else found)
    return found


@opaque.models_calls
def _operator_on_tuples(cx: Lowerer, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """An `@overload` of an operator is how a namedtuple becomes a vector."""
    others = [arg for arg in args if not isinstance(arg, Tuple)]
    if len(others) == len(args) or not is_scalar_function(function):
        return NotImplemented
    if not all(is_scalar(arg) or is_array_like(arg) for arg in others):  # as in `(i, j) in table`
        return NotImplemented
    choices = numba_internals.overload_implementations(constant(function).type, "cpu")
    found = call_chosen(cx, choices, [cx.stored(arg) for arg in args], kwargs)
    return opaque.as_written(cx, constant(function), args, kwargs, found) if isinstance(found, Error) else found


def call_chosen(cx: Lowerer, choices: Sequence[Any], args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """Call the first `@overload` that applies. Gives `NotImplemented` if none does, and returns any refusal."""
    for choose, options in choices:
        for typing in (numba_type, _literal_type)[:: -1 if options.get("prefer_literal") else 1]:
            try:
                function = choose(*map(typing, args), **{name: typing(value) for name, value in kwargs.items()})
            except Exception:  # as for Numba, this overload does not apply
                continue
            if function is not None and not inspect.isfunction(function):  # this one applies, and we cannot follow it
                return NotImplemented
            if function is not None and not _only_asks_for_literals(function):
                declared = tuple(options.get("locals", {}).items())
                chosen = Callee(function, inherited(cx.options, options), declared=declared)
                try:
                    return call_python(cx, chosen, args, kwargs)
                except Error as error:
                    return error.called_from(cx.at.span)
    return NotImplemented


def _only_asks_for_literals(function: Any) -> bool:
    """Whether an overload is `return literally(n)`, by which it has Numba choose again with the value of `n`."""
    return function.__code__.co_names[-1:] == ("literally",) and set(function.__code__.co_names) <= _LITERALLY


def _parameters(function: Any, bound: Mapping[str, Value]) -> Tuple:
    keep = _is_option if "literally" in function.__code__.co_names else is_static
    return Tuple(tuple(template(value, name, keep) for name, value in bound.items()))


def _literal_type(value: Value) -> Type | None:
    if isinstance(value, Tuple) and value.cls is tuple:
        kinds = list(map(_literal_type, value.items))
        return None if None in kinds else types.BaseTuple.from_types(kinds)
    return opaque.typing_of(value) if isinstance(value, Const) else numba_type(value)


def call_python(cx: Lowerer, callee: Callee, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    bound = bind(cx, callee.function, args, kwargs)
    return emit_call(cx, specialise(cx.unit, callee, _parameters(callee.function, bound)), Tuple(tuple(bound.values())))


def _is_option(value: Value) -> bool:
    return is_static(value) or (isinstance(value, Const) and type(value.value) in (int, bool, str))


def call_ours(
    cx: Lowerer, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value], native: Op | None = None
) -> Value:
    """One of our array functions. Its integer and string constants stay constants inside it, as an axis must."""
    bound = bind(cx, function, args, kwargs)
    params = Tuple(tuple(template(value, name, _is_option) for name, value in bound.items()))
    found = specialise(cx.unit, Callee(function, library_options(cx.options)), params)
    if native is not None and found.finished and not any(bundles.bundles_in([params, found.result])):
        given = dict(zip(bound, found.params.items, strict=True))
        spelt = [*list(given.values())[: len(args)], *(given[name] for name in kwargs)]
        if len(spelt) <= len(given):
            call = Apply(replace(native, keywords=tuple(kwargs)), tuple(map(_expression, spelt)))
            cx.unit.functions[found.symbol] = replace(cx.unit.functions[found.symbol], native=call)
    return emit_call(cx, found, Tuple(tuple(bound.values())))


def _expression(pattern: Value) -> Var | Const | Apply:
    return Apply(ops.TUPLE, tuple(map(_expression, pattern.items))) if isinstance(pattern, Tuple) else pattern
