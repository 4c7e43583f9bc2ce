"""How a Python twin gets its compiled form, and the pieces of LLVM IR that several helpers share.

A helper's IR is emitted at each call site. Unlike `@overload`, that costs no compile of its own.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin

from s2s.numba_internals import Signature, declare, emit_raise

WORD = cgutils.intp_t
BYTES = cgutils.voidptr_t
INT = cgutils.int32_t
VOID = ir.VoidType()

# Numba puts its fast-math flags on each instruction that has none. An empty flag keeps one strict in any caller.
STRICT = ("",)
STRICT_COMPARISON = ("arcp",)  # llvmlite wants a real flag here; this one affects only division

Typer = Callable[..., Signature | None]
Emitter = Callable[[Any, ir.IRBuilder, Signature, Sequence[ir.Value]], ir.Value | None]


def lowers(twin: Callable[..., Any], typer: Typer) -> Callable[[Emitter], Emitter]:
    """Make the decorated emitter the compiled form of `twin`.

    `typer(typing_context, *argument_types)` gives the signature, or None if there is none. Numba casts the
    arguments to that signature before the emitter sees them. The emitter returns a new reference, or nothing.
    """

    def register(emit: Emitter) -> Emitter:
        def lower(context: Any, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]) -> ir.Value:
            result = emit(context, builder, signature, args)
            return context.get_dummy_value() if result is None else result

        declare(twin, typer)
        lower_builtin(twin, types.VarArg(types.Any))(lower)
        return emit

    return register


def lowers_operator(function: Any, typer: Typer, emit: Emitter, operands: Sequence[tuple[type, ...]]) -> None:
    """Give one of Python's operators a meaning for these classes of operand. Its other meanings stay."""
    declare(function, typer, is_operator=True)
    for classes in operands:
        lower_builtin(function, *classes)(emit)


def on_integers(result: types.Type) -> Typer:
    """The typer of a helper that takes only integers, each as an `intp`."""

    def typer(typing: Any, *args: types.Type) -> Signature | None:
        return result(*[types.intp] * len(args)) if all(map(is_integer, args)) else None

    return typer


def is_integer(kind: types.Type) -> bool:
    return isinstance(kind, types.Integer | types.Boolean)


def named_type(kind: types.Type) -> types.Type:
    """The type that an argument such as `float64` or `np.float64` stands for."""
    if isinstance(kind, types.NumberClass | types.TypeRef):
        return kind.instance_type
    return kind.dtype if isinstance(kind, types.DType) else kind


def raise_if(context: Any, builder: ir.IRBuilder, condition: ir.Value, error: type[Exception], message: str) -> None:
    with builder.if_then(condition, likely=False):
        emit_raise(context, builder, error, message)


def call_symbol(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    """Call a C function by name, which keeps the caller cacheable."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(builder.bitcast(function, kind.as_pointer()), args)


def link_symbol(module: ir.Module, name: str) -> ir.Value:
    """The address of data that the process has registered with LLVM under `name`."""
    return module.globals.get(name) or ir.GlobalVariable(module, ir.ArrayType(WORD, 0), name)


def define(module: ir.Module, name: str, kind: ir.FunctionType, emit: Callable[..., None]) -> ir.Function:
    """A new function, whose body `emit(builder, *arguments)` writes."""
    function = ir.Function(module, kind, name)
    emit(ir.IRBuilder(function.append_basic_block("entry")), *function.args)
    return function


def private_function(module: ir.Module, name: str, kind: ir.FunctionType, emit: Callable[..., None]) -> ir.Function:
    """An out-of-line function of this module, defined on first use."""
    if name not in module.globals:
        function = define(module, name, kind, emit)
        function.linkage = "internal"
        function.attributes.add("noinline")
    return module.globals[name]


@contextmanager
def loop_while(builder: ir.IRBuilder, condition: Callable[[], ir.Value]) -> Iterator[None]:
    test, body, done = (builder.append_basic_block(name) for name in ("while", "do", "done"))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition(), body, done)
    builder.position_at_end(body)
    yield
    builder.branch(test)
    builder.position_at_end(done)


def try_lock(builder: ir.IRBuilder, lock: ir.Value) -> ir.Value:
    return cgutils.is_null(builder, builder.atomic_rmw("xchg", lock, WORD(1), "acquire"))


def unlock(builder: ir.IRBuilder, lock: ir.Value) -> None:
    builder.store_atomic(WORD(0), lock, "release", WORD.width // 8)


@contextmanager
def locked(builder: ir.IRBuilder, lock: ir.Value) -> Iterator[None]:
    """Hold a spin lock around a few instructions."""
    with loop_while(builder, lambda: builder.not_(try_lock(builder, lock))):
        call_symbol(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", INT)
    yield
    unlock(builder, lock)


class Fields:
    """Named fields of a C struct in memory. `fields[name]` loads, and assigning to it stores."""

    def __init__(self, builder: ir.IRBuilder, layout: dict[str, ir.Type], pointer: ir.Value | None = None) -> None:
        """View the memory at `pointer`, or fresh stack space."""
        struct = ir.LiteralStructType(list(layout.values()))
        self._builder, self._names = builder, list(layout)
        pointer = cgutils.alloca_once(builder, struct) if pointer is None else pointer
        self._struct = builder.bitcast(pointer, struct.as_pointer())
        self.pointer = builder.bitcast(pointer, BYTES)

    def address(self, name: str) -> ir.Value:
        return cgutils.gep_inbounds(self._builder, self._struct, 0, self._names.index(name))

    def __getitem__(self, name: str) -> ir.Value:
        return self._builder.load(self.address(name))

    def __setitem__(self, name: str, value: ir.Value) -> None:
        self._builder.store(value, self.address(name))


def is_flat_floats(kind: types.Type) -> bool:
    """Whether it is a real or complex float, or a contiguous array of them."""
    element = kind.dtype if isinstance(kind, types.Array) and kind.layout != "A" else kind
    return isinstance(element, (types.Float, types.Complex))


def flat_floats(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> tuple[ir.Value, ir.Value]:
    """A pointer to the real floats that make up such a value, and their number."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        data, count, kind = array.data, array.nitems, kind.dtype
    else:
        data, count = cgutils.alloca_once_value(builder, value), WORD(1)
    if isinstance(kind, types.Complex):
        kind, count = kind.underlying_float, builder.add(count, count)
    return builder.bitcast(data, context.get_data_type(kind).as_pointer()), count
