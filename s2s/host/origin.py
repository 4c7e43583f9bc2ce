"""Tells the user's code from libraries, and finds the user's line on the stack."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from types import FrameType
from typing import Any

from s2s.errors import Error, Span

_OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_STANDARD = sysconfig.get_path("stdlib") + os.sep
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_NUMERIC = ("numpy", "scipy", "numba", "llvmlite", "numba_cuda")


@functools.lru_cache(maxsize=4096)
def package_of(file: str) -> str | None:
    """The installed package that a file belongs to: "" for the foundations, which keep no data; None if the user's."""
    if file.startswith(_OURS):
        return ""
    for folder in _INSTALLED:
        if folder in file:
            name = file.rpartition(folder)[2].partition(os.sep)[0]
            return "" if name in _NUMERIC else name
    return "" if file.startswith((_STANDARD, "<frozen ", "<s2s ")) or file.endswith(".s2s.py") else None


def is_ours(file: str) -> bool:
    return file.startswith(_OURS)


def is_users_module(module: Any) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    if isinstance(file, str):
        return package_of(file) is None
    return module is not None and getattr(module, "__spec__", None) is None and module.__name__ not in ("builtins",)


def name_of(function: Any) -> str:
    function = getattr(function, "py_func", function)
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    if not isinstance(name, str):
        return f"{type(function).__name__}.__call__"
    owner = getattr(function, "__self__", None)
    if type(owner).__name__ == "ufunc":
        return f"{name_of(owner)}.{function.__name__}"
    module = str(getattr(function, "__module__", None) or "builtins")
    name = name.rpartition("<locals>.")[2]
    if (
        module.startswith(("builtins", "s2s.api."))
        or is_users_module(sys.modules.get(module))
        or module not in sys.modules
    ):
        return name
    public = [part for part in module.lstrip("_").split(".") if not part.startswith("_")]
    return ".".join([*public, name])


def located(error: Error) -> Error:
    """The same refusal, with the lines of the user's code that led to it."""
    frame: FrameType | None = sys._getframe(1)
    spans: list[Span] = []
    while frame is not None:
        file = frame.f_code.co_filename
        if package_of(file) != "":
            spans.append(Span(file, frame.f_lineno))
        elif spans and frame.f_code.co_name == "run_recorded" and file.startswith(_OURS):
            break
        frame = frame.f_back
    for span in spans[:6]:
        error = error.called_from(span)
    return error
