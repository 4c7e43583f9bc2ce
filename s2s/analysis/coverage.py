"""Whether a block reads only those elements of an array that it has itself written before.

    t[0] = a                        written: [0, 1)
    for k in range(1, n):
        t[k] = f(t[k - 1])          written before the load: [0, k)
    y = t[j]                        written: [0, n), which is all if n is the extent

A box is a set of indices, not of elements, so an index that counts from the end needs no care.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from s2s.analysis.integers import CONSTANT, Integers, Polynomial
from s2s.ir import ops
from s2s.ir.nodes import Block, For, If, Nest, Stmt, Store, Var
from s2s.ir.types import INT
from s2s.ir.walk import reads

Interval = tuple[Polynomial, Polynomial]  # without its upper end
Box = tuple[Interval, ...]

_ONE: Polynomial = {CONSTANT: 1}
_MOST_BOXES = 24


class Coverage:
    def __init__(self, array: Var, extents: Sequence[Any], integers: Integers) -> None:
        self.array, self.integers = array, integers
        self.whole: Box = tuple(({}, integers.polynomial(extent)) for extent in extents)
        self._written: dict[Stmt, list[Box]] = {}

    def is_self_contained(self, block: Block, known: Sequence[Box] = ()) -> bool:
        """Whether nothing that the block reads of the array was there before it, apart from the `known` boxes."""
        for statement in block:
            if self._holds(known, self.whole):
                return True
            if isinstance(statement, Nest):
                if not any(self.array in reads(inner) for inner in statement.nested):
                    continue
                earlier = self._swept(statement, so_far=True) if isinstance(statement, For) else []
                if not all(self.is_self_contained(inner, _joined(known, earlier)) for inner in statement.blocks):
                    return False
            elif (needed := self._read(statement)) is not None and not self._holds(known, needed):
                return False
            known = _joined(known, self.written(statement))
        return True

    def written(self, statement: Stmt) -> list[Box]:
        """What the statement is sure to have written when it ends."""
        if isinstance(statement, Store):
            return [self._point(statement.index)] if statement.array is self.array and not statement.add else []
        if not isinstance(statement, (For, If)):
            applied = ops.applied(statement)
            return [self.whole] if applied and applied.op is ops.FILL and applied.args[0] is self.array else []
        if statement not in self._written:
            if isinstance(statement, For):
                found = self._swept(statement, so_far=False) if statement.proceed is None else []
            else:
                then, orelse = map(self._all_written, statement.blocks)
                found = [box for box in then if box in orelse]
            self._written[statement] = found
        return self._written[statement]

    def _all_written(self, block: Block) -> list[Box]:
        return _joined((), (box for statement in block for box in self.written(statement)))

    def _read(self, statement: Stmt) -> Box | None:
        """Any use but a load or a store counts as reading all."""
        applied = ops.applied(statement)
        if self.array not in reads(statement) or ops.is_op(applied, ops.EXTENT, ops.FILL):
            return None
        if isinstance(statement, Store):
            return self._point(statement.index) if statement.add else None
        return self._point(applied.args[1:]) if applied and applied.op is ops.LOAD else self.whole

    def _point(self, index: Sequence[Any]) -> Box:
        return tuple((low, _plus(low, _ONE)) for low in map(self.integers.polynomial, index))

    def _range(self, loop: For) -> Interval | None:
        if any(atom.type is not INT for atom in (loop.index, loop.start, loop.stop)) or loop.backwards:
            return None
        start, stop = map(self.integers.polynomial, (loop.start, loop.stop))
        if ops.is_literal(loop.step, -1):
            return _plus(stop, _ONE), _plus(start, _ONE)
        return (start, stop) if ops.is_literal(loop.step, 1) else None

    def _swept(self, loop: For, so_far: bool) -> list[Box]:
        """What all the iterations write, or those before the present one."""
        if (span := self._range(loop)) is None or (so_far and loop.parallel):
            return []
        counter, inside = {frozenset([loop.index]): 1}, {loop.index, *loop.assigned}
        if so_far:
            span = (span[0], counter) if ops.is_literal(loop.step, 1) else (_plus(counter, _ONE), span[1])

        def varies(*polynomials: Polynomial) -> bool:
            return any(not inside.isdisjoint(term) for polynomial in polynomials for term in polynomial)

        found = []
        for box in self._all_written(loop.body):
            moving = [axis for axis, interval in enumerate(box) if varies(*interval)]
            if len(moving) == 1:
                low, high = box[axis := moving[0]]
                if high == _plus(low, _ONE) and not varies(offset := _plus(low, counter, -1)):
                    found.append((*box[:axis], (_plus(span[0], offset), _plus(span[1], offset)), *box[axis + 1 :]))
        return found

    def _holds(self, known: Sequence[Box], needed: Box) -> bool:
        def within(inner: Interval, outer: Interval) -> bool:
            return self._ordered(outer[0], inner[0]) and self._ordered(inner[1], outer[1])

        return any(
            all(within(part, own) or within(axis, own) for part, own, axis in zip(needed, box, self.whole, strict=True))
            for box in known
        )

    def _ordered(self, low: Polynomial, high: Polynomial) -> bool:
        """Whether `low <= high`. A counter in them is that of a loop that is running, so it is within its range."""
        gap, loops = _plus(high, low, -1), self.integers.loops
        for counter in reversed(loops):  # inner loops first, since their bounds may hold the counters of outer ones
            factor = gap.get(term := frozenset([counter]))
            if factor and (span := self._range(loops[counter])):
                worst = span[0] if factor > 0 else _plus(span[1], _ONE, -1)
                gap = _plus(gap, _plus(worst, {term: 1}, -1), factor)
        return all(factor > 0 and all(map(self.integers.never_negative, term)) for term, factor in gap.items())


def _plus(a: Polynomial, b: Polynomial, factor: int = 1) -> Polynomial:
    total = Counter(a)
    total.update({term: factor * coefficient for term, coefficient in b.items()})
    return {term: coefficient for term, coefficient in total.items() if coefficient}


def _joined(known: Sequence[Box], more: Iterable[Box]) -> list[Box]:
    """With each new box grown by those that it touches."""
    boxes = list(known)
    for box in more:
        for other in boxes[::-1]:
            if (grown := _union(other, box) or _union(box, other)) is not None:
                boxes.append(box)
                box = grown
        boxes = [*boxes[-_MOST_BOXES:], box]
    return boxes


def _union(first: Box, second: Box) -> Box | None:
    """`[a, b)` and `[b, c)` hold all of `[a, c)`, in whatever order the three are."""
    differing = [axis for axis in range(len(first)) if first[axis] != second[axis]]
    if len(differing) != 1 or first[axis := differing[0]][1] != second[axis][0]:
        return None
    return (*first[:axis], (first[axis][0], second[axis][1]), *first[axis + 1 :])
