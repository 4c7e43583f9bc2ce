"""Decides what a call means at a level: a rule, a compiled piece, code to rewrite, nothing, or a refusal."""

from __future__ import annotations

import dataclasses
import dis
import functools
import inspect
from collections.abc import Callable
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, MethodWrapperType
from typing import TYPE_CHECKING, Any

import numpy as np

from s2s.errors import Error
from s2s.host.origin import name_of, package_of
from s2s.host.reach import touches
from s2s.host.rewrite import rewritten
from s2s.host.table import ENTRIES, Args, Kwargs, load_rules
from s2s.rules.custom import RULES

if TYPE_CHECKING:
    from s2s.host.level import Level

Handler = Callable[["Level", Any, Args, Kwargs], Any]

# Callable objects that are known by their class, such as Numba's dispatchers. The first that matches decides.
KINDS: list[tuple[type, Handler]] = []
BY_CODE: dict[CodeType, Handler] = {}  # Python functions that a library makes anew from one piece of code
SHORTCUTS: list[Handler] = []  # the one handler that may run a loop faster than the recorder does
DEVICE: list[Handler] = []  # the one handler that sees first any call that may take a device array
CUSTOM: list[Handler] = []  # the one handler of functions that have a custom rule
COMMUNICATES: list[Callable[[Any, Args, Kwargs], bool]] = []  # whether a call may get active data from outside

UNTRACED: Any = object()

# These hold the user's functions before any active data is in sight, and call them later.
_WRAPPERS = {"contextlib", "functools"}
_ELSEWHERE = {"threading", "queue", "multiprocessing", "asyncio", "joblib", "subprocess"}
_PARSERS = {*map(id, (complex, np.float64, np.float32, np.array, np.asarray))}
_CONTAINERS = (tuple, list, dict, set, frozenset, BaseException)


def call(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if level.tracer is not None and (result := level.tracer.call(function, args, kwargs)) is not UNTRACED:
        return result
    if RULES and id(function) in RULES and touches(level, args, kwargs):
        return CUSTOM[0](level, function, args, kwargs)
    return call_without_rule(level, function, args, kwargs)


def call_without_rule(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if DEVICE and (handled := DEVICE[0](level, function, args, kwargs)) is not None:
        return handled[0]
    entry = ENTRIES.get(id(function))
    if entry is not None:
        if entry.always or touches(level, args, kwargs):
            return entry.handler(level, function, args, kwargs)
        if level.texts and id(function) in _PARSERS and args and _is_active_text(level, args[0]):
            raise no_rule(level, function, "as text, which has no derivative")
        return level.lower(function, *args, **kwargs)
    kind = type(function)
    if kind is FunctionType:
        return BY_CODE.get(function.__code__, _python)(level, function, args, kwargs)
    if kind is MethodType:
        return call(level, function.__func__, (function.__self__, *args), kwargs)
    if kind is BuiltinMethodType or kind is MethodWrapperType:
        owner = function.__self__
        if type(owner) is np.ufunc and function.__name__ == "__call__":
            return call(level, owner, args, kwargs)
        unbound = _unbound(owner, function.__name__)
        if id(unbound) in ENTRIES:
            return call(level, unbound, (owner, *args), kwargs)
        if isinstance(owner, np.inexact) and id(owner) in level.scalars:
            return _scalar_method(level, owner, function, args, kwargs)
    for base, handler in KINDS:
        if isinstance(function, base):
            return handler(level, function, args, kwargs)
    method = lookup(kind, "__call__")
    if isinstance(method, (FunctionType, staticmethod, classmethod)):
        return call(level, method.__get__(function, kind), args, kwargs)
    if isinstance(function, type):
        return construct(level, function, args, kwargs)
    return opaque(level, function, args, kwargs)


def _is_active_text(level: Level, value: Any) -> bool:
    return any(id(item) in level.texts for item in (value if type(value) in (list, tuple) else [value]))


def lookup(kind: type, name: str) -> Any:
    """What a class itself has under a name, as the interpreter finds a special method."""
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def _unbound(owner: Any, name: str) -> Any:
    """The built-in method of this name. A subclass may hide it, and reach it through `super`."""
    for base in (*type(owner).__mro__, *(owner.__mro__ if isinstance(owner, type) else ())):
        method = base.__dict__.get(name)
        if method is not None and type(method) is not FunctionType:
            return method
    return None


def run(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Run a Python function, rewritten."""
    return rewritten(function, level.cell)(*args, **kwargs)


def _python(level: Level, function: FunctionType, args: Args, kwargs: Kwargs) -> Any:
    package = package_of(function.__code__.co_filename)
    if package is not None and package not in level.entered:
        module = str(function.__globals__.get("__name__")).partition(".")[0]
        if module not in _WRAPPERS and not touches(level, (*args, function), kwargs):
            if not (package and COMMUNICATES and COMMUNICATES[0](function, args, kwargs)):
                return level.lower(function, *args, **kwargs)
        if load_rules():
            return call(level, function, args, kwargs)
        if module in _ELSEWHERE:
            raise level.refuse(
                Error(
                    f"active data is handed to another thread or process through `{name_of(function)}`",
                    "s2s cannot follow it there. Use a ThreadPoolExecutor, whose tasks run in order while a "
                    "derivative is taken, or `prange` in a compiled function.",
                )
            )
        if package:
            level.entered.add(package)
    elif _has_loop(function.__code__):
        shortcut = SHORTCUTS[0](level, function, args, kwargs)
        if shortcut is not None:
            return shortcut[0]
    if function.__code__.co_filename == "<string>":
        if function.__name__ == "__init__" and args and dataclasses.is_dataclass(args[0]):
            return _initialize(level, function, args, kwargs)
        if "_tuple_new" in function.__globals__:  # a namedtuple's constructor
            return function(*args, **kwargs)
    try:
        recorded = rewritten(function, level.cell)
    except Error as error:
        if touches(level, (*args, function), kwargs):
            raise level.refuse(Error(error.cause, f"{error.remedy}\n{how_to_give_a_rule(function)}")) from None
        return level.lower(function, *args, **kwargs)
    return recorded(*args, **kwargs)


@functools.lru_cache(maxsize=4096)
def _has_loop(code: CodeType) -> bool:
    parts = [code, *(inner for inner in code.co_consts if isinstance(inner, CodeType) and inner.co_name[0] == "<")]
    return not code.co_flags & inspect.CO_GENERATOR and any(
        "BACKWARD" in instruction.opname for part in parts for instruction in dis.get_instructions(part)
    )


def _initialize(level: Level, function: FunctionType, args: Args, kwargs: Kwargs) -> None:
    """What the `__init__` that `dataclass` generates does. It has no source, and may call the user's code."""
    instance = args[0]
    owner: Any = next(base for base in type(instance).__mro__ if base.__dict__.get("__init__") is function)
    given = inspect.signature(function).bind(*args, **kwargs).arguments
    store = object.__setattr__ if owner.__dataclass_params__.frozen else setattr
    stored, passed = dataclasses.fields(owner), []
    for field in owner.__dataclass_fields__.values():
        value = given.get(field.name, field.default)
        if field.name not in given and field.default_factory is not dataclasses.MISSING:
            value = level.call(field.default_factory)
        if field in stored and value is not dataclasses.MISSING:
            level.call(store, instance, field.name, value)
        elif field not in stored and field.name in function.__code__.co_varnames:
            passed.append(value)
    if hasattr(owner, "__post_init__"):
        level.call(instance.__post_init__, *passed)


def construct(level: Level, kind: Any, args: Args, kwargs: Kwargs) -> Any:
    new, initialize = kind.__new__, lookup(kind, "__init__")
    if type(new) is FunctionType:
        instance = call(level, new, (kind, *args), kwargs)
    elif new is object.__new__ and (type(initialize) is FunctionType or not (args or kwargs)):
        instance = new(kind)
    elif issubclass(kind, _CONTAINERS):
        instance = level.call(new, kind, *args, **kwargs) if issubclass(kind, (tuple, frozenset)) else new(kind, *args)
    elif type(initialize) is FunctionType and not issubclass(kind, (float, complex, np.ndarray, np.generic)):
        instance = opaque(level, new, (kind, *args), kwargs) if kind.__module__ == "builtins" else new(kind)
    else:
        return opaque(level, kind, args, kwargs)
    if isinstance(instance, kind):
        initialize = lookup(type(instance), "__init__")
        if isinstance(instance, BaseException) and type(initialize) is not FunctionType:
            initialize(instance, *args, **kwargs)
        elif initialize is not object.__init__:
            call(level, initialize, (instance, *args), kwargs)
    return instance


def _scalar_method(level: Level, scalar: Any, method: Any, args: Args, kwargs: Kwargs) -> Any:
    if not hasattr(np.ndarray, method.__name__):
        return opaque(level, method, args, kwargs)
    result = level.call(getattr(level.call(np.array, scalar), method.__name__), *args, **kwargs)
    return level.hooks.getitem(result, ()) if type(result) is np.ndarray and not result.ndim else result


def opaque(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Call a function that has neither source nor rule, which is right only if it reads nothing active."""
    if load_rules():
        return call(level, function, args, kwargs)
    if not touches(level, (*args, function), kwargs):
        return level.lower(function, *args, **kwargs)
    out, others = kwargs.get("out"), {name: value for name, value in kwargs.items() if name != "out"}
    if isinstance(out, np.ndarray) and "where" not in kwargs and not touches(level, (*args, function), others):
        result = level.lower(function, *args, **kwargs)
        level.stored(level.activate(out, written=True), ..., None)
        return result
    raise no_rule(level, function)


def no_rule(level: Level, function: Any, detail: str = "which has neither source nor a derivative rule") -> Error:
    return level.refuse(Error(f"active data reaches `{name_of(function)}`, {detail}", how_to_give_a_rule(function)))


def how_to_give_a_rule(function: Any) -> str:
    name = name_of(function)
    return (
        f"Give it a rule with s2s.defvjp({name}, forward, backward), or give one to a function of yours that calls "
        "it. If the derivative should not pass through it, hand it s2s.stop_gradient(x)."
    )
