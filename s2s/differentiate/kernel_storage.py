"""Keeps the saved values of a kernel in arrays from the host. The thread indexes last, so access coalesces.

    outside any loop    saved_x[thread]
    in a loop           saved_x[step, thread], where `step` counts all of this thread's iterations of that loop

A counting kernel finds how many steps each loop takes at most.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any

from s2s.differentiate.storage import place
from s2s.errors import Error
from s2s.ir import kernels, ops
from s2s.ir.builder import ONE, ZERO, Builder, integer
from s2s.ir.nodes import Apply, Atom, Block, For, If, Joint, Restore, Save, Site, Stmt, Symbol, Var, While
from s2s.ir.types import INT, Type, array_type, is_number
from s2s.ir.walk import blocks, map_blocks, walk


@dataclass(frozen=True, eq=False)
class Counter:
    step: Var
    total: Var  # the array that holds each thread's last step


class Storage:
    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.arrays: dict[Var, Counter | None] = {}
        self.counters: list[Counter] = []
        self._slots: dict[Symbol, Var] = {}

    def forward(self, block: Block) -> Block:
        b = Builder()
        body = self._saving(block, None)
        for counter in self.counters:
            b.assign(counter.step, ZERO)
        b.statements += body
        for counter in self.counters:
            b.store(counter.total, self._thread(b), counter.step)
        return tuple(b.statements)

    def reverse(self, block: Block) -> Block:
        b = Builder()
        for counter in self.counters:
            b.assign(counter.step, b.load(counter.total, self._thread(b)))
        return (*b.statements, *self._restoring(block))

    def report(self, lengths: Var, counters: list[Counter]) -> list[Stmt]:
        """Raise each entry of `lengths` to this thread's count of steps."""
        b = Builder()
        for k, counter in enumerate(counters):
            steps = b.assign(counter.step.fresh(), counter.step)
            with b.nested() as update:
                kernels.atomic(b, "max", lengths, [integer(k)], steps)
            b.add(If(b.scalar(ops.LT, b.load(lengths, [integer(k)]), steps), tuple(update), (), b.at))
        return b.statements

    def _array(self, hint: str, kind: Type) -> Var:
        taken = {array.name for array in self.arrays}
        names = (f"saved_{hint}{f'_{k}' * (k > 1)}" for k in itertools.count(1))
        return Var(next(name for name in names if name not in taken), kind)

    def _thread(self, b: Builder) -> list[Atom]:
        return [kernels.position(b, "grid", axis) for axis in reversed(range(self.rank))]

    def _index(self, b: Builder, array: Var) -> list[Atom]:
        counter = self.arrays[array]
        return [*([counter.step] if counter else []), *self._thread(b)]

    def _saving(self, block: Block, counter: Counter | None) -> list[Stmt]:
        b = Builder()
        for statement in block:
            b.at = statement.at
            if isinstance(statement, Save):
                if not is_number(statement.value.type):
                    cause = f"the adjoint needs `{statement.value.name}`, and a kernel can save only numbers"
                    raise Error(cause, "Index the whole array, in place of a view of it.", statement.at.span)
                array = self._array(statement.slot.name, array_type(statement.value.type, self.rank + bool(counter)))
                self._slots[statement.slot], self.arrays[array] = array, counter
                b.at = Site(statement.at.span)
                index, b.at = self._index(b, array), statement.at
                b.store(array, index, statement.value)
            elif isinstance(statement, (For, While)) and _own(statement.body, Save):
                inner = Counter(Var("step", INT), self._array("steps", array_type(INT, self.rank)))
                self.counters.append(inner)
                self.arrays[inner.total] = None
                with b.nested(self._saving(statement.body, inner)) as body:
                    b.at = Site(statement.at.span)
                    b.assign(inner.step, Apply(ops.ADD, (inner.step, ONE)))
                b.add(replace(statement, body=tuple(body)))
            else:
                b.add(map_blocks(statement, lambda nested: self._saving(nested, counter)))
        return b.statements

    def _restoring(self, block: Block) -> list[Stmt]:
        b = Builder()
        for statement in block:
            b.at = statement.at
            if isinstance(statement, Joint):
                b.statements += place(statement.body)[0]
            elif isinstance(statement, Restore):
                array = self._slots[statement.slot]
                b.assign(statement.target, Apply(ops.LOAD, (array, *self._index(b, array))))
            elif isinstance(statement, For) and any(getattr(s, "slot", None) in self._slots for s in walk([statement])):
                with b.nested() as body:
                    for counter in {self.arrays[self._slots[own.slot]] for own in _own(statement.body, Restore)}:
                        b.assign(counter.step, Apply(ops.SUB, (counter.step, ONE)))  # type: ignore[union-attr]
                b.add(replace(statement, body=(*body, *self._restoring(statement.body)), backwards=True))
            else:
                b.add(map_blocks(statement, self._restoring))
        return b.statements


def _own(block: Block, kind: type) -> list[Any]:
    """The statements of a kind in a block and its branches, but not in its loops."""
    nested = (found for s in block if isinstance(s, If) for inner in blocks(s) for found in _own(inner, kind))
    return [*(s for s in block if isinstance(s, kind)), *nested]


def fits_in_variables(block: Block, in_loop: bool = False) -> bool:
    """Whether all that the joint code in a block saves are numbers outside its loops."""
    for statement in block:
        if isinstance(statement, Save) and (in_loop or not is_number(statement.value.type)):
            return False
        looping = not isinstance(statement, Joint) and (in_loop or isinstance(statement, (For, While)))
        if not all(fits_in_variables(inner, looping) for inner in blocks(statement)):
            return False
    return True
