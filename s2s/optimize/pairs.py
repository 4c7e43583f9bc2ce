"""Visits each pair once, where a double loop sums terms that are the same with its two counters exchanged.

    for i in range(n):                          for i in range(n):
        row = 0.0                                   half = 0.0
        for j in range(n):              =>          for j in range(i):
            row += m[j] / r(i, j)                       half += m[j] / r(i, j)
        total += m[i] * row                         total += m[i] * (2 * half + m[i] / r(i, i))

That only reorders a plain sum, unless it takes a regrouped product to see the symmetry, as here. That needs `fastmath`.
"""

from __future__ import annotations

import cmath
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

from s2s.analysis.accumulators import Accumulator, carried, subtracts
from s2s.analysis.decisions import Decisions
from s2s.analysis.effects import Effects
from s2s.analysis.numbering import CHECKS, Known, Number, Numbering
from s2s.ir import ops
from s2s.ir.builder import ONE, Builder, number
from s2s.ir.nodes import Assign, Atom, Block, Const, For, Function, Program, Stmt, Symbol, Var
from s2s.ir.types import INT, is_float, is_integer
from s2s.ir.walk import assignments, reads, rename, rewrite_nests, targets, walk

_REGROUPING = frozenset({"reassoc", "nsz", "arcp"})
_LARGEST = 600  # statements in a nest, since its body is copied

Factors = list[tuple[Assign, Atom]]  # each product or quotient that a row goes through, and its other operand


def halve_pairs(program: Program) -> dict[Symbol, Function]:
    """The result must be simplified."""
    if not any(_squares(s) for function in program.values() for s in function.nested):
        return dict(program)
    effects, decisions = Effects(program), Decisions(program)

    def change(outer: Any, function: Function) -> list[Stmt] | None:
        if function.boundscheck or not (loops := _squares(outer)) or not _only_computes(outer, effects):
            return None
        if outer not in function.nested:  # a loop within it has just been halved, and is not in normal form
            return None
        counts = assignments(function.body)
        totals: dict[Var, Any] = carried(outer, counts)
        if None in totals.values():
            return None
        changes = {}
        for inner in loops:
            rows: dict[Var, Any] = carried(inner, counts)
            if rows and all(_is_free_sum(cell, kind, decisions) for cell, kind in rows.items()):
                ways: dict[Var, Any] = {cell: _way_to_total(outer, inner, cell, totals.values()) for cell in rows}
                if None not in ways.values() and _is_symmetric(outer, inner, rows, ways, decisions):
                    changes[inner] = _halved(outer.index, inner, list(rows))
        body = tuple(new for s in outer.body for new in changes.get(s, [s]))
        return [replace(outer, body=body)] if changes else None

    return {symbol: f.with_body(rewrite_nests(f.body, partial(change, function=f))) for symbol, f in program.items()}


def _squares(outer: Stmt) -> list[For]:
    """The loops directly within this one that run over the same numbers."""

    def span(loop: Any) -> tuple[Any, ...] | None:
        plain = isinstance(loop, For) and loop.step == ONE and loop.proceed is None and not loop.backwards
        return (loop.start, loop.stop) if plain and loop.index.type is INT else None

    if not isinstance(outer, For) or not (whole := span(outer)) or len(outer.nested) > _LARGEST:
        return []
    return [s for s in outer.body if isinstance(s, For) and span(s) == whole]


def _only_computes(loop: For, effects: Effects) -> bool:
    """It may check its divisors, since that raises the same whichever pair comes first."""
    found = (effects.of(s) for s in loop.nested if not ops.is_op(ops.applied(s), ops.NONZERO))
    return not any(effect.writes or effect.external or effect.raises for effect in found)


def _is_free_sum(cell: Var, kind: Accumulator | None, decisions: Decisions) -> bool:
    if kind is None or not kind.is_sum:
        return False
    return cell.type is INT or (is_float(cell.type) and not any(map(decisions.compared, kind.steps)))


def _way_to_total(outer: For, inner: For, row: Var, totals: Collection[Accumulator]) -> Factors | None:
    """None unless all that becomes of the row is to be scaled and added to a sum of the outer loop."""
    factors: Factors = []
    later = outer.body[outer.body.index(inner) + 1 :]
    while not (total := next((total for total in totals if row in total.chain), None)):
        users = [s for s in walk(later) for var in reads(s) if var is row]
        if len(users) != 1 or not isinstance(s := users[0], Assign) or s not in later:
            return None
        if ops.is_op(s.value, ops.MUL) or (ops.is_op(s.value, ops.DIV) and s.value.args[0] is row):
            factors.append((s, s.value.args[s.value.args[0] is row]))
        elif not ops.is_op(s.value, ops.ADD, ops.SUB, ops.NEG):
            if s.value is not row or outer.assigned.count(s.target) > 1:
                return None
        row, later = s.target, later[later.index(s) + 1 :]
    return factors if total.is_sum and _is_kept(row, later, total) else None


def _is_kept(latest: Var, later: Block, total: Accumulator) -> bool:
    """Whether no path goes back to an earlier value of the total."""
    since = {latest}
    for s in walk(later):
        if read := total.chain.intersection(reads(s)):
            if not read <= since:
                return False
            since.update(targets(s))
    return True


def _is_symmetric(
    outer: For, inner: For, rows: dict[Var, Accumulator], ways: dict[Var, Factors], decisions: Decisions
) -> bool:
    def may_regroup(statement: Assign) -> bool:
        return _REGROUPING <= statement.at.fastmath and not decisions.compared(statement)

    numbering = Numbering(may_regroup)
    counters = numbering.opaque(outer.index), numbering.opaque(inner.index)
    orders, squares = list[Known](), _squares(outer)
    for i, j in (counters, counters[::-1]):
        known = {outer.index: i, inner.index: j}
        for statement in outer.body:
            if statement in squares:  # once it is halved, even a row that was the same for each i is so no longer
                known |= {var: numbering.opaque(var, i) for var in statement.assigned if var in known}
            else:
                numbering.run((statement,), known, {})
        orders.append(known | {cell: numbering.opaque(cell) for cell in (*rows, CHECKS)})
    uneven = {
        row: [(s, atom) for s, atom in factors if len({numbering.of(atom, known).exact for known in orders}) > 1]
        for row, factors in ways.items()
    }
    for row, factors in ways.items():
        if not all(may_regroup(s) or (_is_finite(atom) and (s, atom) not in uneven[row]) for s, atom in factors):
            return False
    for known in orders:
        rules = {s: _weighted(numbering, known, s, kind, uneven[row]) for row, kind in rows.items() for s in kind.steps}
        numbering.run(inner.body, known, rules)
    return all(len({numbering.of(cell, known).value for known in orders}) == 1 for cell in (*rows, CHECKS))


def _is_finite(factor: Atom) -> bool:
    """An infinite one would make a NaN of a row that has become empty."""
    return is_integer(factor.type) or (isinstance(factor, Const) and cmath.isfinite(factor.value))


def _weighted(
    numbering: Numbering, known: Known, step: Assign, kind: Accumulator, factors: Factors
) -> Callable[..., Number]:
    """The step of a row, with its term as it reaches the total."""

    def added(*args: Number) -> Number:
        before, term = args if step.value.args[0] in kind.chain else args[::-1]
        for statement, atom in factors:
            term = numbering.product(term, numbering.of(atom, known), 1 if statement.value.op is ops.MUL else -1)
        return numbering.sum(before, term, -1 if subtracts(step) else 1)

    return added


def _halved(i: Var, inner: For, rows: list[Var]) -> list[Stmt]:
    b, halves = Builder(inner.at), {row: Var(f"{row.name or 'sum'}_half", row.type) for row in rows}
    for half in halves.values():
        b.assign(half, number(0, half.type))
    b.add(replace(inner, stop=i, body=rename(inner.body, halves)))
    for row, half in halves.items():
        b.assign(row, b.scalar(ops.ADD, row, b.scalar(ops.MUL, number(2, row.type), half)))
    return [*b.statements, *rename(inner.body, {inner.index: i})]
