"""Estimates what one step of a loop saves, and what it costs to run it again.

    for i in range(1, n):                   8 * (n - 1) bytes
        saved[t, i] = u[i]          =>      4 * (n - 1) units of work, as the loop can run as vectors
        u[i] = u[i] * u[i]

A unit is a plain operation on one float64 lane. An inner loop's length is taken at the middle of the loops round it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from s2s.analysis import accumulators
from s2s.analysis.effects import Effects
from s2s.analysis.integers import CONSTANT, Integers
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder, integer
from s2s.ir.nodes import Assign, Atom, Block, Call, Const, For, Function, If, Raise, Stmt, Store, Var, While
from s2s.ir.types import BOOL, INT, is_float, is_number, is_numeric_array, size_in_bytes
from s2s.ir.walk import assignments, blocks, reads, targets

_USUAL_TRIPS = 200
_SCALAR = 8  # how many times more an operation costs outside vectors
_DIVISION, _FUNCTION = 8, 30
_DEEPEST_CALL = 4
_PLAIN = {operator.add, operator.sub, operator.mul, operator.neg, abs, min, max, math.fabs, ops.SELECT.target}
_NEW = (ops.EMPTY, ops.ZEROS, ops.CARVE)
_ARITHMETIC = (ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.MIN, ops.MAX)


class Unknown(Exception):
    """The step does something whose cost, or whose outcome in a second run, cannot be told."""


@dataclass
class _Frame:
    """One call of a function."""

    function: Function
    effects: Effects
    kept: Collection[Var]  # the names of what holds saved values
    given: dict[Var, Any]  # the atom that each parameter, or cell, stands for in the frame of the caller
    caller: _Frame | None
    known: dict[Var, Atom] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.integers, self.aliases = Integers(self.function.body), self.effects.aliases(self.function)

    def keeps(self, var: Var) -> bool:
        return self.aliases.find(var) in map(self.aliases.find, self.kept)


@dataclass(frozen=True)
class _Term:
    """Something that happens once for each combination of the `counts`: loops, and the extents of an array."""

    work: float
    bytes: int
    counts: tuple[tuple[_Frame, Any], ...]


class Traffic:
    def __init__(
        self, function: Function, loop: For, holders: Collection[Var], starts: dict[Var, Any], effects: Effects
    ) -> None:
        self.inside, self.holders = assignments([loop]), holders
        self.terms = list(self._terms(loop.body, _Frame(function, effects, holders, starts, None), (), _SCALAR, 0))

    def work_per_byte(self) -> float:
        """For arrays of a usual size."""
        times = [math.prod(_usual(count) for _, count in term.counts) for term in self.terms]
        work = sum(n * term.work for n, term in zip(times, self.terms, strict=True))
        saved = sum(n * term.bytes for n, term in zip(times, self.terms, strict=True))
        return work / saved if saved >= _USUAL_TRIPS else math.inf

    def covers(self, arrays: Collection[Var]) -> bool:
        """Whether a step saves along as many axes as one of these arrays has."""
        return any(len(term.counts) >= array.type.ndim for term in self.terms if term.bytes for array in arrays)

    def saved(self, b: Builder) -> Atom:
        """The bytes, computed before the loop."""
        total: Atom = ZERO
        for term in (term for term in self.terms if term.bytes):
            counts = [self._count(b, frame, count) for frame, count in term.counts]
            total = b.scalar(ops.ADD, total, b.product([integer(term.bytes), *counts]))
        return total

    def _terms(self, block: Block, frame: _Frame, counts: Any, price: int, depth: int) -> Iterator[_Term]:
        for s in block:
            value: Any = ops.applied(s)
            if isinstance(s, For) and s.proceed is None and not s.parallel:
                yield from self._terms(
                    s.body, frame, (*counts, (frame, s)), 1 if _is_wide(s, frame) else _SCALAR, depth
                )
            elif isinstance(s, If):  # what is saved on one path only may never be
                for inner in blocks(s):
                    yield from (_Term(t.work, 0, t.counts) for t in self._terms(inner, frame, counts, price, depth))
            elif isinstance(s, Call) and depth < _DEEPEST_CALL:
                callee = frame.effects.program[s.function]
                results = zip(callee.results, s.targets, strict=True)
                kept = [
                    r for r, target in results if not is_number(r.type) and isinstance(r, Var) and frame.keeps(target)
                ]
                inner_frame = _Frame(callee, frame.effects, kept, dict(zip(callee.params, s.args, strict=True)), frame)
                yield from self._terms(callee.body, inner_frame, counts, _SCALAR, depth + 1)
            elif isinstance(s, Store) and not s.atomic and is_number(s.array.type.dtype):
                size = size_in_bytes(s.array.type.dtype)
                yield _Term(price * size / 8, size * (s.array in self.holders and not s.add), counts)
            elif ops.is_op(value, ops.PUSH):
                size = size_in_bytes(value.args[2].type) if is_number(value.args[2].type) else 0
                yield _Term(price, size * frame.keeps(value.args[0]), counts)
            elif isinstance(s, Assign) and ops.is_op(value, *_NEW) and is_numeric_array(s.target.type):
                size = size_in_bytes(s.target.type.dtype) * frame.keeps(s.target)
                yield _Term(value.op is ops.ZEROS, size, (*counts, *((frame, extent) for extent in _shape(value))))
            elif isinstance(s, Assign):
                yield _Term(price * _work(s), 0, counts)
            elif not isinstance(s, Raise):
                raise Unknown

    def _count(self, b: Builder, frame: _Frame, count: Any) -> Atom:
        if not isinstance(count, For):
            return self._value(b, frame, count)
        if not isinstance(count.step, Const) or not count.step.value:
            raise Unknown
        return b.apply(
            ops.TRIPS, (self._value(b, frame, count.start), self._value(b, frame, count.stop), count.step), INT
        )

    def _value(self, b: Builder, frame: _Frame, atom: Any) -> Atom:
        if atom.type is not INT:
            raise Unknown
        if isinstance(atom, Const) or (frame.caller is None and atom not in self.inside):
            return atom
        if atom not in frame.known:
            frame.known[atom] = self._computed(b, frame, atom)
        return frame.known[atom]

    def _computed(self, b: Builder, frame: _Frame, var: Var) -> Atom:
        if frame.caller is not None and var in frame.given:
            return self._value(b, frame.caller, frame.given[var])
        if loop := frame.integers.loops.get(var):
            ends = (self._value(b, frame, end) for end in (loop.start, loop.stop))
            return b.scalar(ops.FLOORDIV, b.scalar(ops.ADD, *ends), integer(2))
        value: Any = frame.integers.defined.get(var)
        if ops.is_op(value, ops.EXTENT):
            return self._extent(b, frame, value.args[0], value.args[1].value)
        if ops.is_op(value, ops.COMMON_EXTENT):
            return self._value(b, frame, value.args[0])
        if ops.is_op(value, *_ARITHMETIC) or (ops.is_op(value, ops.TRIPS) and ops.is_literal(value.args[2], 1)):
            return b.apply(value.op, [self._value(b, frame, arg) for arg in value.args], INT)
        raise Unknown

    def _extent(self, b: Builder, frame: _Frame, array: Any, axis: int) -> Atom:
        if frame.caller is None and array not in self.inside:
            return b.extent(array, axis)
        value: Any = frame.given.get(array, frame.integers.defined.get(array))
        if isinstance(value, Var):
            return self._extent(b, frame.caller if frame.caller and array in frame.given else frame, value, axis)
        if ops.is_op(value, *_NEW):
            return self._value(b, frame, _shape(value)[axis])
        raise Unknown


def _shape(made: Any) -> Any:
    return made.args[2 if made.op is ops.CARVE else 1 :]


def _usual(count: Any) -> int:
    ends = (count.start, count.stop) if isinstance(count, For) else (ZERO, count)
    return abs(ends[1].value - ends[0].value) if all(isinstance(end, Const) for end in ends) else _USUAL_TRIPS


def _work(s: Assign) -> float:
    value = ops.applied(s)
    if value is None:
        return 0
    op = value.op
    if op is not ops.LOAD and (op.reads or op.writes or op.external or op.aliases):
        raise Unknown
    if not is_float(s.target.type):
        return 0
    squares = op.target is operator.pow and ops.is_literal(value.args[1], 2)
    plain = squares or op.target in _PLAIN or op in (ops.LOAD, ops.CAST, ops.NONZERO)
    return size_in_bytes(s.target.type) / 8 * (1 if plain else _DIVISION if op == ops.DIV else _FUNCTION)


def _is_wide(loop: For, frame: _Frame) -> bool:
    """Whether it seems fit for vectors: it goes along the rows of its arrays, and no iteration waits for another."""
    if loop.step != ONE or _usual(loop) < _SCALAR or any(isinstance(s, (For, While, Call)) for s in loop.nested):
        return False
    if not all(kind and kind.is_sum for kind in accumulators.carried(loop, assignments(frame.function.body)).values()):
        return False
    varying, counter = {loop.index}, frozenset([loop.index])
    for s in loop.nested:
        if not varying.isdisjoint(reads(s)):
            varying.update(targets(s))
    places: list[tuple[Stmt, Var, list[Any], int]] = []
    for s in loop.nested:
        if isinstance(s, Store) or ops.is_op(ops.applied(s), ops.LOAD):
            array, *index = (s.array, *s.index) if isinstance(s, Store) else s.value.args  # type: ignore[union-attr]
            terms = [dict(frame.integers.polynomial(atom)) for atom in index] or [{}]
            plain = [term for term in terms[-1] if {var for var in term if var.type is not BOOL} == counter]
            along, offset = sum(map(terms[-1].pop, plain)), terms[-1].pop(CONSTANT, 0)  # a flag makes it broadcast
            in_line = along == 1 or (along == 0 and not isinstance(s, Store))
            if not in_line or any(varying & term for axis in terms for term in axis):
                return False
            places.append((s, array, terms, offset))
    stores = [place for place in places if isinstance(place[0], Store)]
    return not any(a is b and i == j and x < y for _, a, i, x in places for _, b, j, y in stores)
