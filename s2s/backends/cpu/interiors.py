"""Gives the interior of a loop a copy with no treatment of boundaries, if that copy can run as vector lanes.

for i in range(n):                      for side in range(2):
    y[i] = x[(i + 1) % n]       =>          for i in range(0, low) if side == 0 else range(high, n): as before
                                            if side == 0:
                                                for i in range(low, high): y[i] = x[i + 1]

The iterations keep their order. The interior is a whole number of vectors.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from typing import Any

from s2s.analysis.edges import Interior, Linear, combined, counts_by_one, is_short, symbolic
from s2s.analysis.effects import Effects
from s2s.analysis.integers import Integers
from s2s.analysis.interleaving import Interleaving
from s2s.backends.cpu.lanes.plans import plan
from s2s.backends.cpu.splitting import LEFT_OVER, WHOLE_VECTORS
from s2s.ir import ops
from s2s.ir.builder import FALSE, TRUE, ZERO, Builder, integer
from s2s.ir.nodes import Assign, Atom, Call, Const, For, Function, If, Stmt, Store, Var, While
from s2s.ir.types import INT
from s2s.ir.walk import rename, rewrite, rewrite_nests
from s2s.optimize.fusion import LENGTHS_DIFFER
from s2s.runtime.vector_type import LANES

_LARGEST = 500  # statements in a loop that is copied
_LARGEST_STRIDED = 150  # where its vectors are not adjacent elements, which gain less and take longer to compile


@dataclass(frozen=True)
class _Trial:
    """The label of an interior that has yet to show its worth."""

    counter: Var


def split_interiors(function: Function, effects: Effects, settle: Callable[[Function], Function]) -> Function:
    """`settle` simplifies. It is applied to the result, whether or not any loop is split."""
    if function.boundscheck:
        return settle(function)
    integers = Integers(function.body)
    trial = settle(split := _split(function, integers, integers.loops))
    if split is function:
        return trial
    facts = Interleaving(trial, effects)
    loops: list[Any] = [s for s in trial.nested if isinstance(s, For) and isinstance(s.label, _Trial)]
    good = {loop.label.counter for loop in loops if plan(loop, facts)}
    if any(loop.label.counter not in good for loop in loops):
        trial = settle(_split(function, integers, good))

    def accept(loop: Any) -> list[Stmt] | None:
        return [replace(loop, label=WHOLE_VECTORS)] if isinstance(getattr(loop, "label", None), _Trial) else None

    return trial.with_body(rewrite_nests(trial.body, accept))


def _split(function: Function, integers: Integers, allowed: Container[Var]) -> Function:
    """The two loops share their variables, until the function is next put in normal form."""

    def change(loop: Any) -> list[Stmt] | None:
        if not isinstance(loop, For) or loop.index not in allowed or not _is_plain(loop):
            return None
        interior = Interior(loop, integers)
        return _in_parts(interior) if _gains(interior) else None

    return function.with_body(rewrite_nests(function.body, change))


def _is_plain(loop: For) -> bool:
    if not counts_by_one(loop) or len(loop.nested) > _LARGEST:
        return False
    return not any(isinstance(s, (While, Call)) or isinstance(getattr(s, "label", None), _Trial) for s in loop.nested)


def _gains(interior: Interior) -> bool:
    loop = interior.loop
    if len(loop.nested) > _LARGEST_STRIDED and any(map(_is_strided, loop.nested)):
        return False
    fused = sum(s.at.note == LENGTHS_DIFFER and getattr(s, "target", None) in interior.values for s in loop.nested)
    if sum(loop.index in condition for condition in interior.conditions) <= fused:
        return False
    return interior.slides or _has_only_short_loops(loop)


def _is_strided(statement: Stmt) -> bool:
    if not isinstance(statement, Store) or len(statement.index) < 2:
        return False
    return isinstance(statement.index[0 if statement.array.type.layout == "F" else -1], Const)


def _has_only_short_loops(loop: For) -> bool:
    return all(is_short(inner) for inner in loop.nested if isinstance(inner, For))


def _in_parts(interior: Interior) -> list[Stmt]:
    loop, b = interior.loop, Builder(interior.loop.at)
    low, high = _bounds(b, interior)
    # Where windows are wide, the edges may be much of the loop, so they too may run as lanes.
    label = LEFT_OVER if _has_only_short_loops(loop) else None
    with b.loop(integer(2), "side") as side:
        first = b.scalar(ops.EQ, side, ZERO)
        sides = [(loop.start, low), (high, loop.stop)][:: -1 if loop.backwards else 1]
        start, stop = (b.apply(ops.SELECT, (first, *ends), INT) for ends in zip(*sides, strict=True))
        b.add(replace(loop, start=b.scalar(ops.MAX, start, loop.start), stop=stop, label=label))
        start = b.scalar(ops.MAX, low, _lowest(interior))
        fast = replace(loop, start=start, stop=high, body=_simpler(interior), label=_Trial(loop.index))
        b.add(If(first, (fast,), (), loop.at))
    return b.statements


def _lowest(interior: Interior) -> Atom:
    """A constant that the counter is known to reach in the interior. It shows that indices are not negative."""
    loop = interior.loop
    known: list[Any] = [-form.get(None, 0) for form in interior.conditions if symbolic(form) == {loop.index: 1}]
    known += {interior.integers.least(loop.start)} - {None}
    return integer(max(known)) if known else loop.start


def _bounds(b: Builder, interior: Interior) -> tuple[Atom, Atom]:
    """They are in order, and within those of the loop unless it is empty."""
    loop, tightest = interior.loop, dict[frozenset[Any], Linear]()
    for form in interior.conditions:
        key = frozenset(term for term in form.items() if term[0] is not None)
        tightest[key] = min(form, tightest.get(key, form), key=lambda other: other.get(None, 0))
    low, high = loop.start, loop.stop
    for form in (form for form in tightest.values() if symbolic(form) or form.get(None, 0) < 0):
        slope, rest = form.get(loop.index, 0), dict[Any, int]()
        for var, k in form.items():
            if var is not loop.index:
                rest[b.assign(var.fresh(), interior.integers.defined[var]) if var in interior.inside else var] = k
        if slope > 0:
            low = b.scalar(ops.MAX, low, _value(b, combined({}, rest, -1)))
        elif slope < 0:
            high = b.scalar(ops.MIN, high, _value(b, combined(rest, {None: 1})))
        else:
            high = b.apply(ops.SELECT, (b.scalar(ops.LT, _value(b, rest), ZERO), loop.start, high), INT)
    low = b.scalar(ops.MIN, low, loop.stop, name="low")
    length = b.scalar(ops.SUB, b.scalar(ops.MAX, high, low), low)
    return low, b.scalar(ops.ADD, low, b.scalar(ops.pure(operator.and_), length, integer(-LANES)), name="high")


def _value(b: Builder, form: Linear) -> Atom:
    total: Any = None
    for var, k in sorted(form.items(), key=lambda term: (term[0] is None, term[1] < 0)):
        if var is None and total is None:
            return integer(k)
        term = integer(abs(k)) if var is None else var if abs(k) == 1 else b.scalar(ops.MUL, var, integer(abs(k)))
        total = term if total is None and k > 0 else b.scalar(ops.ADD if k > 0 else ops.SUB, total or ZERO, term)
    return total or ZERO


def _simpler(interior: Interior) -> tuple[Stmt, ...]:
    values, defined = interior.values, interior.integers.defined
    periods = {defined[var].args[1] for var in values if ops.is_op(defined[var], ops.MOD)}

    def change(statement: Any) -> list[Stmt] | None:
        if not isinstance(statement, Assign):
            return None
        b, known = Builder(statement.at), values.get(statement.target)
        if known is not None:
            b.assign(statement.target, _truth(known) if isinstance(known, bool) else _value(b, known))
        elif statement.target in periods and ops.is_op(statement.value, ops.NONZERO):
            b.assign(statement.target, statement.value.args[0])
        return b.statements or None

    outer = {var: _truth(known) for var, known in values.items() if var not in interior.inside}
    return rename(rewrite(interior.loop.body, change), outer)


def _truth(known: Any) -> Atom:
    return TRUE if known else FALSE
