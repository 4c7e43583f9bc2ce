"""The other processes that take part in one derivative. There are none unless the user has imported mpi4py."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

_NOTHING = nullcontext()


class Peers:
    def together(self, *holders: Any) -> AbstractContextManager[None]:
        """Around a sweep, which ends on all processes or raises on all. `holders` lead to the code that it runs."""
        return _NOTHING

    def counts(self, value: Any, is_loss: bool) -> bool:
        """Whether this process's value gets an adjoint. A number that all of them return counts only once."""
        return True


ALONE = Peers()
KINDS: list[Callable[[Any], Peers]] = []  # the one way to make the peers of a level
