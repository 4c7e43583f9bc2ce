"""The effects of a call that may yet be undone and made again."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from s2s.host.thin import Unusual


class Journal:
    def __init__(self) -> None:
        self.steps: list[tuple[Any, ...]] = []  # each a function, then its arguments
        self.prints: list[tuple[Any, Any]] = []
        self.read: list[np.ndarray] = []
        self.reset: list[np.ndarray] = []
        self.spoiled: list[np.ndarray] = []  # they depend on active data, and nothing records how

    def store(self, container: Any, key: Any, value: Any) -> None:
        """Into a list or a dict."""
        if type(container) is dict and key not in container:
            self.steps.append((container.pop, key))
        else:
            self.steps.append((operator.setitem, container, key, container[key]))
        container[key] = value

    def reading(self, array: np.ndarray) -> None:
        if type(array) is not np.ndarray or array.dtype.kind not in "biuf":
            raise Unusual
        for other in self.spoiled:
            if np.may_share_memory(array, other):
                raise Unusual
        self.read.append(array)

    def writing(self, array: np.ndarray, is_reset: bool = False) -> None:
        """An array that is reset before it is read needs no copy, since a second call resets it in the same way."""
        if any([array is other for other in self.reset]):
            return
        if is_reset and not any([np.may_share_memory(array, other) for other in self.read]):
            self.reset.append(array)
        else:
            self.steps.append((np.copyto, array, array.copy("K")))

    def undo(self) -> None:
        while self.steps:
            step, *args = self.steps.pop()
            step(*args)
