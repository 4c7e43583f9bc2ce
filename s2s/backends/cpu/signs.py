"""Tests once, before a loop, that its indices are not negative. One that may wrap round rules out vectors.

for j in range(m):                  if first >= 0:
    y[first + j] = x[j]     =>          for j in range(m): y[max(first, 0) + j] = x[j]
                                    else: as before

The `max` changes nothing, and shows the later passes what the test found.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from typing import Any

from s2s.analysis.edges import counts_by_one
from s2s.analysis.effects import Effects
from s2s.analysis.integers import CONSTANT, Integers
from s2s.analysis.interleaving import Interleaving
from s2s.backends.cpu.lanes.plans import is_innermost, plan
from s2s.backends.cpu.splitting import LEFT_OVER
from s2s.ir import ops
from s2s.ir.builder import ONE, ZERO, Builder, integer
from s2s.ir.nodes import Assign, Atom, Block, For, Function, If, Stmt, Store, Var
from s2s.ir.types import BOOL, INT
from s2s.ir.walk import assignments, map_blocks, outer_cells, rename, rewrite

_LARGEST = 150  # statements in a loop that is copied
_MOST_ADDED = 600  # in one function
_MOST_TESTS = 12

Line = tuple[int, tuple[tuple[frozenset[Var], int], ...]]
"""The coefficient of the counter, and the terms that the loop does not change, but for the constant."""


def signs_for_lanes(function: Function, effects: Effects) -> Function:
    """In the nests where no loop can run as lanes yet."""
    facts = functools.cache(lambda: Interleaving(function, effects))
    return _with_tests(function, functools.cache(lambda loop: plan(loop, facts()) is not None))


def signs_for_scalars(function: Function, chosen: Container[Var]) -> Function:
    """Outside the loops with these counters, which are to run as lanes. LLVM may then vectorise the others."""
    return _with_tests(function, lambda loop: loop.index in chosen)


def _with_tests(function: Function, is_spared: Callable[[For], bool]) -> Function:
    if function.boundscheck:
        return function
    integers, counts, added = Integers(function.body), assignments(function.body), [0]

    def visit(block: Block, around: tuple[For, ...]) -> list[Stmt]:
        out: list[Stmt] = []
        for s in block:
            if not isinstance(s, For):
                out.append(map_blocks(s, lambda inner: visit(inner, around)))
            elif s.label is LEFT_OVER:
                out.append(s)
            elif not is_innermost(s):
                out.append(map_blocks(s, lambda inner, s=s: visit(inner, (*around, s))))  # type: ignore[misc]
            elif _is_plain(s) and added[0] < _MOST_ADDED and (lines := _lines(s, integers)):
                if any(map(is_spared, (s, *around))):
                    out.append(s)
                else:
                    added[0] += len(s.nested)
                    out += _two_ways(s, lines, integers, outer_cells([s], counts))
            else:
                out.append(s)
        return out

    return function.with_body(visit(function.body, ()))


def _is_plain(loop: For) -> bool:
    return counts_by_one(loop) and len(loop.nested) <= _LARGEST


def _lines(loop: For, integers: Integers) -> dict[Line, dict[Var, int]]:
    """The indices that move steadily, each with its constant. Nothing, unless a test would settle a doubt."""
    inside, counter = {loop.index, *loop.assigned}, frozenset([loop.index])
    lines: dict[Line, dict[Var, int]] = defaultdict(dict)
    for atom in (atom for statement in loop.nested for atom in _index(statement) if atom in inside):
        terms = dict(integers.polynomial(atom))
        slope, constant = terms.pop(counter, 0), terms.pop(CONSTANT, 0)
        wraps = (integers.least(atom) or 0) < 0 and not terms
        if atom.type is INT and slope and not wraps and all(_is_steady(term, inside) for term in terms):
            known = next((line for line in lines if (line[0], dict(line[1])) == (slope, terms)), None)
            lines[known or (slope, tuple(terms.items()))][atom] = constant
    doubts = sum(_is_doubtful(atoms, integers) for atoms in lines.values())
    return lines if 0 < doubts <= _MOST_TESTS else {}


def _index(statement: Any) -> tuple[Any, ...]:
    if isinstance(statement, Store):
        return statement.index
    return statement.value.args[1:] if ops.is_op(ops.applied(statement), ops.LOAD) else ()


def _is_steady(term: frozenset[Var], inside: set[Var]) -> bool:
    return inside.isdisjoint(term) and all(var.type in (INT, BOOL) for var in term)


def _two_ways(loop: For, lines: dict[Line, dict[Var, int]], integers: Integers, cells: list[Var]) -> list[Stmt]:
    """The new counter follows the line with the most neighbours, since only additions near the counter can merge."""
    b, inner, counter = Builder(loop.at), Builder(loop.at), loop.index.fresh()
    rising = [line for line in lines if line[0] == 1 and (not line[1] or len(lines[line]) > 1)]
    main = max(rising, key=lambda line: (len(lines[line]), not line[1]), default=(1, ()))
    shift = _sum(b, main[1], integers)
    start, stop = (b.scalar(ops.ADD, bound, shift) for bound in (loop.start, loop.stop))
    if main in lines and (main[1] or _is_doubtful(lines[main], integers)):
        start = b.scalar(ops.MAX, start, integer(-min(lines[main].values())))
    done, left = inner.scalar(ops.SUB, counter, start), inner.scalar(ops.SUB, b.scalar(ops.SUB, stop, ONE), counter)
    new: dict[Var, Atom] = {loop.index: inner.scalar(ops.ADD, loop.start, done) if main[1] else counter}
    firsts = []
    for line, atoms in lines.items():
        (slope, terms), low, doubtful = line, min(atoms.values()), _is_doubtful(atoms, integers)
        if not doubtful and not main[1]:
            continue
        end = loop.start if slope > 0 else b.scalar(ops.SUB, loop.stop, ONE)
        first = _plus(b, b.scalar(ops.ADD, _sum(b, terms, integers), b.scalar(ops.MUL, end, integer(slope))), low)
        firsts += [first] * doubtful
        along = inner.scalar(ops.MUL, done if slope > 0 else left, integer(abs(slope)))
        base, offset = (
            (counter, 0) if line == main else (inner.scalar(ops.ADD, b.scalar(ops.MAX, first, ZERO), along), low)
        )
        new |= {atom: _plus(inner, base, k - offset) for atom, k in atoms.items()}
    kept = rewrite(loop.body, lambda s: [] if isinstance(s, Assign) and s.target in new else None)
    body = rename(kept, {var: var.fresh() for var in loop.assigned if var not in cells} | new)
    fast = replace(loop, index=counter, start=start, stop=stop, body=(*inner.statements, *body))
    wraps = b.scalar(ops.LT, functools.reduce(functools.partial(b.scalar, ops.MIN), firsts), ZERO)
    b.add(If(wraps, (replace(loop, label=LEFT_OVER),), (fast,), loop.at))
    return b.statements


def _is_doubtful(atoms: Iterable[Var], integers: Integers) -> bool:
    return not all(map(integers.never_negative, atoms))


def _plus(b: Builder, atom: Atom, k: int) -> Atom:
    return b.scalar(ops.ADD if k >= 0 else ops.SUB, atom, integer(abs(k)))


def _sum(b: Builder, terms: Any, integers: Integers) -> Atom:
    total: Atom = ZERO
    for term, k in terms:
        factors = sorted(term, key=lambda var: (integers.order.get(var, -1), var.name))
        total = b.scalar(ops.ADD, total, b.product([integer(k), *factors]))
    return total
