"""Compares a gradient with slopes at one point, and finds the entries that differ.

A small leaf is compared entry by entry. A large one is compared at a few entries, and along random directions that
move all of them. Where a direction differs, halving it leads to an entry that does.
"""

from __future__ import annotations

import enum
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from s2s.tools.check import slopes
from s2s.tools.check.objective import Leaf, Objective, Point

_SMALL = 32
_DIRECTIONS, _SAMPLES = 2, 4
_SEARCH_SECONDS = 5.0  # for comparing every entry of a leaf that is known to be wrong


class Verdict(enum.IntEnum):
    AGREES = 0
    UNRESOLVED = 1  # the differences are too noisy to say
    KINK = 2
    DIFFERS = 3


@dataclass(frozen=True)
class Finding:
    entry: str
    is_entry: bool  # else a direction
    claimed: float
    slope: slopes.Slope
    verdict: Verdict
    size: float  # what the difference is measured against

    @property
    def gap(self) -> float:
        return abs(self.claimed - self.slope.value)

    @property
    def relative(self) -> float:
        return self.gap / self.size if self.size else 0.0


class Comparison:
    def __init__(self, objective: Objective, point: Point, gradient: Point, rtol: float | None) -> None:
        self.objective, self.point, self.gradient = objective.widened, point, gradient
        self.rtol = rtol if rtol is not None else 1e-3 if objective.single else 1e-6
        self.floor = 2e-5 if objective.single else 1e-12  # the gradient's own rounding, against its largest entry
        self.rng = np.random.default_rng(1)
        self.scales = {keys: scale_of(numbers) for keys, numbers in point.items()}
        self.centre = self.objective.value(point)
        sizes = {keys: np.where(point[keys] != 0, np.abs(point[keys]), scale) for keys, scale in self.scales.items()}
        away = {
            keys: np.nan_to_num(size, posinf=0) * self.rng.uniform(0.5, 1, size.size) for keys, size in sizes.items()
        }
        self.size = slopes.magnitude(self._line(away), self.centre)
        self.rounding = slopes.noise(self._line(away), self.centre, self.size)

    def findings(self) -> Iterator[Finding]:
        for leaf in self.objective.leaves:
            size = self.point[leaf.keys].size
            if size <= _SMALL:
                yield from (self.entry(leaf, k) for k in range(size))
                continue
            started, largest = time.perf_counter(), int(np.argmax(np.abs(self.gradient[leaf.keys])))
            chosen = dict.fromkeys([0, size - 1, largest, *self.rng.choice(size, _SAMPLES, replace=False).tolist()])
            found = [self.entry(leaf, k) for k in chosen]
            affordable = (time.perf_counter() - started) / len(chosen) * size < _SEARCH_SECONDS
            for _ in range(_DIRECTIONS):
                weights = self.rng.uniform(0.5, 1, size) * self.rng.choice([-1, 1], size)
                found.append(self.direction(leaf, weights, 0, size))
                if found[-1].verdict > Verdict.UNRESOLVED:
                    every = [self.entry(leaf, k) for k in range(size * affordable) if k not in chosen]
                    found += every or self._halved(leaf, weights, 0, size)
                    break
            yield from found

    def _halved(self, leaf: Leaf, weights: np.ndarray, start: int, stop: int) -> list[Finding]:
        while stop - start > 1:
            halves = (start, (start + stop) // 2), ((start + stop) // 2, stop)
            found = [self.direction(leaf, weights, *half) for half in halves]
            start, stop = halves[max((0, 1), key=lambda k: (found[k].verdict, np.nan_to_num(found[k].gap)))]
        return [self.entry(leaf, start)]

    def entry(self, leaf: Leaf, k: int) -> Finding:
        own = float(self.scales[leaf.keys][k])
        for scale in dict.fromkeys([own, max(own, 1.0)]):  # a tiny coordinate may need a step far above its size
            way = np.zeros(self.point[leaf.keys].size)
            way[k] = scale
            found = self._along(leaf, way, scale, leaf.entry(k), True)
            if found.verdict is not Verdict.UNRESOLVED:
                break
        return found

    def direction(self, leaf: Leaf, weights: np.ndarray, start: int, stop: int) -> Finding:
        way = np.zeros(weights.size)
        way[start:stop] = (weights * self.scales[leaf.keys])[start:stop]
        return self._along(leaf, way, 1.0, f"a random direction in {leaf.name}", False)

    def _line(self, ways: Point) -> slopes.Line:
        def line(distance: float) -> float:
            wanted = {keys: self.point[keys] + distance * way for keys, way in ways.items()}
            held = {keys: self.objective.rounded(keys, numbers) for keys, numbers in wanted.items()}
            lost = sum(
                self.gradient[keys]
                @ np.nan_to_num(distance * way - (held[keys] - self.point[keys]), posinf=0, neginf=0)
                for keys, way in ways.items()
            )
            return self.objective.value_or_nan(self.point | held) + float(lost)

        return line

    def _along(self, leaf: Leaf, way: np.ndarray, unit: float, name: str, is_entry: bool) -> Finding:
        gradient = self.gradient[leaf.keys]
        claimed, own = float(gradient @ way), float(np.linalg.norm(gradient * way))
        largest = float(np.max(np.abs(gradient)) * np.max(np.abs(way)))
        tolerance = self.rtol * own + self.floor * largest
        slope = slopes.slope(self._line({leaf.keys: way}), self.centre, self.rounding, claimed, tolerance)
        size = max(own, abs(slope.value), 1e-3 * largest) if math.isfinite(slope.value) else own
        if slope.sides:  # along a direction, the choices at several kinks need not add up to a slope in between
            slack = tolerance + 1e-2 * abs(slope.sides[1] - slope.sides[0])
            between = min(slope.sides) - slack <= claimed <= max(slope.sides) + slack
            verdict = Verdict.KINK if between or not is_entry else Verdict.DIFFERS
        elif abs(slope.value - claimed) > tolerance + 5 * slope.error:
            verdict = Verdict.DIFFERS
        else:
            flat = size <= 5 * slope.error <= 1e-3 * self.size * (np.max(np.abs(way)) >= 1) + 1e-14
            flat = flat and (slope.moved or not claimed)
            verdict = Verdict.AGREES if slope.error <= 1e-2 * size or flat else Verdict.UNRESOLVED
        sides = slope.sides and (slope.sides[0] / unit, slope.sides[1] / unit)
        scaled = slopes.Slope(slope.value / unit, slope.error / unit, slope.step * unit, sides)
        return Finding(name, is_entry, claimed / unit, scaled, verdict, size / unit)


def scale_of(numbers: np.ndarray) -> np.ndarray:
    """How far each coordinate moves in a step of 1: its own size, unless that is far below its neighbours'."""
    sizes = np.where(np.isfinite(numbers), np.abs(numbers), 0)
    typical = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
    return np.maximum(sizes, typical)
