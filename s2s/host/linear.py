"""A tape that can be run in both directions, so that one call gives the rows or the columns of a Jacobian."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from s2s.host import arithmetic
from s2s.host.forward import tangent_in
from s2s.host.reverse import Reverse
from s2s.host.table import Links, Shadow, Slot


class Linear(Reverse):
    """Each step gets a twin that does on tangents what the step undoes on adjoints. It stands on no other level."""

    def __init__(self) -> None:
        super().__init__(reusable=True)
        self.twins: list[tuple[Callable[..., None], tuple[Any, ...]]] = []
        self.lacks_reverse = False

    @property
    def can_push(self) -> bool:
        return len(self.twins) == len(self.tape)

    def twin(self, step: Callable[..., None], *args: Any) -> None:
        """Give the latest step its twin."""
        self.twins.append((step, args))

    def push(self) -> None:
        with np.errstate(all="ignore"):
            for step, args in self.twins:
                step(*args)

    def define(self, result: Any, links: Links, private: bool = False) -> None:
        self._with_twin(_push_links, super().define, result, links, private)

    def gathered(self, result: Any, shadow: np.ndarray, key: Any) -> None:
        self._with_twin(_push_gather, super().gathered, result, shadow, key)

    def stored(self, shadow: np.ndarray, key: Any, value: Shadow | None) -> None:
        self._with_twin(_push_store, super().stored, shadow, key, value)

    def added(self, shadow: np.ndarray, key: Any, value: Shadow) -> None:
        self._with_twin(_push_addition, super().added, shadow, key, value)

    def _with_twin(self, twin: Callable[..., None], record: Callable[..., None], *args: Any) -> None:
        record(*args)
        self.twin(twin, *self.tape[-1][1])


def read(shadow: Shadow | None) -> Any:
    tangent = None if shadow is None else tangent_in(shadow)
    return 0.0 if tangent is None else tangent


def write(shadow: Shadow, tangent: Any) -> None:
    if isinstance(shadow, Slot):
        shadow.shadow = arithmetic.total(tangent, not isinstance(shadow.value, arithmetic.COMPLEX), None)
    else:
        arithmetic.store(shadow, ..., tangent)


def _push_links(result: Shadow, links: Links) -> None:
    parts = [push(read(shadow), *saved) for shadow, push, _, saved in links]
    write(result, sum(parts[1:], parts[0]) if parts else 0.0)


def _push_gather(result: Shadow, shadow: np.ndarray, key: Any) -> None:
    write(result, shadow[key])


def _push_store(shadow: np.ndarray, key: Any, value: Shadow | None) -> None:
    arithmetic.store(shadow, key, read(value))


def _push_addition(shadow: np.ndarray, key: Any, value: Shadow) -> None:
    arithmetic.scatter(shadow, key, read(value))
