"""Copies of arguments, for a call whose effects must not show."""

from __future__ import annotations

import contextlib
import copy
from typing import Any

import numba
import numpy as np

from s2s import numba_internals


class Copier:
    """Copies all that compiled code could change. Arrays keep their Numba type, and those that are one object stay so.

    Only its own constructor could make another instance of a jitclass, so it is lent copies until `undo` closes.
    """

    def __init__(self, undo: contextlib.ExitStack) -> None:
        self.undo, self.done = undo, dict[int, tuple[Any, Any]]()

    def __call__(self, value: Any) -> Any:
        if id(value) not in self.done:
            self.done[id(value)] = value, self._copy(value)
        return self.done[id(value)][1]

    def other(self, value: Any) -> Any:
        """Anything but an array or one of Numba's containers."""
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(self, value))
        if isinstance(value, list):
            return list(map(self, value))
        return copy.deepcopy(value) if isinstance(value, (np.ndarray, np.void, set, bytearray)) else value

    def _copy(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.dtype.kind != "O":
            return array_like(value, value) if value.flags.writeable else value
        if isinstance(value, (numba.typed.List, numba.typed.Dict)):
            new = value.copy()
            for key in list(value.keys()) if isinstance(value, numba.typed.Dict) else range(len(value)):
                new[key] = self(value[key])
            return new
        if isinstance(value, numba_internals.JITCLASS_INSTANCE):
            self.done[id(value)] = value, value
            for name in numba_internals.field_types(numba_internals.container_type(value)):
                self.undo.callback(setattr, value, name, getattr(value, name))
                setattr(value, name, self(getattr(value, name)))
            return value
        return self.other(value)


def array_like(like: np.ndarray, content: np.ndarray) -> np.ndarray:
    """A new array with this content, to which Numba gives the same type as to `like`."""
    new = np.empty_like(like) if like.flags.forc else np.empty((*like.shape, 2), like.dtype)[..., 0]
    new[...] = content
    new.flags.writeable = like.flags.writeable
    return new
