"""Calls made by the tools: on copies, with the same random draws each time, and with their effects as results."""

from __future__ import annotations

import contextlib
import copy
import io
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from s2s import numba_internals
from s2s.compiler.copies import Copier
from s2s.errors import Error
from s2s.host import trees
from s2s.host.origin import name_of


def with_effects(f: Any, positions: list[int]) -> Callable[..., tuple[Any, tuple[Any, ...]]]:
    """A function that gives the result of `f`, and some of its arguments as the call leaves them."""

    def call(*args: Any) -> tuple[Any, tuple[Any, ...]]:
        return f(*args), tuple([args[k] for k in positions])

    call.__qualname__ = call.__name__ = name_of(f)
    return call


@contextlib.contextmanager
def rehearsal(args: Any) -> Iterator[Any]:
    """Gives a copy of the arguments. Code in here prints nothing, and leaves the random streams where they were."""
    states: Any = random.getstate(), np.random.get_state(), numba_internals.random_state()
    with contextlib.ExitStack() as undo, contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
        undo.callback(random.setstate, states[0])
        undo.callback(np.random.set_state, states[1])
        undo.callback(numba_internals.set_random_state, states[2])
        yield _Copier(undo)(args)


class _Copier(Copier):
    """Plain Python can change more than compiled code can."""

    def other(self, value: Any) -> Any:
        if (parts := trees.children(value)) is not None:
            return trees.rebuilt(value, {key: self(part) for key, part in parts.items()})
        if np.isscalar(value) and not isinstance(value, np.void) or hasattr(value, "__name__"):
            return value
        try:
            return copy.deepcopy(value)
        except Exception as error:  # whatever the object's own `__reduce__` raises
            cause = f"an argument holds a {type(value).__name__}, which cannot be copied"
            raise Error(cause, "Capture it in the function, if the function does not change it.") from error
