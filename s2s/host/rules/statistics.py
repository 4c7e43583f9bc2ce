"""The functions of `statistics` that compute with fractions."""

from __future__ import annotations

import math
import statistics
from typing import Any

from s2s.host.rules.kinds import composite


@composite(statistics.mean)
def _mean(data: Any) -> Any:
    return statistics.fmean(list(data))


def _spread(variance: Any, deviation: Any, lost: int) -> None:
    @composite(variance)
    def squared(data: Any, centre: Any = None, /) -> Any:
        items = list(data)
        if len(items) <= lost:
            raise statistics.StatisticsError(f"variance requires at least {lost + 1} data points")
        centre = _mean(items) if centre is None else centre
        return math.fsum([(item - centre) ** 2 for item in items]) / (len(items) - lost)

    @composite(deviation)
    def root(data: Any, centre: Any = None, /) -> Any:
        return math.sqrt(squared(data, centre))


_spread(statistics.variance, statistics.stdev, 1)
_spread(statistics.pvariance, statistics.pstdev, 0)
