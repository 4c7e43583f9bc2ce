"""Turns a generated module into functions: compiled by Numba, or plain Python under `S2S_DISABLE_JIT=1`."""

from __future__ import annotations

import ast
import linecache
import math
import sys
from collections import OrderedDict
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import numba
import numpy as np

from s2s.backends import cache, cache_folder
from s2s.emit.module import Module
from s2s.errors import Error
from s2s.settings import jit_disabled

_MOST_LOOPS = 20
_MOST_MODULES = 256
_LOADED: OrderedDict[tuple[Any, ...], dict[str, Any]] = OrderedDict()


def load(module: Module, interpret: bool | None = None, prepare: Any = None) -> list[Any]:
    """The module's entries. One text with the same objects behind it is compiled once.

    For a target other than the CPU, `prepare(module, namespace, define)` must call `define` to run the text.
    """
    foreign = () if module.self_contained else tuple(id(v) for v in module.globals.values() if not np.isscalar(v))
    interpret = jit_disabled() if interpret is None else interpret
    key = (module.text, interpret, foreign)
    if key not in _LOADED:
        _LOADED[key] = _execute(module, interpret, prepare)
        if len(_LOADED) > _MOST_MODULES:
            sys.modules.pop(_LOADED.popitem(last=False)[1]["__name__"], None)
    return [_LOADED[key][entry] for entry in module.entries]


def _execute(module: Module, interpret: bool, prepare: Any) -> dict[str, Any]:
    digest = cache.digest(module.text)
    file = cache_folder.source_file(digest, module.text) or f"<s2s {module.entries[0]} {digest}>"
    linecache.cache[file] = (len(module.text), None, module.text.splitlines(keepends=True), file)
    tree = _parsed(module, file)
    tree.body = [node for node in tree.body if isinstance(node, ast.FunctionDef)]  # the rest is bound already
    name = f"s2s_generated_{digest}"
    sys.modules[name] = ModuleType(name)  # Numba links a recursive call by the name of its module
    namespace = vars(sys.modules[name])
    namespace.update(module.globals, njit=_decorator(module, interpret))
    if prepare is not None:
        prepare(module, namespace, lambda: exec(compile(tree, file, "exec"), namespace))
        return namespace
    if interpret:
        namespace["math"] = QUIET_MATH
    exec(compile(tree, file, "exec"), namespace)
    if not interpret:
        cache.attach(module, namespace)
    return namespace


def _parsed(module: Module, file: str) -> ast.Module:
    try:
        if " " * 4 * _MOST_LOOPS in module.text:  # only the compiler counts loops
            compile(module.text, file, "exec")
        return ast.parse(module.text)
    except SyntaxError as error:
        if "too many" not in error.msg:
            raise
        spans = [site.span for site in module.sites[: error.lineno] if site and site.span]
        cause = "the derivative nests more blocks here than Python allows"
        raise Error(cause, "Move the inner loops to a function of their own.", spans[-1] if spans else None) from None


def _decorator(module: Module, interpret: bool) -> Callable[..., Any]:
    def njit(function: Any = None, **options: Any) -> Any:
        if function is None:
            return lambda function: njit(function, **options)
        is_entry = function.__name__ in module.entries
        if interpret:
            return _with_numpy_scalars(function) if is_entry else function
        # A function that Python never calls needs no wrapper, but Numba links a recursive call through it.
        bare = not is_entry and function.__name__ not in module.recursive
        options = {"error_model": "numpy", "fastmath": False, "no_cpython_wrapper": bare, **options}  # inherit nothing
        return numba.njit(no_cfunc_wrapper=True, **options)(function)

    return njit


def _with_numpy_scalars(function: Any) -> Any:
    """Python's floats raise where Numba's give an infinity. NumPy's do not, once told to be quiet."""

    def call(*args: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*(np.asarray(arg)[()] if type(arg) in (float, complex) else arg for arg in args))

    return call


def _quiet(name: str) -> Any:
    function = getattr(math, name)

    def call(*args: Any) -> Any:
        try:
            result = function(*args)
        except (ValueError, OverflowError) as error:
            twin = getattr(np, name, None)
            result = twin(*args) if twin else math.inf if isinstance(error, OverflowError) else math.nan
        return np.float64(result) if type(result) is float else result

    return call if callable(function) else function


QUIET_MATH = SimpleNamespace(**{name: _quiet(name) for name in dir(math) if not name.startswith("_")})
