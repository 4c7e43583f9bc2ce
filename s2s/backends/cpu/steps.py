"""What it takes to run the steps of a forward loop again, from within its reverse loop.

    for t in range(n):                  rows: saved, of which each step has its own
        saved[t, i] = u[i]              state: u, which the steps write
        u[i] += k[i] * u[i] ** 2        k must stay as it is until the reverse loop ends

A second run works on copies of the state, so no other name may lead to it, and the tape may not hold it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from s2s.analysis.aliases import references
from s2s.analysis.effects import Effects
from s2s.analysis.integers import Integers
from s2s.analysis.partition import Partition
from s2s.backends.cpu.mirrors import is_emptied
from s2s.ir import ops
from s2s.ir.nodes import Assign, Block, Call, For, Function, Program, Store, Var
from s2s.ir.types import is_number, is_numeric_array
from s2s.ir.walk import assignments, free_variables, outer_cells, reads, targets, variables
from s2s.runtime import TAPE


@dataclass(frozen=True)
class Steps:
    forward: For
    reverse: For
    rows: dict[Var, Assign]  # with the statement that allocates each
    tape: Var | None
    arenas: list[Var]  # hold arrays that only the tape refers to
    starts: dict[Var, Any]  # what each cell that the loop carries holds before it
    state: list[Var]  # arrays, and cells among which arrays change places


def steps_of(function: Function, block: Block, forward: For, reverse: For, effects: Effects) -> Steps | None:
    """None unless the steps would save the same again, from copies of their state."""
    first, last = block.index(forward), block.index(reverse)
    integers, counts = Integers(function.body), assignments(function.body)
    if any(effects.of(s).external for s in forward.nested):
        return None
    given = {s.target: s for s in block[:first] if isinstance(s, Assign)}
    cells = outer_cells(forward.body, counts)
    outer = references(dict.fromkeys((*free_variables([forward]), *cells)))
    arenas = [var for var in outer if var.type == TAPE and _is_arena(var, forward, effects.program)]
    outer = [var for var in outer if var not in arenas]
    tapes = [var for var in outer if var.type == TAPE]
    if len(tapes) > 1 or not all(is_emptied(tape, forward, reverse) for tape in tapes):
        return None
    rows = {
        var: given[var] for var in outer if var in given and _has_rows(given[var], function, forward, reverse, integers)
    }
    arrays = [var for var in outer if var not in rows and var not in tapes]
    plain = all(is_numeric_array(var.type) for var in arrays) and all(is_number(c.type) or c in arrays for c in cells)
    if not plain or not all(cell in given for cell in cells):
        return None
    starts = {cell: given[cell].value for cell in cells}
    sources = _Sources(forward, arrays, effects)
    if not sources.only_swaps(references(cells)):
        return None

    written, read = sources.touched("writes"), sources.touched("reads")
    state = [var for var in arrays if var in written]
    if any(var.type.layout == "A" for var in state) or not sources.pushed().isdisjoint(state):
        return None
    may_alias, later = effects.aliases(function).may_alias, effects.written(block[first + 1 : last + 1])
    clashes = [(a, b) for a, b in product(written, arrays) if a is not b]
    if any(may_alias(starts.get(a, a), starts.get(b, b)) for a, b in clashes):
        return None
    if any(may_alias(starts.get(a, a), b) for a, b in product(read - written, later)):
        return None
    return Steps(forward, reverse, rows, next(iter(tapes), None), arenas, starts, state)


class _Sources(Partition):
    """Which of the arrays from outside a loop its names may stand for. Unlike an alias class, no tape joins two."""

    def __init__(self, loop: For, arrays: list[Var], effects: Effects) -> None:
        super().__init__()
        self.loop, self.arrays, self.effects = loop, arrays, effects
        for s in loop.nested:
            if isinstance(s, Call):
                atoms = (*s.args, *s.targets)
                for group in effects.sharing[s.function].groups:
                    self.unite(references(atoms[k] for k in sorted(group)))
            elif made := references(targets(s)):
                self.unite([*made, *references(reads(s))])

    def behind(self, names: Iterator[Var]) -> set[Var]:
        found = set(map(self.find, names))
        return {var for var in self.arrays if self.find(var) in found}

    def touched(self, how: str) -> set[Var]:
        return self.behind(var for s in self.loop.nested for var in getattr(self.effects.of(s), how))

    def pushed(self) -> set[Var]:
        pushes: Any = (s for s in self.loop.nested if ops.is_op(ops.applied(s), ops.PUSH))
        return self.behind(var for s in pushes for var in references(s.value.args[2:]))

    def only_swaps(self, cells: list[Var]) -> bool:
        """Whether each step ends by giving the cells what they held at its start, each array to one of them."""
        copies: dict[Var, list[Any]] = defaultdict(list)
        for s in self.loop.body:
            if isinstance(s, Assign):
                copies[s.target].append(s.value)
        counts = assignments(self.loop.body)
        if not all(counts[cell] == len(copies[cell]) == 1 for cell in cells):
            return False
        return Counter(source for cell in cells for source in copies[copies[cell][0]]) == Counter(cells)


def _position(loop: For, integers: Integers) -> dict[Any, int]:
    """The number of iterations before this one, as a polynomial."""
    terms = Counter(integers.polynomial(loop.index))
    terms.subtract(integers.polynomial(loop.start))
    return {term: factor * loop.step.value for term, factor in terms.items() if factor}


def _has_rows(made: Assign, function: Function, forward: For, reverse: For, integers: Integers) -> bool:
    """Whether nothing but step `t` and its reverse uses row `t` of a new array."""
    array = made.target
    if not ops.is_op(made.value, ops.EMPTY) or array.type.layout != "C" or not array.type.ndim:
        return False

    def is_own(s: Any, loop: For) -> bool:
        index = s.index if isinstance(s, Store) else s.value.args[1:] if ops.is_op(ops.applied(s), ops.LOAD) else ()
        return bool(index) and integers.polynomial(index[0]) == _position(loop, integers)

    own = [s for loop in (forward, reverse) for s in loop.nested if array in reads(s) and is_own(s, loop)]
    uses = sum(array in reads(s) for s in function.nested)
    return len(own) == uses and array not in variables(function.results)


def _is_arena(tape: Var, loop: For, program: Program) -> bool:
    """Whether the loop only hands it to functions that carve from it."""

    def carves(call: Any) -> bool:
        callee = program[call.function]
        own = callee.params[call.args.index(tape)]
        return {ops.is_op(ops.applied(s), ops.CARVE) for s in callee.nested if own in reads(s)} == {True}

    return all(isinstance(s, Call) and carves(s) for s in loop.nested if tape in reads(s))
