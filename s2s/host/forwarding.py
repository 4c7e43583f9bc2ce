"""Sees through a wrapper that only hands its arguments to another function, such as `lambda x: f(x, data)`."""

from __future__ import annotations

import dis
import functools
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from s2s.errors import Error
from s2s.host.calls import lookup
from s2s.host.rewrite import rewritten
from s2s.host.table import Args, Kwargs
from s2s.rules.custom import RULES

_LOADS = (
    "RESUME", "NOP", "COPY_FREE_VARS", "PUSH_NULL", "PRECALL", "KW_NAMES", "LOAD_", "BUILD_TUPLE", "BUILD_LIST",
    "LIST_EXTEND", "LIST_APPEND", "LIST_TO_TUPLE", "BUILD_MAP", "BUILD_CONST_KEY_MAP", "DICT_MERGE",
)  # fmt: skip


class _DoesMore(Exception):
    pass


class _Probe:
    """Hooks under which a wrapper gives its call instead of making it. None of the user's code runs."""

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return function, args, kwargs

    def attribute(self, owner: Any, name: str) -> Any:
        plain = type(owner) is ModuleType or type(lookup(type(owner), "__getattribute__")) is not FunctionType
        if not plain or lookup(type(owner), name) is not None or name not in getattr(owner, "__dict__", ()):
            raise _DoesMore
        return vars(owner)[name]

    def iterate(self, items: Any) -> Any:
        if type(items) not in (tuple, list, dict):
            raise _DoesMore
        return items

    mapping = iterate


_PROBE = CellType(_Probe())


@functools.lru_cache(maxsize=1024)
def _only_calls(code: CodeType) -> bool:
    names = [i.opname for i in dis.get_instructions(code) if i.argrepr != "INTRINSIC_LIST_TO_TUPLE"]
    ending = len(names) > 1 and names[-2] in ("CALL", "CALL_KW", "CALL_FUNCTION_EX") and names[-1] == "RETURN_VALUE"
    return ending and all(name.startswith(_LOADS) for name in names[:-2])


def does_more(function: Any) -> bool:
    """Whether a function is plainly no such wrapper."""
    return type(function) is FunctionType and not _only_calls(function.__code__)


def innermost_call(function: Any, args: Args, kwargs: Kwargs) -> tuple[Any, Args, Kwargs]:
    """The call that this one comes down to. The arguments are only passed along, so they may be stand-ins."""
    for _ in range(8):
        if id(function) in RULES:
            break
        if type(function) is functools.partial:
            function, args, kwargs = function.func, (*function.args, *args), function.keywords | kwargs
        elif type(function) is MethodType:
            function, args = function.__func__, (function.__self__, *args)
        elif type(function) is FunctionType and _only_calls(function.__code__):
            try:
                function, args, kwargs = rewritten(function, _PROBE)(*args, **kwargs)
            except (_DoesMore, Error, NameError, TypeError, ValueError):
                break
        else:
            break
    return function, args, kwargs
