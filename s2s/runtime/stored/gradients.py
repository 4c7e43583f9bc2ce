"""The stored gradient of a function that returns a real scalar."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2s.errors import Error
from s2s.runtime.stored.leaves import flat, like, mirrored
from s2s.runtime.stored.versions import Version, machine_code


class Gradient(Version):
    """`function(*args)` gives the value and the gradient: a tuple of them if `wrt` has several names."""

    def compile(self, kinds: Sequence[Any]) -> Any:
        return machine_code(self.function, kinds)

    def run(self, code: Any, args: tuple[Any, ...]) -> tuple[Any, Any]:
        value, gradient = code(*args)
        given = tuple(args[k] for k in self.wrt) if len(self.wrt) > 1 else args[self.wrt[0]]
        if isinstance(given, np.ndarray):
            return value, gradient
        return value, mirrored(given, map(like, flat(gradient), flat(given)))


def pullback(gradients: tuple[Any, ...]) -> Callable[[Any], tuple[Any, ...]]:
    def pull(cotangent: Any) -> tuple[Any, ...]:
        if np.ndim(cotangent) or np.asarray(cotangent).dtype.kind not in "iuf":
            raise Error("the cotangent must be a real scalar, as the value is")
        return _scaled(gradients, float(cotangent))

    return pull


def _scaled(part: Any, weight: float) -> Any:
    """A zero weight gives zero, even where the gradient is infinite."""
    if isinstance(part, tuple):
        return mirrored(part, (_scaled(leaf, weight) for leaf in flat(part)))
    if isinstance(part, np.ndarray) and part.dtype.kind in "fc":
        return np.multiply(part, weight, out=np.empty_like(part)) if weight else np.zeros_like(part)
    if isinstance(part, (float, complex, np.inexact)):
        return part * weight if weight else type(part)(0)
    if part is not None:
        raise Error(f"a stored pullback cannot scale a {type(part).__name__}. Use the gradient, or s2s.vjp.")
    return None
