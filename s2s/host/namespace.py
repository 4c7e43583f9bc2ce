"""The functions that the table of scalar partials is written in, as they apply to arrays."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any

import numpy as np


def polygamma(n: Any, x: Any) -> Any:
    return importlib.import_module("scipy.special").polygamma(n, x)[()]


def digamma(x: Any) -> Any:
    return polygamma(0, x)


def where(condition: Any, a: Any, b: Any) -> Any:
    return np.where(condition, a, b) if isinstance(condition, np.ndarray) else a if condition else b


def _find(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    function = getattr(np if hasattr(np, name) else importlib.import_module("scipy.special"), name)
    setattr(FUNCTIONS, name, function)
    return function


FUNCTIONS = ModuleType("functions")
vars(FUNCTIONS).update(__getattr__=_find, __file__=__file__, where=where, digamma=digamma, polygamma=polygamma)
