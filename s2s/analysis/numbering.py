"""Numbers the values of a block, so that two that must be equal get the same number however their operands are ordered.

    (a - b) ** 2, (b - a) ** 2          equal
    a * (b / r), b * (a / r)            equal only where the user's `fastmath` allows it

The block must be in normal form, and must write no memory.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numba import types

from s2s.ir import ops
from s2s.ir.nodes import Assign, Atom, Block, Call, Const, For, Form, If, Loop, Var
from s2s.ir.types import BOOL, is_float
from s2s.ir.walk import operands, targets

_ODD = {
    math.sin, math.tan, math.sinh, math.tanh, math.atan, math.erf, math.trunc, round,
    np.sin, np.tan, np.sinh, np.tanh, np.arctan, np.rint, np.trunc, np.round,
}  # fmt: skip
_EVEN = {abs, math.fabs, math.cos, math.cosh, math.hypot, np.abs, np.fabs, np.cos, np.cosh, np.hypot, np.square}
_SAME_AT_BOTH_ZEROS = {math.exp, np.exp, operator.lt, operator.le, operator.gt, operator.ge}
_POWERS = {operator.pow, math.pow, np.power}
_MOST_PARTS = 16

CHECKS = Var("checks", BOOL)
"""Stands for the divisors that have been tested, as if a cell added them up."""

Parts = tuple[tuple[int, int], ...]  # magnitudes, each with its sign in a sum or its power in a product


class Number(NamedTuple):
    """`b - a` is `-(a - b)` but for the sign of a zero, which a division or `atan2` would show."""

    exact: int  # the same for values with the same bits
    magnitude: int
    sign: int = 1
    terms: Parts = ()  # of the magnitude, if it is a sum that may be regrouped
    factors: Parts = ()

    @property
    def value(self) -> tuple[int, int]:
        """The same for values that compare equal."""
        return self.magnitude, self.sign


Known = dict[Var, Number]


class Numbering:
    """Numbers from one instance can be compared. A variable that is not `known` stands for itself."""

    def __init__(self, may_regroup: Callable[[Assign], bool]) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._may_regroup = may_regroup

    def opaque(self, *key: Hashable) -> Number:
        number = self._number(*key)
        return Number(number, number)

    def of(self, atom: Atom, known: Known) -> Number:
        return known.get(atom) or self.opaque(atom)  # type: ignore[arg-type]

    def run(self, block: Block, known: Known, rules: Mapping[Any, Callable[..., Number]]) -> None:
        """Adds what the block assigns to `known`. A statement in `rules` gets what that makes of its operands."""
        for s in block:
            if isinstance(s, Assign):
                applied = ops.applied(s)
                args = [self.of(atom, known) for atom in (applied.args if applied else [s.value])]
                if ops.is_op(applied, ops.NONZERO):
                    known[CHECKS] = self.sum(self.of(CHECKS, known), self.opaque(args[0].magnitude))
                known[s.target] = rules[s](*args) if s in rules else self._applied(s, args) if applied else args[0]
            elif isinstance(s, If):
                self._branch(s, known, rules)
            elif isinstance(s, Call):
                given = [self.of(atom, known).exact for atom in s.args]
                known |= {var: self.opaque(s.function, k, *given) for k, var in enumerate(s.targets)}
            else:
                self._loop(s, known, rules)  # type: ignore[arg-type]

    def sum(self, a: Number, b: Number, sign: int = 1) -> Number:
        """`a + sign * b`, in any grouping."""
        pairs = (a, a.sign), (b, b.sign * sign)
        return self._sum((term, k * side) for x, side in pairs for term, k in x.terms or [(x.magnitude, 1)])

    def product(self, a: Number, b: Number, power: int = 1) -> Number:
        """`a * b ** power`, in any grouping."""
        pairs = (a, 1), (b, power)
        factors = ((factor, k * side) for x, side in pairs for factor, k in x.factors or [(x.magnitude, 1)])
        return self._product(factors, a.sign * b.sign)

    def _number(self, *key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _signed(self, magnitude: int, sign: int, terms: Parts = (), factors: Parts = ()) -> Number:
        terms, factors = (parts if len(parts) <= _MOST_PARTS else () for parts in (terms, factors))
        return Number(self._number("signed", magnitude, sign), magnitude, sign, terms, factors)

    def _sum(self, parts: Iterable[tuple[int, int]]) -> Number:
        given = tuple(sorted(parts))
        terms = max(given, tuple(sorted((term, -k) for term, k in given)))
        return self._signed(self._number(ops.ADD, terms), 1 if terms == given else -1, terms=terms)

    def _product(self, parts: Iterable[tuple[int, int]], sign: int) -> Number:
        factors = tuple(sorted(parts))
        return self._signed(self._number(ops.MUL, factors), sign, factors=factors)

    def _applied(self, statement: Assign, args: list[Number]) -> Number:
        op, atoms = statement.value.op, statement.value.args
        function = op.target if op.form is Form.CALL and not op.keywords else None
        as_written = self.opaque(op, statement.target.type, *(arg.exact for arg in args))
        if not all(_has_sign(atom.type) for atom in atoms):
            return self.opaque(op, *sorted(arg.exact for arg in args)) if op in (ops.EQ, ops.NE) else as_written
        if op in (ops.ADD, ops.SUB, ops.MUL, ops.DIV):
            return self._arithmetic(statement, args[0], args[1], as_written.exact)
        if op is ops.NONZERO:
            return args[0]._replace(exact=self._signed(*args[0].value).exact)
        if op is ops.NEG:
            return args[0]._replace(exact=as_written.exact, sign=-args[0].sign)
        if op in (ops.EQ, ops.NE):
            return self.opaque(op, *sorted(arg.value for arg in args))
        if function in _POWERS and any(ops.is_literal(atoms[1], even) for even in (2, 4, 6)):
            return self.opaque(op, args[0].magnitude, atoms[1])
        if function in _EVEN:
            return self.opaque(op, *sorted(arg.magnitude for arg in args))
        if function in _ODD and len(args) == 1:
            return Number(as_written.exact, self._number(op, args[0].magnitude), args[0].sign)
        return self.opaque(op, *(arg.value for arg in args)) if function in _SAME_AT_BOTH_ZEROS else as_written

    def _arithmetic(self, statement: Assign, a: Number, b: Number, as_written: int) -> Number:
        op, atoms = statement.value.op, statement.value.args
        adds, side = op in (ops.ADD, ops.SUB), 1 if op in (ops.ADD, ops.MUL) else -1
        if is_float(statement.target.type) and self._may_regroup(statement):
            return self.sum(a, b, side) if adds else self.product(a, b, side)
        if adds:
            found = self._sum([a.value, (b.magnitude, b.sign * side)])
            sure = any(isinstance(atom, Const) and atom.value != 0 for atom in atoms)  # a zero can only be +0
        elif op is ops.MUL:
            found, sure = self._product([(a.magnitude, 1), (b.magnitude, 1)], a.sign * b.sign), a.exact == b.exact
        else:
            found, sure = self._product([(a.magnitude, 1), (self._number("exactly", b.exact), -1)], a.sign), False
        either_order = self._number(op, *sorted((a.exact, b.exact))) if side == 1 else as_written
        return Number(found.exact if sure else either_order, *found.value)

    def _branch(self, node: If, known: Known, rules: Mapping[Any, Callable[..., Number]]) -> None:
        test, then, orelse = self.of(node.test, known).exact, dict(known), dict(known)
        self.run(node.then, then, rules)
        self.run(node.orelse, orelse, rules)
        for var in (*node.assigned, CHECKS):
            a, b = self.of(var, then), self.of(var, orelse)
            chosen = Number(self._number(If, test, a.exact, b.exact), self._number(If, test, a.value, b.value))
            known[var] = a if a == b else chosen

    def _loop(self, node: Loop, known: Known, rules: Mapping[Any, Callable[..., Number]]) -> None:
        """By induction: its cells come out equal if they start so and one iteration keeps them so."""
        cells = [*(var for var in dict.fromkeys(node.assigned) if var in known), CHECKS]
        inside = {var: number for var, number in known.items() if var not in (*cells, *targets(node))}
        self.run(node.body, inside, rules)
        first = [self.of(atom, known).exact for atom in (*operands(node), *cells)]  # type: ignore[arg-type]
        whole = self._number(node, *first, *(self.of(var, inside).exact for var in cells))
        changed = [var for var in cells if self.of(var, inside) != self.opaque(var)]
        known |= {var: self.opaque(For, whole, var) for var in changed}


def _has_sign(kind: types.Type) -> bool:
    return isinstance(kind, types.Float) or (isinstance(kind, types.Integer) and kind.signed)
