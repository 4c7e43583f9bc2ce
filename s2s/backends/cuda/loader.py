"""Turns a generated module into kernels, for a GPU or for Numba's simulator."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

import numpy as np

from s2s import cuda_adapter
from s2s.backends import loader
from s2s.emit.module import Module


def load_kernels(module: Module) -> list[Any]:
    return loader.load(module, prepare=_prepare)


def _prepare(module: Module, namespace: dict[str, Any], define: Any) -> None:
    if not cuda_adapter.simulated():
        return define()
    namespace["math"] = loader.QUIET_MATH
    define()
    for name in (name for name in module.entries if not cuda_adapter.is_device_function(namespace[name])):
        cuda_adapter.replace_simulated_body(namespace[name], _quiet(namespace[name].py_func))


def _quiet(function: Any) -> Any:
    """Arithmetic on a GPU neither warns nor raises. The simulator finds `cuda` through the function's own globals."""
    errstate = np.errstate

    def run(*args: Any) -> None:
        with errstate(all="ignore"):
            function(*args)

    return functools.wraps(function)(FunctionType(run.__code__, function.__globals__, closure=run.__closure__))
