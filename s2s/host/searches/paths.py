"""The paths of a loop's variables, and the marks that a search leaves on them: steps that shrink and turn at random."""

from __future__ import annotations

import itertools
import math
from collections import deque
from types import FrameType
from typing import Any

import numpy as np

FLOATS = frozenset({float, np.float64, np.float32})
_STEPS = 10  # in a row, that make a search
_DECADES = 3  # of the size of its steps, in each of which a search by any steps has turned
_SETTLED = 3e-3  # of the longest step


def is_sampled(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind == "f" and value.size > 0


def sample(value: Any) -> Any:
    """Of an array, one element stands for all."""
    return value.flat[value.size // 2] if type(value) is np.ndarray else value


class Path:
    """Each test gives the size of the latest steps if it holds, and else zero."""

    def __init__(self, value: Any) -> None:
        self.at, self.epsilon = float(sample(value)), float(np.finfo(type(sample(value))).eps)
        self.moves: deque[float] = deque(maxlen=_STEPS)
        self.latest = self.longest = 0.0  # of the moves that are not nothing, as are those counted below
        self.count = self.turns = self.shrinking = 0
        self.turned: set[int] = set()  # decades
        self.ratios: list[int] = []  # of the latest moves, while each has been a whole fraction of the last

    def go(self, to: float) -> None:
        move, self.at = to - self.at, to
        self.moves.append(move)
        if 0 < (size := abs(move)) < math.inf:
            if move * self.latest < 0:
                self.turns += 1
                self.turned.add(math.floor(math.log10(size)))
            ratio = abs(self.latest) / size
            if 0.5 < ratio < 1e6 and abs(ratio - round(ratio)) < 1e-6:
                self.ratios = [*self.ratios[-_STEPS:], round(ratio)]
            else:
                self.ratios = []
            self.shrinking = self.shrinking + 1 if size < 0.8 * abs(self.latest) else 0
            self.count, self.latest, self.longest = self.count + 1, move, max(size, self.longest)

    def narrows(self) -> float:
        sizes = list(map(abs, self.moves))
        steady = len(sizes) == _STEPS and all(later <= size for size, later in zip(sizes, sizes[3:], strict=False))
        return max(sizes[-3:]) if steady and max(sizes[-3:]) < 0.1 * max(sizes) else 0.0

    def divides(self) -> float:
        """Each move is nothing, or a size that shrinks by one factor at every step. Its direction follows no cycle."""
        if self.shrinking < 3 or len(self.moves) < _STEPS or not self.moves[-1]:
            return 0.0
        sizes = [(k, abs(move)) for k, move in enumerate(self.moves) if move]
        rounding, signs = 8 * abs(self.at) * self.epsilon, [(move > 0) - (move < 0) for move in self.moves]
        if len(sizes) < 4 or not 4 * rounding < sizes[-1][1] < sizes[0][1]:
            return 0.0
        (start, first), (then, second) = sizes[:2]
        factor, slack = (second / first) ** (1 / (then - start)), 1e-9 + _STEPS * rounding / first
        exact = 0.3 < factor < 0.8 and all(
            abs(size - first * factor ** (k - start)) <= slack * size + rounding for k, size in sizes
        )
        cyclic = any(signs[period:] == signs[:-period] for period in range(1, 5))  # as in a linear iteration
        return sizes[-1][1] if exact and not cyclic and sum(a != b for a, b in itertools.pairwise(signs)) > 1 else 0.0

    def settles(self) -> float:
        """It has moved on ever finer grids or zigzagged at every scale. It is no step size, which tends to zero."""
        if len(self.ratios) > 2 and len(set(self.ratios)) > 1 and math.prod(self.ratios) * _SETTLED > 1:
            return abs(self.latest) if 100 * abs(self.latest) < abs(self.at) else 0.0
        if len(self.turned) < _DECADES or self.count < 6 or not 0.25 < self.turns / (self.count - 1) < 0.9:
            return 0.0
        size, top = max(map(abs, list(self.moves)[-4:])), math.floor(math.log10(self.longest))
        graded = sum(top - k in self.turned for k in range(_DECADES + 1)) >= _DECADES
        return size if graded and size < _SETTLED * self.longest and 100 * size < abs(self.at) else 0.0


class Paths(dict[str, Path]):
    """By variable, for one place in a loop."""

    def visit(self, frame: FrameType) -> dict[str, Any]:
        """The variables that hold floats, or none if none has moved."""
        variables = {name: v for name, v in frame.f_locals.items() if type(v) in FLOATS or is_sampled(v)}
        now = {name: float(sample(value)) for name, value in variables.items()}
        if all(name in self and self[name].at == at for name, at in now.items()):
            return {}
        for name, at in now.items():
            if name in self:
                self[name].go(at)
            else:
                self[name] = Path(variables[name])
        return variables
