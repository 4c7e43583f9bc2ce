"""Refuses a cache of results that is written by hand, whose hit would give a constant.

if not np.array_equal(x, self.last_x):
    self.last_x, self.last_value = x.copy(), expensive(x)
return self.last_value
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from s2s.errors import Error
from s2s.host.origin import located
from s2s.host.reach import touches

if TYPE_CHECKING:
    from s2s.host.level import Level


def check_comparison(level: Level, a: Any, b: Any, whole: bool) -> None:
    """Refuse a test that finds a whole argument equal to a constant. `whole` tells that it is not elementwise."""
    if touches(level, (b,)):
        a, b = b, a
    if type(b) in (tuple, list) and all(isinstance(item, float) for item in b):
        b = np.array(b) if not touches(level, (b,)) else None
    if type(b) is not np.ndarray or b.dtype.kind != "f" or not b.size or touches(level, (b,)):
        return
    if any(x.shape == b.shape and np.array_equal(x, b) for x in level.arguments) and touches(level, (a,)):
        usual = not b.any() if whole else b.min() == b.max()  # as in a test for a special case, or for a bound
        if not usual and type(a) in (np.ndarray, tuple, list) and np.shape(a) == b.shape and np.array_equal(a, b):
            error = Error(
                "an active argument is found equal to a stored copy of it, as in a cache of results",
                "A result from an earlier call has no derivative, so skip the cache here. If this is no cache, "
                "compare s2s.stop_gradient(x).",
            )
            if (span := located(error).span) is None or not span.text.startswith("assert "):
                raise level.refuse(error)
