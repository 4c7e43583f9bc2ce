"""Recognises the arithmetic of a search for a root, however it is spelt.

mid = lo + 0.5 * (hi - lo)          halved: the midpoint of lo and hi
lo += (mid - lo) * (f > 0)          a choice between mid and lo
x = mid - f / slope                 a correction of mid
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from numba import types

from s2s.analysis.activity import closure
from s2s.ir import ops
from s2s.ir.nodes import Assign, Call, Function, Var
from s2s.ir.types import holds_floats, is_float
from s2s.ir.walk import variables, walk


class Terms:
    """What a function assigns to each variable, and the shapes of those expressions."""

    def __init__(self, function: Function) -> None:
        self.values: dict[Var, list[Any]] = defaultdict(list)
        for s in walk(function.body):
            if isinstance(s, Assign):
                self.values[s.target].append(s.value)
            elif isinstance(s, Call):
                for target in s.targets:
                    self.values[target].append(s)

    def origin(self, atom: Any) -> Any:
        """The atom that this is a copy or a cast of."""
        while len(found := self.values.get(atom, [])) == 1:
            if not isinstance(found[0], Var) and not ops.is_op(found[0], ops.CAST, ops.NONZERO):
                break
            atom = found[0] if isinstance(found[0], Var) else found[0].args[0]
        return atom

    def parts(self, atom: Any, *candidates: Any) -> tuple[Any, ...]:
        found = self.values.get(self.origin(atom), ())
        return tuple(map(self.origin, found[0].args)) if len(found) == 1 and ops.is_op(found[0], *candidates) else ()

    def either_way(self, atom: Any, op: Any) -> list[tuple[Any, ...]]:
        return [found, found[::-1]] if (found := self.parts(atom, op)) else []

    def choice(self, atom: Any) -> tuple[Any, ...]:
        """The test and values of a select, of `old + (new - old) * test`, or of `new * test + old * (not test)`."""
        for old, step in self.either_way(atom, ops.ADD):
            for change, test in self.either_way(step, ops.MUL):
                if isinstance(test.type, types.Boolean):
                    if (difference := self.parts(change, ops.SUB)) and difference[1] is old:
                        return test, difference[0], old
                    for kept, other in self.either_way(old, ops.MUL):
                        if test in (*self.parts(other, ops.NOT), *self.parts(other, ops.SUB)[1:]):
                            return test, change, kept
        return self.parts(atom, ops.SELECT)

    def weights(self, atom: Any, depth: int = 3) -> dict[Any, float]:
        """The atom as a weighted sum of others."""
        atom, scaled = self.origin(atom), []
        if depth and not self.choice(atom):
            if pair := self.parts(atom, ops.ADD, ops.SUB):
                scaled = [(pair[0], 1.0), (pair[1], 1.0 if self.parts(atom, ops.ADD) else -1.0)]
            elif (pair := self.parts(atom, ops.DIV)) and ops.is_literal(pair[1], 2):
                scaled = [(pair[0], 0.5)]
            else:
                scaled = [(x, 0.5) for x, half in self.either_way(atom, ops.MUL) if ops.is_literal(half, 0.5)]
        total: dict[Any, float] = defaultdict(float)
        for part, factor in scaled:
            for leaf, weight in self.weights(part, depth - 1).items():
                total[leaf] += factor * weight
        return total if scaled else {atom: 1.0}

    def halved(self, var: Var) -> tuple[Var, ...]:
        """The two variables that this is the midpoint of, if it is one."""
        found = self.weights(var) if is_float(var.type) and self.origin(var) is var else {}
        return tuple(found) if list(found.values()) == [0.5, 0.5] and len(variables(found)) == 2 else ()

    def stepped(self, var: Var) -> tuple[Var, ...]:
        """The `end` of `end + width`, where `width` is only ever halved: a midpoint too, as SciPy's `bisect` has it."""
        for end, half in self.either_way(var, ops.ADD) if self.origin(var) is var else ():
            width, weight = next(iter((found := self.weights(half)).items()))
            if isinstance(end, Var) and len(found) == 1 and weight == 0.5 and half in self.copied(width):
                return (end,)
        return ()

    def copied(self, atom: Any) -> set[Any]:
        """All that a variable may be a copy of."""
        found, pending = set[Any](), [atom]
        while pending:
            more = {value for value in self.values.get(pending.pop(), ()) if isinstance(value, Var)} - found
            found |= more
            pending += more
        return found

    def is_quotient(self, atom: Any, depth: int = 3) -> bool:
        """Whether it divides by a variable, perhaps in one of its factors."""
        if (pair := self.parts(atom, ops.DIV)) and isinstance(pair[1], Var):
            return True
        factors = self.parts(atom, ops.MUL, ops.NEG, ops.MIN, ops.MAX) or self.values.get(self.origin(atom), ())
        return depth > 0 and any(isinstance(x, Var) and self.is_quotient(x, depth - 1) for x in factors)

    def corrections(self, var: Var) -> Iterator[tuple[Any, Any]]:
        """Each `x` and `step` where this is `x - step` for a quotient, or the secant `(x * g - y * f) / (g - f)`."""
        for x, step in (*self.either_way(var, ops.ADD), *self.either_way(var, ops.SUB)[:1]):
            if self.is_quotient(step):
                yield x, step
        if (pair := self.parts(var, ops.DIV)) and (values := self.parts(pair[1], ops.SUB)):
            for product in self.parts(pair[0], ops.SUB):
                yield from ((x, value) for x, value in self.either_way(product, ops.MUL) if value in values)

    def compared(self, tests: Collection[Any]) -> list[Var]:
        """The floats that decide these tests."""
        inputs = {
            var: variables(arg for value in values for arg in getattr(value, "args", (value,)))
            for var, values in self.values.items()
            if not holds_floats(var.type)
        }
        return [var for var in closure(variables(tests), inputs) if holds_floats(var.type)]
