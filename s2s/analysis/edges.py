"""What a loop does only near its ends, and the conditions on its counter under which it does none of that.

for i in range(n):                  with 1 <= i < n - 1:
    k = (i + 1) % n                     k is i + 1
    if i > 0: ...                       the test is true

Which end a test belongs to is a guess, made from the bounds of the loop. The conditions are exact whatever the guess.
"""

from __future__ import annotations

import operator
from collections import Counter
from typing import Any

from s2s.analysis.integers import Integers
from s2s.ir import ops
from s2s.ir.builder import ONE
from s2s.ir.nodes import Apply, Assign, Const, For, If, Stmt, Store, Var
from s2s.ir.types import BOOL, INT
from s2s.ir.walk import variables

Linear = dict[Any, int]
"""The coefficient of each variable, and the constant under None."""

NEAR = 8  # iterations from an end
_SIGNS = {operator.lt: (-1,), operator.le: (-1, 0), operator.gt: (1,), operator.ge: (0, 1)}
_SIGNS |= {operator.eq: (0,), operator.ne: (-1, 1)}  # of the difference of its operands, for a comparison to be true
_LOGIC = (ops.SELECT, ops.NOT, ops.pure(operator.and_), ops.pure(operator.or_))
_DEEPEST = 12


def combined(a: Linear, b: Linear, times: int = 1) -> Linear:
    total = Counter(a)
    for var, k in b.items():
        total[var] += times * k
    return {var: k for var, k in total.items() if k}


def symbolic(form: Linear) -> Linear:
    return {var: k for var, k in form.items() if var is not None}


def _is_small(form: Linear) -> bool:
    return not symbolic(form) and abs(form.get(None, 0)) <= NEAR


def is_short(loop: For) -> bool:
    known = isinstance(loop.start, Const) and isinstance(loop.stop, Const)
    return known and abs(loop.stop.value - loop.start.value) < 2 * NEAR


def counts_by_one(loop: For) -> bool:
    """Whether it is serial and not short, and goes through all of a range of plain integers."""
    regular = loop.step == ONE and loop.proceed is None and loop.start.type is loop.stop.type is INT
    return regular and not loop.parallel and not is_short(loop)


class Interior:
    def __init__(self, loop: For, integers: Integers) -> None:
        self.loop, self.integers, self.inside = loop, integers, {loop.index, *loop.assigned}
        self.values: dict[Var, Linear | bool] = {}  # of the variables that are simpler in the interior
        self.conditions: list[Linear] = []  # not negative there. Each has the counter once or not at all.
        self.slides = False  # whether a condition concerns a window that an inner loop goes through
        self._deciding = self._tests()
        for statement in loop.nested:
            self._visit(statement)

    def _tests(self) -> set[Var]:
        """Those that its branches depend on."""
        found = set(variables(s.test for s in self.loop.nested if isinstance(s, If)))
        pending = list(found)
        while pending:
            value: Any = self.integers.defined.get(pending.pop())
            parts = set(variables(value.args)) - found if ops.is_op(value, *_LOGIC) else set()
            found |= parts
            pending += parts
        return found

    def _visit(self, statement: Stmt) -> None:
        applied = ops.applied(statement)
        if isinstance(statement, Store) or ops.is_op(applied, ops.LOAD):
            for atom in statement.index if isinstance(statement, Store) else applied.args[1:]:  # type: ignore[union-attr]
                wraps = atom.type is INT and -NEAR <= (self.integers.least(atom) or 0) < 0
                if wraps and (form := self.linear(atom)).get(self.loop.index) == 1:
                    self._require(form)
        elif isinstance(statement, Assign) and applied and statement.target in self.integers.defined:
            for arg in applied.args if statement.target in self._deciding else ():
                self._outer_test(arg)
            self._learn(statement.target, applied)
        elif isinstance(statement, If):
            self._outer_test(statement.test)

    def _outer_test(self, test: Any) -> None:
        value = self.integers.defined.get(test)
        if test not in self.inside and test not in self.values and test.type is BOOL and isinstance(value, Apply):
            for arg in value.args if value.op in _LOGIC else ():
                self._outer_test(arg)
            self._learn(test, value)

    def _learn(self, target: Var, value: Apply) -> None:
        op, args = value.op, value.args
        found: Linear | bool | None = None
        if op is ops.SELECT and isinstance(test := self.values.get(args[0]), bool):
            chosen = args[1 if test else 2]
            found = self.linear(chosen) if target.type is chosen.type is INT else None
        elif target.type in (INT, BOOL) and len(args) == 2 and args[0].type is args[1].type is INT:
            found = self._binary(target, op, *map(self.linear, args))
        if found is not None:
            self.values[target] = found

    def _binary(self, target: Var, op: Any, a: Linear, b: Linear) -> Linear | bool | None:
        if op is ops.MOD:
            return self._remainder(a, b)
        difference, compares = combined(a, b, -1), op.target in _SIGNS and op is ops.pure(op.target)
        if not compares and op not in (ops.MIN, ops.MAX):
            return None
        if self.loop.index not in difference and not (compares and target in self._deciding):
            return None
        if not (sign := self._sign(difference, not symbolic(a) or not symbolic(b))):
            return None
        strict = compares and (sign in _SIGNS[op.target]) != (0 in _SIGNS[op.target])
        if not self._require(combined({None: -strict}, difference, sign)):
            return None
        return sign in _SIGNS[op.target] if compares else a if (sign > 0) == (op is ops.MAX) else b

    def _remainder(self, a: Linear, period: Linear) -> Linear | None:
        if abs(a.get(self.loop.index, 0)) != 1 or self.loop.index in period:
            return None
        if terms := symbolic(period):
            var, k = next(iter(terms.items()))
            a = combined(a, period, -(a.get(var, 0) // k))
        elif period.get(None, 0) >= 2 * NEAR:
            a = combined(a, period, -((a.get(None, 0) + NEAR) // period[None]))
        shifts = any(var in self.integers.loops and var not in self.inside for var in a)
        if (a[self.loop.index] < 0 and not shifts) or not self._is_end(period, self.loop, surely=shifts):
            return None
        last = combined(period, {None: -1})
        return a if self._require(a, combined(last, a, -1), last) else None

    def linear(self, atom: Any, depth: int = _DEEPEST) -> Linear:
        if isinstance(atom, Const):
            return combined({}, {None: int(atom.value)})
        if isinstance(known := self.values.get(atom), dict):
            return known
        value: Any = self.integers.defined.get(atom)
        if depth and ops.is_op(value, ops.ADD, ops.SUB, ops.NEG, ops.NONZERO):
            if all(arg.type is INT for arg in value.args):
                *first, last = (self.linear(arg, depth // len(value.args)) for arg in value.args)
                return combined(first[0] if first else {}, last, -1 if value.op in (ops.SUB, ops.NEG) else 1)
        return {atom: 1}

    def _sign(self, form: Linear, with_constant: bool) -> int:
        """The sign that it seems to have away from the edges, or 0."""
        loops = self.integers.loops
        long = [var for var in form if var in loops and var not in self.inside and not is_short(loops[var])]
        counters = [self.loop.index] if self.loop.index in form else long
        if len(counters) != 1 or abs(slope := form[counters[0]]) != 1:
            return 0
        loop, windows = loops[counters[0]], {var for var in form if var in loops and var in self.inside} - {*counters}
        place = {var: -slope * k for var, k in form.items() if var is not loop.index and var not in windows}
        if self._is_end(place, loop):
            return -slope
        first = _is_small(place) or _is_small(combined(place, self.linear(loop.start), -1))
        return slope if first or (windows and with_constant) else 0

    def _is_end(self, place: Linear, loop: For, surely: bool = False) -> bool:
        stop: Any = self.integers.defined.get(loop.stop)
        for end in map(self.linear, stop.args if ops.is_op(stop, ops.MAX) else [loop.stop]):
            if symbolic(end).items() <= place.items() if symbolic(end) else _is_small(combined(place, end, -1)):
                return True
            if not surely and [*symbolic(place).values()] == [*symbolic(end).values()] == [1]:
                (ours,), (theirs,) = (map(self.integers.defined.get, symbolic(form)) for form in (place, end))
                is_size = ops.is_op(ours, ops.EXTENT) or (ours is None and self.integers.loops.keys().isdisjoint(place))
                if is_size and (ops.is_op(theirs, ops.CHUNK_START) or (ours and ops.is_op(theirs, ops.EXTENT))):
                    return True
        return False

    def _require(self, *forms: Linear) -> bool:
        """Adds conditions, if they can be tested before the loop."""
        least: list[Any] = list(map(self._least, forms))
        if None in least:
            return False
        self.slides |= any(self.loop.index in form and form != low for form, low in zip(forms, least, strict=True))
        self.conditions += least
        return True

    def _least(self, form: Linear) -> Linear | None:
        """Over all iterations of the inner loops."""
        loops = self.integers.loops
        while inner := [var for var in form if var in loops and var in self.inside and var is not self.loop.index]:
            loop, k = loops[inner[0]], form[inner[0]]
            if not ops.is_literal(loop.step, 1) or not loop.start.type is loop.stop.type is INT:
                return None
            end = self.linear(loop.start) if k > 0 else combined(self.linear(loop.stop), {None: -1})
            form = combined(form, combined(end, {loop.index: -1}), k)
        known = all(var is self.loop.index or var not in self.inside or self._is_extent(var) for var in form)
        return form if known and abs(form.get(self.loop.index, 0)) <= 1 else None

    def _is_extent(self, var: Var) -> bool:
        value: Any = self.integers.defined.get(var)
        return ops.is_op(value, ops.EXTENT) and value.args[0] not in self.inside
