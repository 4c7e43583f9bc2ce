"""What a jitted function knows of itself: its options, its compiled versions, and the constants frozen in them."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numba
import numpy as np
from numba import _dispatcher
from numba.core import ir
from numba.core.extending import _Intrinsic
from numba.core.registry import CPUDispatcher

JITTED = CPUDispatcher
_LARGEST_FROZEN_ARRAY = 10**6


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


def jit_options(dispatcher: Any) -> Mapping[str, Any]:
    """The keywords of its decorator, but for `locals` and `cache`."""
    return dispatcher.targetoptions


def declared_locals(dispatcher: Any) -> Mapping[str, Any]:
    return getattr(dispatcher, "locals", {})


def has_fixed_signatures(dispatcher: Any) -> bool:
    return not dispatcher._can_compile


def versions_of(dispatcher: Any) -> Mapping[tuple[Any, ...], Any]:
    """What has been compiled so far, by the types of the arguments. Each version has a `signature`."""
    return dispatcher.overloads


def call_key(version: Any) -> Any:
    """What a type's `get_impl_key` gives, for compiled code to call this version."""
    return version.entry_point


def compiled_for(dispatcher: Any, kinds: tuple[Any, ...]) -> list[Any]:
    """The versions of a function that have been compiled for these types, where a default stands for any type."""

    def matches(signature: tuple[Any, ...]) -> bool:
        pairs = zip(signature, kinds, strict=False)
        return all(isinstance(a, numba.types.Omitted) or numba.types.unliteral(a) == b for a, b in pairs)

    return [result for signature, result in dispatcher.overloads.items() if matches(signature)]


def frozen_values(dispatcher: Any, versions: Any) -> dict[str, Any]:
    """The globals and closure cells as they were when these were compiled. Code from a disk cache hides them.

    The code holds that of inlined functions too. If closures of one source disagree on a name, it is left out.
    """
    found: dict[str, Any] = {}
    disputed = set()
    for result in versions:
        for block in getattr(result.type_annotation, "blocks", {}).values():
            for statement in block.find_insts(ir.Assign):
                value = statement.value
                if isinstance(value, (ir.Global, ir.FreeVar)) and _may_come_from(dispatcher.__code__, value):
                    if found.setdefault(value.name, value.value) is not value.value and isinstance(value, ir.FreeVar):
                        disputed.add(value.name)
    return {name: value for name, value in found.items() if name not in disputed}


def _may_come_from(code: Any, value: Any) -> bool:
    is_cell = value.name in code.co_freevars
    if value.loc.filename != code.co_filename or isinstance(value, ir.FreeVar) != is_cell:
        return False
    return not is_cell or code.co_firstlineno <= value.loc.line <= max(line or 0 for *_, line in code.co_lines())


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
