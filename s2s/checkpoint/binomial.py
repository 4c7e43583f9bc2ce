"""Where to take the next snapshot: Revolve's rule, for memory that holds both snapshots and saved steps.

With j more snapshots held, `capacity[j]` steps can be saved at once. If no step is to run more than r extra times,
the most steps that can be reversed are

    N(0, j) = capacity[j]
    N(r, j) = N(r - 1, j) + max(capacity[j], N(r, j + 1))

since the steps before the next snapshot have run once already. Where each capacity is 1, these are Griewank's binomial
coefficients. A larger capacity only adds to them.
"""

from __future__ import annotations

import numpy as np

_LAST_SLOTS = 3  # only here can a snapshot displace more than half of the saved steps


def advance(steps: int, room: int, snapshot: int, step: int) -> int:
    """How far to run from a snapshot before the next, or before saving the rest. The other arguments are in bytes."""
    step, snapshot = max(step, 1), max(snapshot, 1)
    fitting = max(room // step, 1)
    slots = min((room - step) // snapshot, 2 * steps // fitting + 2)
    if steps <= 2 * fitting or slots <= 0:
        return max(steps - fitting, 0)
    capacity = np.floor((room - np.arange(slots + 1.0) * snapshot) / step)
    reach, after = capacity, capacity[0]  # N(r - 1, j), and its part that lies after the next snapshot
    while True:
        further, rest = _one_more(reach, capacity)
        if further[0] >= steps:
            return int(min(reach[0], steps - after))
        reach, after = further, rest


def _one_more(reach: np.ndarray, capacity: np.ndarray) -> tuple[np.ndarray, float]:
    """N(r, j) from N(r - 1, j), and max(capacity[0], N(r, 1))."""
    further, inner = np.empty_like(reach), 0.0
    plain = max(reach.size - _LAST_SLOTS, 0)
    for j in reversed(range(plain, reach.size)):
        further[j] = inner = reach[j] + max(capacity[j], inner)
    further[:plain] = inner + np.cumsum(reach[:plain][::-1])[::-1]
    return further, further[0] - reach[0]
