"""Finds each loop over arrays whose reverse follows it in the same block, and matches their pushes and pops.

for t in range(n): ...; push(tape, a); push(tape, b)
for t in reversed(range(n)): b = pop(tape); a = pop(tape); ...
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from typing import Any

from s2s.analysis.effects import Effects
from s2s.analysis.integers import Integers
from s2s.ir import ops
from s2s.ir.builder import Builder
from s2s.ir.nodes import Assign, Block, Call, For, Function, Program, Stmt, Store, Var
from s2s.ir.walk import blocks, free_variables, map_blocks, reachable, reads, targets, walk
from s2s.optimize.normalize import normalize
from s2s.runtime import TAPE


def time_loops(function: Function) -> list[tuple[Block, For, For]]:
    """Each with its block. Both go by ones through the same numbers, in order, and to the end."""
    found = []
    for block in () if function.boundscheck else (function.body, *(b for s in function.nested for b in blocks(s))):
        forward: dict[object, For] = {}
        for loop in (s for s in block if isinstance(s, For) and s.label is not None):
            first = forward.setdefault(loop.label, loop)
            if first is not loop and loop.backwards and any(isinstance(s, (For, Call)) for s in first.nested):
                found.append((block, first, loop))
    if not found:
        return []
    labels, integers = Counter(s.label for s in function.nested if isinstance(s, For)), Integers(function.body)
    return [(block, f, r) for block, f, r in found if labels[f.label] == 2 and _are_mirrors(f, r, integers)]


def changed(function: Function, changes: Mapping[Stmt, Iterable[Stmt]]) -> Function:
    """In normal form, with other statements in place of some."""

    def block(old: Block) -> Iterator[Stmt]:
        for s in old:
            yield from changes[s] if s in changes else [map_blocks(s, block)]

    return normalize(function.with_body(block(function.body)))


def last_pushes(forward: For, reverse: For) -> list[tuple[Assign, Assign]]:
    """The pushes with which every step ends, each with its pop."""
    tapes = [var for var in free_variables([forward]) if var.type == TAPE]
    if len(tapes) != 1 or tapes[0] in forward.assigned or not is_emptied(tapes[0], forward, reverse):
        return []

    def leading(block: Iterable[Any]) -> Iterator[Assign]:
        uses = (s for s in block if any(tapes[0] in reads(inner) for inner in walk([s])))
        return takewhile(lambda s: isinstance(s, Assign), uses)

    pairs = zip(leading(reversed(forward.body)), leading(reverse.body), strict=False)
    return list(takewhile(lambda pair: pair[0].value.args[1] == pair[1].value.args[1], pairs))


def step_number(b: Builder, loop: For) -> Var:
    """From zero, for a loop whose step is 1 or -1."""
    return b.scalar(ops.SUB, *(loop.index, loop.start)[:: loop.step.value])


def _are_mirrors(forward: For, reverse: For, integers: Integers) -> bool:
    if any(loop.parallel or loop.proceed is not None for loop in (forward, reverse)):
        return False
    ranges = [list(map(integers.polynomial, (loop.start, loop.stop, loop.step))) for loop in (forward, reverse)]
    unit = all(ops.is_literal(loop.step, 1) or ops.is_literal(loop.step, -1) for loop in (forward, reverse))
    return unit and ranges[0] == ranges[1] and reverse.backwards and not forward.backwards


def is_emptied(tape: Var, forward: For, reverse: For) -> bool:
    """Whether the one loop only pushes on the tape, and the other pops just that."""
    kinds = []
    for loop, op in ((forward, ops.PUSH), (reverse, ops.POP)):
        uses: list[Any] = [ops.applied(s) for s in loop.nested if tape in reads(s)]
        if not all(ops.is_op(use, op) and use.args[0] is tape for use in uses):
            return False
        kinds.append(Counter(use.args[1].value for use in uses))
    return kinds[0] == kinds[1]


def stay_in_the_step(names: set[Var], loop: For | Function, program: Program) -> bool:
    """Whether nothing gives these arrays a name that outlives an iteration, or a call. `names` gains their views."""
    for s in (s for s in loop.nested if not names.isdisjoint(reads(s))):
        value: Any = ops.applied(s)
        if isinstance(s, Call):
            groups = Effects(reachable(program, [s.function])).sharing[s.function].groups
            if any(k < len(s.args) and s.args[k] in names for group in groups for k in group):
                return False
        elif value is not None and value.op.view and not value.op.writes:
            names.update(targets(s))
        elif not (isinstance(s, Store) or ops.is_op(value, ops.LOAD, ops.EXTENT, ops.TAKE)):
            return False
    return True
