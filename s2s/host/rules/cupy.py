"""CuPy's functions, by the rules of their namesakes in NumPy.

Elementwise functions, sums, products of matrices, views and copies stay on the device, with partials from the one
table. Any other function runs as NumPy's on copies on the host, and its result goes back.
"""

from __future__ import annotations

import functools
import operator
import sys
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from s2s import cuda_adapter, device_arrays
from s2s.device_arrays import is_cupy, is_device, move
from s2s.host import arithmetic, operators, transfers
from s2s.host.arithmetic import is_array, is_float
from s2s.host.arrays import PARTIALS
from s2s.host.calls import no_rule
from s2s.host.level import Level
from s2s.host.reach import touches
from s2s.host.rules import cupy_products
from s2s.host.rules.device_calls import CUPY, brought_home, device_operands, package
from s2s.host.table import Args, Kwargs, Link

cupy: Any = sys.modules["cupy"]

_OPERATORS = {op.name: op for op in (*operators.BINARY.values(), *operators.UNARY.values())}
_INSPECTING = """zeros_like ones_like empty_like shape size ndim result_type iscomplexobj isrealobj isscalar can_cast
get_array_module may_share_memory shares_memory __len__ __bool__ __int__ __index__ __repr__ __str__ __format__ __iter__
isnan isinf isfinite argmax argmin argsort nonzero any all allclose isclose count_nonzero sign floor ceil rint trunc
__lt__ __le__ __gt__ __ge__ __eq__ __ne__ less less_equal greater greater_equal equal not_equal""".split()
_VIEWS = """reshape ravel transpose squeeze swapaxes moveaxis expand_dims broadcast_to flip real imag diagonal
atleast_1d atleast_2d atleast_3d __getitem__""".split()
_COPIES = "array asarray asanyarray ascontiguousarray asfortranarray copy astype asnumpy get __copy__".split()
_NUMBERS = {"item": float, "__float__": float, "__complex__": complex}

FUNCTIONS = ModuleType("functions")
"""The namespace `m` of the table of partials."""
vars(FUNCTIONS).update(__getattr__=functools.partial(getattr, cupy), __file__=__file__)


def _call(level: Level, function: Any, args: Args, kwargs: Kwargs) -> tuple[Any] | None:
    owner = function.__self__ if type(function) in (BuiltinMethodType, MethodType, MethodWrapperType) else None
    if is_cupy(owner):
        function, args = getattr(type(owner), function.__name__), (owner, *args)
    home, name = package(function), getattr(function, "__name__", "").removeprefix("cupy_")
    if home in ("numpy", "_operator") and any(map(is_cupy, device_operands((*args, *kwargs.values())))):
        if not touches(level, args, kwargs):
            return None
        if home == "_operator":  # as the recorder's own arithmetic on shadows calls them
            if name == "getitem":
                return (level.hooks.getitem(*args),)
            return (_apply(level, function, f"__{name}__", args, {}),) if name in _OPERATORS else None
        function, home = _namesake(function, name), "cupy"
    if home not in ("cupy", "cupyx") or isinstance(function, type):
        return None
    if not any(getattr(space, name, None) is function for space, _ in _spaces()) and name != "get_array_module":
        # A name proves nothing: `cupyx.scipy.ndimage.maximum` is no `maximum`, and a user names their own kernels.
        holder = function if owner is None else owner
        if touches(level, args if isinstance(holder, (FunctionType, ModuleType)) else (*args, holder), kwargs):
            raise no_rule(level, function, "which has no namesake in NumPy")
    elif touches(level, args, kwargs):
        return (_apply(level, function, name, args, dict(kwargs)),)
    return (level.lower(function, *args, **kwargs),)


CUPY.append(_call)


def _spaces() -> list[tuple[Any, Any]]:
    """Those of CuPy's namespaces that mirror one of NumPy's."""
    return [(cupy.ndarray, np.ndarray), (cupy, np), (cupy.linalg, np.linalg), (cupy.fft, np.fft)]


def _namesake(function: Any, name: str) -> Any:
    """What NumPy hands a call over to."""
    path = [part for part in str(getattr(function, "__module__", "")).split(".")[1:2] if part in ("linalg", "fft")]
    if name in ("array", "asarray", "asanyarray") or not hasattr(space := getattr(cupy, *path) if path else cupy, name):
        raise TypeError(f"NumPy's `{name}` does not take a CuPy array. Use .get() to make a NumPy array of it.")
    return getattr(space, name)


def _apply(level: Level, function: Any, name: str, args: Args, kwargs: Kwargs) -> Any:
    twin, stream = getattr(np, name, None), device_arrays.current_cupy_stream()
    cuda_adapter.UNSEEN.add(device_arrays.current_cupy_stream)  # the reverse sweep will call CuPy too
    cuda_adapter.follow(stream)
    if isinstance(twin, np.ufunc) and len(args) == twin.nin + 1:
        args, kwargs["out"] = args[:-1], args[-1]
    if (out := kwargs.pop("out", None)) is not None:
        transfers.assign(level, out, level.call(function, *args, **kwargs), stream)
        return out
    if name in _INSPECTING and not (name == "sign" and cupy.iscomplexobj(args[0])):
        return level.lower(function, *args, **kwargs)
    stem = name.strip("_")
    if name.startswith("__i") and stem[1:] in _OPERATORS:
        result = level.hooks.binary(next(k for k, op in operators.BINARY.items() if op.name == stem[1:]), *args)
        transfers.assign(level, args[0], result, stream)
        return args[0]
    if name.startswith("__") and (stem in _OPERATORS or stem[1:] in _OPERATORS and stem[0] == "r"):
        twin, args = (
            (_OPERATORS[stem].function, args) if stem in _OPERATORS else (_OPERATORS[stem[1:]].function, args[::-1])
        )
        function, name = twin, twin.__name__
    if twin in PARTIALS and name not in _VIEWS and set(kwargs) <= {"dtype"}:
        return _elementwise(level, function, args, kwargs, PARTIALS[twin])
    if name in _NUMBERS:
        return level.call(_NUMBERS[name], level.hooks.getitem(brought_home(level, args[0]).reshape(()), ()))
    whole = name in ("set", "fill", "copyto") and len(args) == 2 and kwargs.get("where") is None
    if whole or name == "__setitem__" and _is_basic(args[1]):
        target = args[0][(*_parts(args[1]), *[...] * (... not in _parts(args[1])))] if len(args) == 3 else args[0]
        return transfers.assign(
            level,
            target,
            args[-1] if is_float(args[-1]) else level.call(np.asarray, brought_home(level, args[-1])),
            stream,
        )
    if name in _VIEWS + _COPIES and (name in _COPIES or is_device(args[0])):
        result = level.lower(function, *args, **kwargs) if not isinstance(args[0], (list, tuple)) else None
        if result is not None and (not is_float(result) or not result.size or level.find(result) is not None):
            return result
        if result is not None and name in _COPIES:
            level.call(move, result, args[0], False, stream)
            return result
    result = cupy_products.attempt(level, function, name, args, kwargs)
    return _on_the_host(level, function, name, args, kwargs, stream) if result is NotImplemented else result


def _parts(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _is_basic(key: Any) -> bool:
    return all(
        part is None or part is ... or isinstance(part, (np.integer, slice)) or type(part) is int
        for part in _parts(key)
    )


def _elementwise(level: Level, function: Any, args: Args, kwargs: Kwargs, partials: Any) -> Any:
    result = level.lower(function, *args, **kwargs)
    if not is_float(result):
        return result
    operands = [
        arg if is_cupy(arg) or type(arg) is int else level.lower(cupy.asarray, arg, result.dtype) for arg in args
    ]
    links = []
    for partial, arg in zip(partials, args, strict=False):
        if partial is not None and (shadow := level.find(arg)) is not None:
            p = level.lower(partial, FUNCTIONS, result, *operands)
            if is_array(p) and any(
                is_array(other) and device_arrays.overlap(p, other) for other in (result, *args) if is_device(other)
            ):
                p = level.lower(p.copy)
            links.append(
                Link(shadow, arithmetic.same, arithmetic.same)
                if type(p) is int and p == 1
                else Link(shadow, _times, _times_conjugate, (p,))
            )
    if links:
        level.define(result, links, private=True)
    return result


def _times(d: Any, p: Any) -> Any:
    """`d * p`, but zero wherever either is, even if the other is infinite or NaN."""
    product = cupy.multiply(d, p)
    return cupy.where(cupy.isnan(product) & (cupy.equal(d, 0) | cupy.equal(p, 0)), 0, product)


def _times_conjugate(d: Any, p: Any) -> Any:
    return _times(d, cupy.conjugate(p) if cupy.iscomplexobj(p) else p)


def _on_the_host(level: Level, function: Any, name: str, args: Args, kwargs: Kwargs, stream: Any) -> Any:
    spaces = [*_spaces(), (operator, operator)]
    twin = next((getattr(ours, name, None) for theirs, ours in spaces if getattr(theirs, name, None) is function), None)
    if twin is None:
        raise no_rule(level, function, "which has no namesake in NumPy")
    copies = brought_home(level, args)
    if name in ("__getitem__", "__setitem__"):
        twin = level.hooks.getitem if name == "__getitem__" else level.hooks.setitem
        result = twin(*copies)
    else:
        result = level.call(twin, *copies, **{key: brought_home(level, value) for key, value in kwargs.items()})
    if result is None:  # it has changed its first argument
        return transfers.assign(level, args[0], copies[0], stream)
    for arg, copy in zip(args, copies, strict=True):
        if result is copy and is_device(arg):  # it was `out`, given by position
            transfers.assign(level, arg, copy, stream)
            return arg
    if any(np.may_share_memory(a, b) for a in _arrays_in(result) for b in _arrays_in(copies)):
        views = level.lower(function, *args, **kwargs)  # a write through one must reach the argument
        if all(any(device_arrays.overlap(a, b) for b in device_operands(args)) for a in _arrays_in(views) if a.size):
            return views
    return result if name == "tolist" else _sent(level, result, stream)


def _arrays_in(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, (tuple, list)) else [value]) if is_array(item)]


def _sent(level: Level, value: Any, stream: Any) -> Any:
    if isinstance(value, (tuple, list)):
        items = [_sent(level, item, stream) for item in value]
        return tuple.__new__(type(value), items) if isinstance(value, tuple) else items
    if not isinstance(value, (np.ndarray, np.generic)):
        return value
    level.call(move, copy := cupy.empty(value.shape, value.dtype), value, False, stream)
    return copy
