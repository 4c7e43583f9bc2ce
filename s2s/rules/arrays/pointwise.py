"""Functions that work element by element, but are no ufuncs."""

from __future__ import annotations

import cmath
import math
from typing import Any

import numpy as np

from s2s.rules.arrays.registry import implements


@implements(np.clip, "clip", elementwise=True)
def clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    above = a if a_min is None else max(a, a_min)
    return np.result_type(a).type(above if a_max is None else min(above, a_max))


@implements(np.angle, elementwise=True)
def angle(z: Any, deg: bool = False) -> Any:
    radians = np.result_type(abs(z), np.float32).type(cmath.phase(complex(z)))
    return math.degrees(radians) if deg else radians
