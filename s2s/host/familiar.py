"""Knows a compiled call again within one derivative, so that a loop pays for the checks and the lookups only once."""

from __future__ import annotations

import weakref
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
_UNSEEN: tuple[Any, Any, Any] = None, None, None
_MOST_ARRAYS = 32


class Familiar:
    """The calls of one function that a level has recorded, by their types, their activity and their overlaps."""

    def __init__(self, function: Any) -> None:
        self.function, self.calls, self.nested = function, dict[Any, Variants](), False
        self.arrays: dict[int, tuple[Any, Any, Any]] = {}  # active ones of late: a weak reference, region and shadow
        self.constants: Args | None = None  # the floats that the function can reach without being given them

    def remember(self, args: Args, flat: list[Any], active: list[bool], variants: Variants) -> None:
        if all(leaf.dtype.kind in "biufc" if type(leaf) is np.ndarray else type(leaf) in _NUMBERS for leaf in flat):
            self.calls[fingerprint(args), arguments.overlapping_arrays(flat), *active] = variants
            self.nested |= variants.nested

    def recognise(self, level: Level, args: Args) -> tuple[Variants, list[Any], list[Any], list[Any]] | None:
        """The pieces for a call, and its leaves, each with its shadow and its region. None if it is new."""
        flat = arguments.leaves(args) if self.nested else [*args]
        shadows, regions, active = list[Any](), list[Any](), list[bool]()
        homeless, apart = 0, True
        for leaf in flat:
            if type(leaf) is np.ndarray:
                name, region, shadow = self.arrays.get(id(leaf), _UNSEEN)
                same = name and name() is leaf and leaf.shape == shadow.shape and leaf.strides == shadow.strides
                if not same or region.watches or leaf.dtype is not shadow.dtype:
                    region, shadow = self._look_up(level, leaf)
                if region is None:
                    homeless += 1
                elif region in regions:
                    apart = False
            elif type(leaf) in _NUMBERS:
                region, shadow = None, level.scalars.get(id(leaf))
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

    def _look_up(self, level: Level, array: np.ndarray) -> tuple[Any, Any]:
        region = level.memory.region(array)
        shadow = None if region is None else region.shadow_of(array)
        if shadow is not None:
            if len(self.arrays) >= _MOST_ARRAYS:
                self.arrays.clear()
            self.arrays[id(array)] = weakref.ref(array), region, shadow
        return region, shadow
