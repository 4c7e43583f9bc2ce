"""What the compiler needs from Numba beyond its public interface."""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Callable, Hashable
from typing import Any

import numba
import numpy as np
from numba import _dispatcher, _helperlib
from numba.core import analysis, bytecode, cgutils, interpreter, ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import Environment
from numba.core.extending import _Intrinsic
from numba.core.registry import CPUDispatcher, cpu_target
from numba.experimental.jitclass import _box, base, boxing

_LARGEST_FROZEN_ARRAY = 10**6
BYTECODE_IR = ir
JITCLASS, JITCLASS_INSTANCE = base.JitClassType, _box.Box
_STREAMS = _helperlib.rnd_get_np_state_ptr, _helperlib.rnd_get_py_state_ptr
_STREAM_BYTES = 2512  # a position, 624 words, and a normal draw that is kept for the next call


def is_jitted(function: Any) -> bool:
    return isinstance(function, CPUDispatcher)


def is_intrinsic(function: Any) -> bool:
    return isinstance(function, _Intrinsic)


def fingerprint(args: tuple[Any, ...]) -> Hashable:
    """A key that is equal for arguments of equal Numba types, and much quicker to find than they are."""
    try:
        return _dispatcher.compute_fingerprint(args)
    except (NotImplementedError, ValueError, TypeError):
        return tuple(map(numba.typeof, args))


def entry_point(dispatcher: Any, kinds: tuple[Any, ...]) -> Callable[..., Any]:
    """Compile a function. What comes back does not check the types of its arguments."""
    return dispatcher.compile(kinds)


class _PortableEnvironment(Environment):
    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild, (_, *rest) = super().__reduce__()
        return rebuild, (__name__, *rest)


def make_portable(result: Any) -> Any:
    """Let a `cache=True` function call this version of a generated function.

    Loading that caller imports the module of every function in its machine code, and ours exist in one process only.
    """
    for environment in (result.environment, *result._find_referenced_environments()):
        if environment.globals.get("__name__", "").startswith("s2s_generated_"):
            environment.__class__ = _PortableEnvironment
    return result


def compiled_for(dispatcher: Any, kinds: tuple[Any, ...]) -> list[Any]:
    """The versions of a function that have been compiled for these types, where a default stands for any type."""

    def matches(signature: tuple[Any, ...]) -> bool:
        pairs = zip(signature, kinds, strict=False)
        return all(isinstance(a, numba.types.Omitted) or numba.types.unliteral(a) == b for a, b in pairs)

    return [result for signature, result in dispatcher.overloads.items() if matches(signature)]


def frozen_values(dispatcher: Any, versions: Any) -> dict[str, Any]:
    """The globals and closure cells as they were when these were compiled. Code from a disk cache hides them."""
    found = {}
    for result in versions:
        for block in getattr(result.type_annotation, "blocks", {}).values():
            for statement in block.find_insts(ir.Assign):
                value = statement.value
                if isinstance(value, (ir.Global, ir.FreeVar)) and value.loc.filename == dispatcher.__code__.co_filename:
                    found[value.name] = value.value
    return found


def embeds_stale_data(dispatcher: Any, kinds: tuple[Any, ...]) -> bool:
    """Whether the machine code holds other floats or array data than it would if it were compiled now."""
    result = dispatcher.overloads[kinds]
    if not hasattr(result.type_annotation, "blocks"):  # code from a disk cache has no LLVM to read
        return False
    twin = numba.jit(locals=dispatcher.locals, **dispatcher.targetoptions)(dispatcher.py_func)
    twin.compile(kinds if dispatcher._can_compile else result.signature)
    data = re.compile(r'const\.array\.data.* c"(.*?)"|[ (<](0x[0-9A-F]{16}|-?\d\.\d+e[+-]\d+)\b')
    then, now = (set(data.findall(each.overloads[kinds].library.get_llvm_str())) for each in (dispatcher, twin))
    return then != now


def is_copied_when_frozen(array: np.ndarray) -> bool:
    return array.nbytes <= _LARGEST_FROZEN_ARRAY and (array.flags.c_contiguous or array.flags.f_contiguous)


def declared_signature(dispatcher: Any, kinds: tuple[Any, ...]) -> Any:
    """For a function that was given signatures, the one that these arguments select. None for any other function."""
    if dispatcher._can_compile:
        return None
    found = dispatcher.typingctx.resolve_overload(dispatcher, dispatcher.nopython_signatures, kinds, {})
    if found is None:
        raise TypeError(f"No matching definition for argument type(s) {', '.join(map(str, kinds))}")
    return found


def private_copy(dispatcher: Any, checked: bool) -> Any:
    """A twin of a jitted function. Compiling it leaves the user's own as it was, and it inherits no option."""
    options = {"error_model": "python" if checked else "numpy", "fastmath": False, **dispatcher.targetoptions}
    signatures = None if dispatcher._can_compile else dispatcher.nopython_signatures
    return numba.jit(signatures, locals=dispatcher.locals, **options)(dispatcher.py_func)


def overload_implementations(function_type: Any) -> list[tuple[Any, dict[str, Any]]]:
    """The `@overload` functions that are registered for a function, each with its options."""
    templates = getattr(function_type, "templates", ())
    found = [t for t in templates if hasattr(t, "_overload_func")]
    return [(t._overload_func, {**t._jit_options, "prefer_literal": t.prefer_literal}) for t in found]


def attribute_overloads(context: Any, kind: Any, name: str) -> list[tuple[Any, bool]]:
    """The `@overload_attribute` and `@overload_method` functions from outside Numba, and which are methods."""
    templates = context._get_attribute_templates(kind) if kind is not None else ()
    found = [t for t in templates if getattr(t, "_attr", None) == name and hasattr(t, "_overload_func")]
    return [(t._overload_func, t.is_method) for t in found if not t._overload_func.__module__.startswith("numba.")]


def ufunc_kernel(ufunc: Any, dtypes: tuple[Any, ...]) -> tuple[Any, Any]:
    """The function behind a `@vectorize` or `@guvectorize`, and its signature for these dtypes, if it has one yet."""
    return ufunc._dispatcher.py_func, ufunc.find_ewise_function(dtypes)[0]


def _words_of(handle: Any) -> Any:
    """The start of a MemInfo: its count of references, its destructor, and the destructor's argument."""
    return (ctypes.c_size_t * 3).from_address(ctypes.c_size_t.from_address(id(handle) + object.__basicsize__).value)


@functools.cache
def _borrowing() -> tuple[type, int | None]:
    """The class of Numba's handles, and the destructor of one that borrows memory, if the layout is as expected."""
    from numba.core.registry import cpu_target
    from numba.core.runtime import _nrt_python, rtsys

    rtsys.initialize(cpu_target.target_context)
    lender = object()
    handle = _nrt_python._MemInfo(_nrt_python.meminfo_new(0, lender))
    words = _words_of(handle)
    return type(handle), words[1] if words[2] == id(lender) else None


def lender_of(handle: Any) -> Any:
    """For the base of a view that compiled code has made of a Python object's memory, that object. Otherwise None."""
    if type(handle).__name__ != "_MemInfo" or type(handle) is not _borrowing()[0]:
        return None
    words = _words_of(handle)
    return ctypes.cast(words[2], ctypes.py_object).value if words[1] == _borrowing()[1] else None


def bytecode_blocks(function: Any) -> tuple[dict[int, Any], Any]:
    """A Python function's bytecode as blocks of `BYTECODE_IR`, by label, and the graph of the jumps between them."""
    identity = bytecode.FunctionIdentity.from_function(function)
    blocks = interpreter.Interpreter(identity).interpret(bytecode.ByteCode(identity)).blocks
    graph = analysis.compute_cfg_from_blocks(blocks)
    blocks = {label: blocks[label] for label in graph.nodes()}
    for label in sorted(blocks, reverse=True):  # a long jump lands on a block of mere copies, which joins the next
        if label not in blocks:
            continue
        *body, end = blocks[label].body
        copies = isinstance(end, ir.Jump) and all(isinstance(getattr(s, "value", None), ir.Var) for s in body)
        if copies and end is not None and end.target != label and len(list(graph.predecessors(end.target))) == 1:
            blocks[label].body[-1:] = blocks.pop(end.target).body
    return blocks, analysis.compute_cfg_from_blocks(blocks)


def container_address(container: Any) -> int:
    """What two Python objects for one typed List, typed Dict or jitclass instance have in common."""
    return _box.box_get_dataptr(container) if isinstance(container, _box.Box) else container._opaque.data


def jitclass_wrapper_code() -> Any:
    """The code that every method of a jitclass instance has in Python."""
    return boxing._generate_method("name", len).__code__


def jitclass_method_name(wrapper: Any) -> str:
    return wrapper.__closure__[0].cell_contents.py_func.__code__.co_names[0]


def blank_instance(kind: Any) -> Any:
    """An instance of a jitclass whose constructor has not run."""
    return _allocator(kind)()


@functools.lru_cache(maxsize=256)
def _allocator(kind: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = context.get_data_type(kind.get_data_type())
        size = context.get_constant(numba.types.uintp, context.get_abi_sizeof(fields))
        instance = context.make_helper(builder, kind)
        instance.meminfo = context.nrt.meminfo_alloc_dtor(builder, size, base.imp_dtor(context, builder.module, kind))
        instance.data = builder.bitcast(context.nrt.meminfo_data(builder, instance.meminfo), fields.as_pointer())
        builder.store(cgutils.get_null_value(fields), instance.data)
        return instance._getvalue()

    allocate = numba.extending.intrinsic(lambda typing: (kind(), lower))
    return numba.njit(lambda: allocate())


def random_state() -> list[bytes]:
    """Where this thread's two random streams stand, as compiled code sees them."""
    return [ctypes.string_at(address(), _STREAM_BYTES) for address in _STREAMS]


def set_random_state(state: list[bytes]) -> None:
    for address, saved in zip(_STREAMS, state, strict=True):
        ctypes.memmove(address(), saved, _STREAM_BYTES)


def notice_new_overloads() -> None:
    """Numba looks for them before it compiles a function, so it would miss those that its typing has just imported."""
    if global_compiler_lock.is_locked():
        cpu_target.typing_context.refresh()
        cpu_target.target_context.refresh()
