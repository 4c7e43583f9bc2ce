"""Steps of code generation that Numba's guide to extensions does not offer: its calling convention above all.

`context` is the target context that Numba hands to a lowering.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import callconv
from numba.core.typing.templates import AbstractTemplate, infer_global

# A call ends with a status: a code, and a pointer to what it raised.
SUCCESS, EXCEPTION_POINTER = callconv.RETCODE_OK, callconv.excinfo_ptr_t


def declare(function: Any, typer: Callable[..., Any], is_operator: bool = False) -> None:
    """Type a call by `typer(typing_context, *argument_types)`. An operator keeps its other meanings."""

    def generic(template: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        return None if keywords else typer(template.context, *args)

    template = type(f"{function.__name__}_template", (AbstractTemplate,), {"key": function, "generic": generic})
    if is_operator:
        infer_global(function)(template)
    else:
        infer_global(function, types.Function(template))


def typing_context_of(context: Any) -> Any:
    return context.typing_context


def checks_bounds(context: Any) -> bool:
    return bool(context.enable_boundscheck)


def run_on_load(context: Any, function: Callable[[], None]) -> None:
    """Have `function` called whenever the code being compiled is loaded from a cache."""
    context.active_code_library._reload_init.add(function)


def meminfos_in(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> list[ir.Value]:
    """Every counted reference that a value holds."""
    return [meminfo for _, meminfo in context.nrt.get_meminfos(builder, kind, value)]


def borrowed(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> ir.Value:
    """A new reference to a value, which is what a lowering must return."""
    context.nrt.incref(builder, kind, value)
    return value


def fill_array(context: Any, array: Any, **parts: Any) -> None:
    """Set the `data`, `shape`, `strides`, `itemsize` and `meminfo` of an array, and what follows from them."""
    context.populate_array(array, **parts)


def boxed(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> ir.Value:
    """The Python object for a value, whose reference it takes over."""
    return context.get_python_api(builder).from_native_value(kind, value, context.get_env_manager(builder))


def call_compiled(context: Any, builder: ir.IRBuilder, function: Any, signature: Any, *args: ir.Value) -> ir.Value:
    """Compile a Python function, and call it here."""
    return context.compile_internal(builder, function, signature, args)


def emit_raise(context: Any, builder: ir.IRBuilder, error: type[Exception], message: str) -> None:
    context.call_conv.return_user_exc(builder, error, (message,))


def emit_pending_error(context: Any, builder: ir.IRBuilder) -> None:
    """Leave with the exception that a call into Python has set."""
    context.call_conv.return_exc(builder)


def procedure_type(context: Any, kinds: Sequence[Any]) -> ir.FunctionType:
    """Of a *procedure*: a function under Numba's calling convention that returns None."""
    return context.call_conv.get_function_type(types.none, kinds)


def procedure_arguments(context: Any, builder: ir.IRBuilder) -> Sequence[ir.Value]:
    return context.call_conv.get_arguments(builder.function)


def end_procedure(context: Any, builder: ir.IRBuilder) -> None:
    context.call_conv.return_native_none(builder)


def call_procedure(
    context: Any, builder: ir.IRBuilder, procedure: ir.Function, kinds: Sequence[Any], args: Sequence[ir.Value]
) -> tuple[ir.Value, ir.Value, ir.Value]:
    """Whether it raised, and its status."""
    status, _ = context.call_conv.call_function(builder, procedure, types.none, kinds, args)
    return status.is_error, status.code, status.excinfoptr


def propagate(context: Any, builder: ir.IRBuilder, code: ir.Value, exception: ir.Value) -> None:
    """Raise what a status holds, if anything."""
    status = context.call_conv._get_return_status(builder, code, exception)
    with builder.if_then(status.is_error, likely=False):
        context.call_conv.return_status_propagate(builder, status)
