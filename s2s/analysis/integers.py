"""Integer values as polynomials in the variables that no simple arithmetic defines, and bounds on them."""

from __future__ import annotations

import math
from collections import Counter
from functools import cached_property
from typing import Any

from s2s.ir import kernels, ops
from s2s.ir.nodes import Apply, Block, Const, For, Var
from s2s.ir.types import BOOL, INT, is_integer
from s2s.ir.walk import assignments, definitions, walk

Polynomial = dict[frozenset[Var], int]
"""The coefficient of each product of distinct variables."""

CONSTANT: frozenset[Var] = frozenset()
_NEVER_NEGATIVE = (ops.EXTENT, ops.TRIPS, ops.CHUNK_START, ops.COMMON_EXTENT, ops.THREAD_ID, ops.THREAD_COUNT)
_MOST_TERMS = 8
_MOST_REPLACED = 4  # variables, by their limits, in the search for one bound


class Integers:
    def __init__(self, body: Block) -> None:
        self.body, self.defined = body, definitions(body)
        self.loops = {statement.index: statement for statement in walk(body) if isinstance(statement, For)}
        self._polynomials: dict[Var, Polynomial] = {}
        self._least: dict[Var, int | None] = {}
        for var in self.defined:  # in program order, so that a long chain needs no deep recursion
            if var.type is INT:
                self.least(var)

    def polynomial(self, atom: Any) -> Polynomial:
        if isinstance(atom, Const):
            return {CONSTANT: int(atom.value)} if atom.value else {}
        if atom not in self._polynomials:
            found = self._expand(self.defined.get(atom)) if atom.type is INT else None
            self._polynomials[atom] = {frozenset([atom]): 1} if found is None or len(found) > _MOST_TERMS else found
        return self._polynomials[atom]

    def split(self, atom: Any) -> tuple[Polynomial, int]:
        """The terms that vary, and the constant."""
        terms = dict(self.polynomial(atom))
        return terms, terms.pop(CONSTANT, 0)

    def offset(self, atom: Any, counter: Var) -> int | None:
        """The constant `c`, if the value is `counter + c`."""
        terms, constant = self.split(atom)
        return constant if terms == {frozenset([counter]): 1} else None

    def least(self, atom: Any) -> int | None:
        """A number that the value is never below, if one is known."""
        if isinstance(atom, Const):
            return int(atom.value)
        if atom not in self._least:
            bound = self._bound(atom)
            if (bound is None or bound < 0) and ops.is_op(self.defined.get(atom), ops.ADD, ops.SUB, ops.MUL):
                terms = self.polynomial(atom)
                other = None if frozenset([atom]) in terms else self._lowest(terms, _MOST_REPLACED)
                bound = max({bound, other} - {None}, default=None)  # type: ignore[type-var]
            self._least[atom] = bound
        return self._least[atom]

    def never_negative(self, atom: Any) -> bool:
        least = self.least(atom)
        return least is not None and least >= 0

    def differ(self, a: Any, b: Any) -> bool:
        """Whether two indices are a constant apart, so that they never name the same element."""
        (ours, first), (theirs, second) = self.split(a), self.split(b)
        return first != second and ours == theirs and self.never_negative(a) and self.never_negative(b)

    def _expand(self, value: Any) -> Polynomial | None:
        if not ops.is_op(value, ops.ADD, ops.SUB, ops.MUL) or not all(arg.type in (INT, BOOL) for arg in value.args):
            return None
        left, right = map(self.polynomial, value.args)
        total: Counter[frozenset[Var]] = Counter()
        if value.op == ops.MUL:
            for a, x in left.items():
                for b, y in right.items():
                    if a & b:
                        return None
                    total[a | b] += x * y
        else:
            total.update(left)
            total.update(right) if value.op == ops.ADD else total.subtract(right)
        return {term: coefficient for term, coefficient in total.items() if coefficient}

    def _lowest(self, terms: Polynomial, depth: int) -> int | None:
        """Puts limits in place of variables, the latest first, so that terms cancel: `i - k` where `k < i`."""
        found = self._term_by_term(terms)
        if found is not None or not depth:
            return found
        single = [(var, k) for term, k in terms.items() if len(term) == 1 for var in term]
        limited = [(var, k, limits) for var, k in single if (limits := self._limits(var, below=k > 0))]
        if not limited:
            return None
        var, k, limits = max(limited, key=lambda choice: self.order[choice[0]])
        for atom, offset in limits:
            total = Counter(terms)
            total.update({term: k * coefficient for term, coefficient in self.polynomial(atom).items()})
            total.update({CONSTANT: k * offset, frozenset([var]): -k})
            if (found := self._lowest({term: c for term, c in total.items() if c}, depth - 1)) is not None:
                return found
        return None

    def _term_by_term(self, terms: Polynomial) -> int | None:
        total = 0
        for term, k in terms.items():
            bounds: list[Any] = [self.least(var) for var in term]
            if term and (k < 0 or None in bounds or (len(term) > 1 and min(bounds) < 0)):
                return None
            total += k * math.prod(bounds)
        return total

    def _limits(self, var: Var, below: bool) -> list[tuple[Any, int]]:
        """Atoms, each with a number to add, that the variable is never below, or else never above."""
        loop, value = self.loops.get(var), self.defined.get(var)
        limits = []
        if loop is not None and isinstance(loop.step, Const):
            rises = loop.step.value > 0
            limits = [(loop.start, 0) if rises == below else (loop.stop, -1 if rises else 1)]
        elif isinstance(value, Apply) and value.op is (ops.MAX if below else ops.MIN):
            limits = [(arg, 0) for arg in value.args]
        return limits if var.type is INT and all(getattr(atom, "type", None) is INT for atom, _ in limits) else []

    @cached_property
    def order(self) -> dict[Var, int]:
        """The place of each variable among those that the body assigns."""
        return {var: k for k, var in enumerate(assignments(self.body))}

    def _bound(self, var: Var) -> int | None:
        if var.type is BOOL or (is_integer(var.type) and not var.type.signed):
            return 0
        if var in self.loops:
            loop = self.loops[var]
            if isinstance(loop.step, Const) and loop.step.value < 0:
                return None if (stop := self.least(loop.stop)) is None else stop + 1
            return self.least(loop.start) if self.never_negative(loop.step) else None
        value = self.defined.get(var)
        if not isinstance(value, Apply) or var.type is not INT:
            return None
        if value.op in _NEVER_NEGATIVE or value.op is kernels.POSITION:
            return 0
        if not all(isinstance(arg, (Var, Const)) and arg.type in (INT, BOOL) for arg in value.args):
            return None
        self.polynomial(var)
        bounds: list[Any] = [self.least(arg) for arg in value.args]
        known = None not in bounds
        if value.op == ops.ADD and known:
            return int(sum(bounds))
        if value.op == ops.SUB and known and isinstance(value.args[1], Const):
            return int(bounds[0] - bounds[1])
        if value.op in (ops.MUL, ops.FLOORDIV) and known and min(bounds) >= 0:
            return int(bounds[0] * bounds[1]) if value.op == ops.MUL else 0
        if value.op == ops.MOD and self.never_negative(value.args[1]):
            return 0
        if value.op == ops.MAX:
            return max((bound for bound in bounds if bound is not None), default=None)
        return min(bounds) if (value.op == ops.MIN or value.op is ops.NONZERO) and known else None
