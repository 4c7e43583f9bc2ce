"""The other processes that take part in one derivative. There are none unless the user has imported mpi4py."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Peers:
    def finish(self) -> None:
        """Wait until the others have come to the end of this sweep."""

    def fail(self, error: BaseException, holders: Any) -> None:
        """Make the others raise too. `holders` are the function and its arguments."""

    def counts(self, value: Any, is_loss: bool) -> bool:
        """Whether this process's value gets an adjoint. A number that all of them return counts only once."""
        return True


ALONE = Peers()
KINDS: list[Callable[[Any], Peers]] = []  # the one way to give a level its peers


def together(level: Any, holders: Any, work: Callable[..., T], *args: Any) -> T:
    """Do a sweep's work, which ends on all processes or raises on all."""
    try:
        result = work(*args)
        level.peers.finish()
    except BaseException as error:
        if KINDS:
            KINDS[0](level).fail(error, holders)
        raise
    return result
