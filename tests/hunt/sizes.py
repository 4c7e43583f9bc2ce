"""Makes small arrays and short loops take the paths that host code keeps for large and long ones."""

import contextlib
from unittest import mock

from s2s.host.reach import surely_apart

_THRESHOLDS = {
    "s2s.host.boundary._WORTH_LENDING": 0,
    "s2s.host.keeping._LARGE": 0,
    "s2s.host.reverse._WORTH_SHARING": 1,
    "s2s.host.kernel_steps._SMALL_GRADIENT": 0,
    "s2s.host.numeric.speculation.WORTH_COMPILING": 1,
    "s2s.host.trace.buffers._WORTH_A_VERSION": 1,
    "s2s.host.trace.buffers._STEADY_AFTER": 2,
    "s2s.host.trace.repeats.SETTLED": 3,
}


@contextlib.contextmanager
def as_if_large():
    with contextlib.ExitStack() as patches:
        for name, value in _THRESHOLDS.items():
            patches.enter_context(mock.patch(name, value))
        patches.enter_context(mock.patch("s2s.host.boundary.surely_apart", _patient))
        yield


def _patient(array, others, patience):
    return surely_apart(array, others, 10_000)
