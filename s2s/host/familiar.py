"""Knows a compiled call again within one derivative, so that a loop pays for the checks and the lookups only once."""

from __future__ import annotations

from typing import Any

import numpy as np

from s2s.compiler import arguments
from s2s.compiler.pieces import Variants
from s2s.host.level import Level
from s2s.host.reach import captured, reachable, touches
from s2s.host.table import Args
from s2s.numba_internals import fingerprint

_NUMBERS = frozenset({int, float, bool, complex, type(None), np.float64, np.float32, np.int64, np.int32, np.bool_})
_APART = arguments.overlapping({})


class Familiar:
    """The calls of one function that a level has recorded, by their types, their activity and their overlaps."""

    def __init__(self, function: Any) -> None:
        self.function, self.calls, self.nested = function, dict[Any, Variants](), False
        self.constants: Args | None = None  # the floats that the function can reach without being given them

    def remember(self, args: Args, flat: list[Any], active: list[bool], variants: Variants) -> None:
        if all(leaf.dtype.kind in "biufc" if type(leaf) is np.ndarray else type(leaf) in _NUMBERS for leaf in flat):
            self.calls[fingerprint(args), arguments.overlapping_arrays(flat), *active] = variants
            self.nested |= variants.nested

    def recognise(self, level: Level, args: Args) -> tuple[Variants, list[Any], list[Any], list[Any]] | None:
        """The pieces for a call, and its leaves, each with its shadow and its region. None if it is new."""
        flat = arguments.leaves(args) if self.nested else [*args]
        shadows, regions, active = list[Any](), list[Any](), list[bool]()
        region_of, homeless, apart = level.memory.region, 0, True
        for leaf in flat:
            region, shadow = None, None
            if type(leaf) is np.ndarray:
                if (region := region_of(leaf)) is None:
                    homeless += 1
                else:
                    shadow, apart = region.shadow_of(leaf), apart and region not in regions
            elif type(leaf) in _NUMBERS:
                shadow = level.scalars.get(id(leaf))  # type: ignore[assignment]
            else:
                return None
            shadows.append(shadow)
            regions.append(region)
            active.append(shadow is not None)
        overlaps = _APART if apart and homeless < 2 else arguments.overlapping_arrays(flat)
        variants = self.calls.get((fingerprint(args), overlaps, *active))
        if variants is None or not variants.hold():
            return None
        if self.constants is None:
            self.constants = tuple(reachable(captured(self.function.py_func)))
        return None if self.constants and touches(level, self.constants) else (variants, flat, shadows, regions)
