"""The names that a portable kernel uses. The compiler gives them their meaning; Python cannot call them."""

from __future__ import annotations

import sys
from typing import Any, NoReturn

from s2s.errors import Error, Span


def _outside(name: str) -> NoReturn:
    caller = sys._getframe(2)
    raise Error(
        f"`s2s.{name}` is called outside a kernel",
        "Call it in a function that has @s2s.kernel, and launch that with `ndrange=`.",
        Span(caller.f_code.co_filename, caller.f_lineno),
    )


def global_index() -> Any:
    """This thread's place in the `ndrange`: an int where that is an int, else a tuple."""
    _outside("global_index")


def local_index() -> Any:
    """This thread's place in its group."""
    _outside("local_index")


def group_index() -> Any:
    """The place of this thread's group among the groups."""
    _outside("group_index")


def group_size() -> Any:
    """The `group` of the launch."""
    _outside("group_size")


def barrier() -> None:
    """Wait for the other threads of the group. Each of them must come here."""
    _outside("barrier")


def shared_array(shape: Any, dtype: Any) -> Any:
    """An array of constant shape that the threads of a group share. It starts as zeros."""
    _outside("shared_array")


def local_array(shape: Any, dtype: Any) -> Any:
    """An array of constant shape for this thread alone. It starts with no defined values."""
    _outside("local_array")


class atomic:
    """Updates of `array[index]` that other threads may make too. Each gives the value that was there."""

    @staticmethod
    def add(array: Any, index: Any, value: Any) -> Any:
        _outside("atomic.add")

    @staticmethod
    def sub(array: Any, index: Any, value: Any) -> Any:
        _outside("atomic.sub")

    @staticmethod
    def min(array: Any, index: Any, value: Any) -> Any:
        _outside("atomic.min")

    @staticmethod
    def max(array: Any, index: Any, value: Any) -> Any:
        _outside("atomic.max")
