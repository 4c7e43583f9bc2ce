"""Python's built-in functions and standard library."""

from __future__ import annotations

import bisect
import builtins
import collections
import concurrent.futures
import copy
import functools
import heapq
import itertools
import logging
import math
import operator
import pprint
import sys
import types
import warnings
import weakref
from typing import Any

import numpy as np

from s2s.errors import Error
from s2s.host import attributes, operators
from s2s.host.arithmetic import SCALARS
from s2s.host.calls import KINDS, call, construct, lookup, opaque, run
from s2s.host.hooked import HOOKS
from s2s.host.level import Level
from s2s.host.reach import touches
from s2s.host.rules.kinds import constant
from s2s.host.table import Args, Kwargs, handles, named, natively, transparent

_METHODS = (
    "append appendleft insert pop popleft popitem remove discard add clear copy reverse rotate index count get "
    "setdefault keys values items move_to_end __getitem__ __setitem__ __delitem__ __contains__ __len__ __iter__ "
    "__reversed__ __eq__ __repr__ __add__ __mul__ __or__ __reduce_ex__ __reduce__ __getnewargs__"
)
_CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque, collections.OrderedDict, collections.defaultdict)
transparent(*(method for kind in _CONTAINERS for method in named(kind, _METHODS)))
transparent(*named(builtins, "isinstance issubclass type id hash callable delattr range slice vars dir"))
transparent(*named(builtins, "super property staticmethod classmethod object __import__"))
transparent(*named(object, "__new__ __init__ __reduce_ex__ __reduce__ __getstate__ __repr__ __eq__ __init_subclass__"))
transparent(*named(operator, "is_ is_not index truth not_ length_hint contains itemgetter attrgetter methodcaller"))
transparent(
    *named(heapq, "heappush heappop heapify heappushpop heapreplace _heapify_max _heapreplace_max"),
    types.MappingProxyType,
)
transparent(*named(types.MappingProxyType, _METHODS), types.MethodType, types.SimpleNamespace, itertools.repeat)
transparent(*named(functools, "partial wraps update_wrapper lru_cache cache singledispatch"), BaseException.__init__)
transparent(*named(concurrent.futures.Future, "result exception done cancel"), types.SimpleNamespace.__init__)
transparent(*named(concurrent.futures, "wait as_completed"), Exception.__init__, weakref.ref, weakref.proxy)

# What these give has no derivative.
constant(ascii, *named(bisect, "bisect_left bisect_right"), warnings.warn, pprint.pprint, pprint.pformat)
constant(str.format_map, *named(operator, "lt le eq ne ge gt"))
constant(*named(math, "isnan isinf isfinite isclose"), *named(float, "is_integer __format__ __repr__ __int__"))
for _owner in (logging, logging.Logger, logging.LoggerAdapter):
    constant(*named(_owner, "debug info warning error exception critical log"))


@handles(repr, str, format, str.format)
def _text(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    seen = args if function is str.format else map(level.hooks.printable, args)
    return operators.shown(level, function(*seen, **kwargs), args)


@handles(print)
def _print(level: Level, function: Any, args: Args, kwargs: Kwargs) -> None:
    function(*map(level.hooks.printable, args), **kwargs)


@handles(str.join, str.split, str.strip, always=True)
def _reworded(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """What is made of an active number's text must not be read back either."""
    joins = function is str.join and len(args) == 2
    pieces = list(level.hooks.iterate(args[1])) if joins else args[:1]
    result = function(args[0], pieces) if joins else function(*args, **kwargs)
    if any(id(piece) in level.texts for piece in pieces):
        level.texts.update({id(t): t for t in (result if type(result) is list else [result]) if len(t) > 1})
    return result


@handles(bisect.insort_left, bisect.insort_right)
def _insort(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return function(*args, **kwargs) if type(args[0]) is list else opaque(level, function, args, kwargs)


@handles(len, bool, round, divmod, int, always=True)
def _special_method(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    method = lookup(type(args[0]), f"__{function.__name__}__") if args else None
    if type(method) is types.FunctionType:
        return level.call(method, *args, *kwargs.values())
    if function is divmod and touches(level, args):
        return level.hooks.binary("FloorDiv", *args), level.hooks.binary("Mod", *args)
    return function(*args, **kwargs)


@handles(hasattr, always=True)
def _hasattr(level: Level, function: Any, args: Args, kwargs: Kwargs) -> bool:
    if isinstance(args[0], (np.ndarray, *SCALARS)):
        return function(*args)
    return level.call(getattr, *args, _hasattr) is not _hasattr


@handles(*(op.function for op in operators.BINARY.values()), always=True)
def _binary(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return operators.binary(level, _OPERATORS[function], *args)


@handles(*(op.in_place for op in operators.BINARY.values()), always=True)
def _in_place(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return operators.in_place(level, _OPERATORS[function], *args)


@handles(abs, *(op.function for op in operators.UNARY.values()), always=True)
def _unary(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return operators.unary(level, _OPERATORS[operator.abs if function is abs else function], *args)


_OPERATORS = {f: op for op in (*operators.BINARY.values(), *operators.UNARY.values()) for f in op[1:]}


def _as_operator(function: Any, reflected: bool) -> Any:
    def handle(level: Level, method: Any, args: Args, kwargs: Kwargs) -> Any:
        if type(args[0]) is not method.__objclass__:  # its own method may be the caller
            return opaque(level, method, args, kwargs)
        return level.call(function, *(args[::-1] if reflected else args))

    return handle


for _function, _op in _OPERATORS.items():
    for _kind in (float, complex, np.float64, np.float32, np.ndarray):
        _name = f"i{_op.name}" if _function is _op.in_place else _op.name
        handles(*named(_kind, f"__{_name}__"))(_as_operator(_function, False))
        handles(*named(_kind, f"__r{_name}__"))(_as_operator(_function, True))


@handles(operator.getitem, always=True)
def _getitem(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return level.hooks.getitem(*args)


@handles(operator.setitem, always=True)
def _setitem(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return level.hooks.setitem(*args)


@handles(dict.get, collections.OrderedDict.get, always=True)
def _get(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    value = function(*args)
    return level.hooks.looked_up(value, args[1]) if args[1] in args[0] else value


@handles(getattr, always=True)
def _getattr(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    try:
        return level.hooks.attribute(*args[:2])
    except AttributeError:
        if len(args) < 3:
            raise
        return args[2]


@handles(setattr, always=True)
def _setattr(level: Level, function: Any, args: Args, kwargs: Kwargs) -> None:
    attributes.store(level, *args)


@handles(object.__getattribute__, always=True)
def _object_getattribute(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return attributes.load_plainly(level, *args)


@handles(object.__setattr__, always=True)
def _object_setattr(level: Level, function: Any, args: Args, kwargs: Kwargs) -> None:
    if not attributes.store_by_descriptor(level, *args):
        function(*args)


@handles(type.__call__, always=True)
def _type_call(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return construct(level, args[0], args[1:], kwargs)


@handles(operator.call, always=True)
def _call(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return call(level, args[0], args[1:], kwargs)


@handles(eval, exec, always=True)
def _evaluate(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if len(args) == 1:
        frame: Any = sys._getframe()
        while HOOKS not in frame.f_code.co_freevars:
            frame = frame.f_back
        args = (args[0], frame.f_globals, frame.f_locals)
    code = args[0] if isinstance(args[0], types.CodeType) else compile(args[0].strip(), "<string>", function.__name__)
    spaces = [dict(space) for space in args[1:] if space is not None]
    if touches(level, (types.FunctionType(code, functools.reduce(operator.or_, spaces, {})),)):
        raise level.refuse(
            Error(f"code that `{function.__name__}` runs reads active data", "Write it as a function in a file.")
        )
    return function(*args, **kwargs)


@handles(concurrent.futures.ThreadPoolExecutor.submit, always=True)
def _submit(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Tasks run at once and in order, which is one of the ways that the pool may run them."""
    if not touches(level, args[1:], kwargs):
        return level.lower(function, *args, **kwargs)
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()
    try:
        future.set_result(call(level, args[1], args[2:], kwargs))
    except Exception as error:
        future.set_exception(error)
    return future


@handles(copy.copy)
def _copy(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    if isinstance(args[0], np.ndarray):
        return level.call(args[0].copy, "K")
    return args[0] if isinstance(args[0], SCALARS) else run(level, function, args, kwargs)


@handles(copy.deepcopy)
def _deepcopy(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    return args[0] if isinstance(args[0], SCALARS) else run(level, function, args, kwargs)


def _getter(level: Level, getter: Any, args: Args, kwargs: Kwargs) -> Any:
    hooks, (owner,), keys = level.hooks, args, getter.__reduce__()[1]
    if isinstance(getter, operator.itemgetter):
        values = [hooks.getitem(owner, key) for key in keys]
    else:
        values = [functools.reduce(hooks.attribute, key.split("."), owner) for key in keys]
    return values[0] if len(values) == 1 else tuple(values)


def _method_caller(level: Level, caller: Any, args: Args, kwargs: Kwargs) -> Any:
    maker, given = caller.__reduce__()
    name, *rest = list(getattr(maker, "args", given))
    return level.call(level.hooks.attribute(args[0], name), *rest, **getattr(maker, "keywords", {}))


def _partial(level: Level, partial: Any, args: Args, kwargs: Kwargs) -> Any:
    return call(level, partial.func, (*partial.args, *args), {**partial.keywords, **kwargs})


def _cached(level: Level, cached: Any, args: Args, kwargs: Kwargs) -> Any:
    if touches(level, (*args, cached.__wrapped__), kwargs):
        return call(level, cached.__wrapped__, args, kwargs)
    return level.lower(cached, *args, **kwargs)


KINDS += [
    (functools.partial, _partial),
    (weakref.ref, natively),
    (type(functools.cache(len)), _cached),
    (operator.itemgetter, _getter),
    (operator.attrgetter, _getter),
    (operator.methodcaller, _method_caller),
    (staticmethod, lambda level, method, args, kwargs: call(level, method.__func__, args, kwargs)),
]
