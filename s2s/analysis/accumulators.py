"""The cells that a loop carries, and which of them only accumulate.

for i in range(n):
    total += a[i]          a sum: nothing else in the loop reads it
    state *= total         no accumulator, and now total is none either
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from s2s import runtime
from s2s.ir.nodes import Apply, Assign, Form, Loop, Stmt, Var
from s2s.ir.types import is_number
from s2s.ir.walk import assignments, outer_cells, reads, walk

# The function that joins partial results, and whether the accumulator must be the first operand.
_STEPS: dict[Any, tuple[Any, bool]] = {
    **dict.fromkeys((operator.add, np.add, runtime.add_any_order), (operator.add, False)),
    **dict.fromkeys((operator.sub, np.subtract), (operator.add, True)),
    **dict.fromkeys((operator.mul, np.multiply), (operator.mul, False)),
    **dict.fromkeys((operator.truediv, np.divide), (operator.mul, True)),
    **{f: (f, False) for f in (max, min, np.maximum, np.minimum, np.fmax, np.fmin, operator.and_, operator.or_)},
}


@dataclass(frozen=True)
class Accumulator:
    combine: Any
    steps: tuple[Assign, ...]
    chain: frozenset[Var]  # the variables that hold it on the way

    @property
    def is_sum(self) -> bool:
        return self.combine is operator.add


def subtracts(step: Assign) -> bool:
    """Whether a step of a sum takes its term away."""
    return step.value.op.target in (operator.sub, np.subtract)


def carried(loop: Loop, counts: Counter[Var]) -> dict[Var, Accumulator | None]:
    """The cells that outlive an iteration. `counts` are the assignments in the whole function."""
    cells = [var for var in outer_cells(loop.body, counts) if var is not loop.proceed]
    if not cells:
        return {}
    inside = assignments(loop.body)
    users: dict[Var, list[Stmt]] = defaultdict(list)
    for statement in walk(loop.body):
        for var in reads(statement):
            users[var].append(statement)
    return {cell: _accumulator(cell, users, inside, counts) for cell in cells}


def _accumulator(
    cell: Var, users: dict[Var, list[Stmt]], inside: Counter[Var], counts: Counter[Var]
) -> Accumulator | None:
    chain, pending, links = {cell}, [cell], dict[Assign, None]()
    while pending:
        for user in users[pending.pop()]:
            if not isinstance(user, Assign) or user.target.type is not cell.type:
                return None
            links[user] = None
            if user.target not in chain:
                chain.add(user.target)
                pending.append(user.target)
    assigned = Counter(link.target for link in links)
    if not is_number(cell.type) or any(assigned[var] != (inside if var is cell else counts)[var] for var in chain):
        return None
    steps = tuple(link for link in links if isinstance(link.value, Apply))
    combines = set()
    for step in steps:
        op, args = step.value.op, step.value.args
        combine, first = _STEPS.get(op.target, (None, False)) if op.form is Form.CALL else (None, False)
        if len(args) != 2 or sum(arg in chain for arg in args) != 1 or (first and args[0] not in chain):
            return None
        combines.add(combine)
    alike = len(combines) == 1 and None not in combines
    return Accumulator(combines.pop(), steps, frozenset(chain)) if alike else None
