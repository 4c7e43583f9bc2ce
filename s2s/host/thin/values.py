"""The active values of a thin wrapper. None is ever overwritten, so each step is a list of factors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from s2s.host.arithmetic import scale
from s2s.host.arrays import HARMLESS, PARTIALS
from s2s.host.memory import address
from s2s.host.namespace import FUNCTIONS
from s2s.host.thin import Unusual

_MOST_STEPS = 64


class Values:
    """An operand's adjoint gains the result's times its factor, summed if the operand is a scalar."""

    def __init__(self) -> None:
        self.active: dict[int, tuple[Any, Any]] = {}  # each value, with the contiguous array that it is a view of
        self.steps: list[tuple[Any, list[tuple[Any, Any]]]] = []

    def define(self, result: Any, factors: list[tuple[Any, Any]]) -> Any:
        """A factor that is an array must be active, or else held by nothing."""
        if len(self.steps) > _MOST_STEPS or (type(result) is np.ndarray and not result.flags.forc):
            raise Unusual
        self.active[id(result)] = result, result
        self.steps.append((result, factors))
        return result

    def view(self, result: Any, source: np.ndarray) -> np.ndarray:
        if type(result) is not np.ndarray or result.dtype != source.dtype or not np.may_share_memory(result, source):
            raise Unusual
        self.active[id(result)] = result, self.active[id(source)][1]
        return result

    def apply(self, function: Any, args: tuple[Any, ...]) -> Any:
        """An elementwise function of doubles and integers, of which some are active."""
        result, partials = function(*args), PARTIALS[function]
        if type(result) is not float and result.dtype.char != "d":
            raise Unusual
        for value in args:
            if value is result or (type(value) is np.ndarray and (value.shape != result.shape or value.dtype != float)):
                raise Unusual
        if function in HARMLESS:
            return self.define(result, self._factors(partials, args, result, args))
        with np.errstate(all="ignore"):  # in NumPy's arithmetic, which gives infinity where Python's raises
            doubles = [value if type(value) is np.ndarray else np.float64(value) for value in (result, *args)]
            return self.define(result, self._factors(partials, args, doubles[0], doubles[1:]))

    def _factors(self, partials: Any, operands: Any, result: Any, args: Any) -> list[tuple[Any, Any]]:
        factors = []
        for operand, partial in zip(operands, partials, strict=True):
            if partial is not None and id(operand) in self.active:
                factor = partial(FUNCTIONS, result, *args)
                if type(factor) is np.ndarray and (factor is result or id(factor) in map(id, args)):
                    factor = self.kept(factor)
                factors.append((operand, factor))
        return factors

    def kept(self, array: np.ndarray) -> np.ndarray:
        """An array as a factor."""
        return array if id(array) in self.active else array.copy()

    def adjoints(self, value: Any) -> dict[int, Any]:
        """Those of the scalars and whole arrays that a value depends on, by identity."""
        found: dict[int, Any] = {id(value): 1.0}
        while self.steps:
            result, factors = self.steps.pop()
            adjoint = found.pop(id(result), 0.0)
            for operand, factor in factors if type(adjoint) is not float or adjoint else ():
                if type(adjoint) is float and type(operand) is not np.ndarray:
                    found[id(operand)] = found.get(id(operand), 0.0) + (adjoint * float(factor) if factor else 0.0)
                elif (
                    type(factor) is np.ndarray
                    and type(adjoint) is float
                    and adjoint == 1
                    and self._is_all(operand, factor, found)
                ):
                    found[id(operand)] = factor
                else:
                    self._pull(found, operand, adjoint, factor)
        return found

    def _is_all(self, operand: np.ndarray, factor: np.ndarray, found: dict[int, Any]) -> bool:
        """Whether a factor can be handed over as the adjoint of an operand."""
        alone = id(operand) not in found and id(factor) not in self.active
        return alone and self.active[id(operand)][1] is operand and factor.strides == operand.strides

    @np.errstate(all="ignore")
    def _pull(self, found: dict[int, Any], operand: Any, adjoint: Any, factor: Any) -> None:
        own = type(factor) is np.ndarray and id(factor) not in self.active
        if own and type(adjoint) is float and math.isfinite(adjoint):
            part = factor if adjoint == 1 else np.multiply(factor, adjoint, out=factor)
        else:
            part = scale(adjoint, factor)
        whole = self.active[id(operand)][1]
        if type(operand) is not np.ndarray:
            found[id(operand)] = found.get(id(operand), 0.0) + float(np.sum(part))
        elif type(part) is np.ndarray and self._is_all(operand, part, found):
            found[id(operand)] = part
        else:
            total = found[id(whole)] = found[id(whole)] if id(whole) in found else np.zeros_like(whole)
            if operand is not whole:
                offset, memory = address(operand) - address(whole), total.ravel("K")
                total = np.ndarray(operand.shape, operand.dtype, memory, offset, operand.strides)
            total += part
