"""How far apart two iterations of a loop can be and still reach one element, through a periodic or a clamped index.

for i in range(n):
    d[(i - 1) % n] += a; d[min(i + 1, n - 1)] += b      two, counting the first and the last iteration as neighbours
    for k in range(9):
        new[(i + C[k]) % n, k] = c                      none: those that agree on k agree on C[k], and so on i
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any

from s2s.analysis.integers import CONSTANT, Integers
from s2s.ir import ops
from s2s.ir.builder import ONE
from s2s.ir.nodes import Const, For, Var
from s2s.ir.types import INT


def is_rotation(index: tuple[Any, ...], loop: For, inside: Container[Var], integers: Integers) -> bool:
    """`inside` holds what the loop assigns."""
    counter, defined = frozenset([loop.index]), integers.defined

    def follows_from_element(atom: Any) -> bool:
        if atom not in inside or (atom in index and atom is not loop.index and integers.never_negative(atom)):
            return True
        value: Any = defined.get(atom)
        if ops.is_op(value, ops.LOAD):
            return ops.is_op(defined.get(value.args[0]), ops.GLOBAL) and all(map(follows_from_element, value.args[1:]))
        return ops.is_op(value, ops.CAST) and follows_from_element(value.args[0])

    def rotates(atom: Any) -> bool:
        value: Any = defined.get(atom)
        if not ops.is_op(value, ops.MOD) or not value.args[0].type is value.args[1].type is INT:
            return False
        terms = dict(integers.polynomial(value.args[0]))
        steady = abs(terms.pop(counter, 0)) == 1 and all(follows_from_element(var) for term in terms for var in term)
        return steady and _reaches(_period(value, integers), loop.stop, 0, integers)

    return loop.step == ONE and any(map(rotates, index)) and integers.never_negative(loop.start)


def ring_reach(atoms: Sequence[Any], loop: For, integers: Integers) -> int | None:
    """For the indices on one axis. None if it is unknown."""
    first, periods = integers.least(loop.start), list[Any]()
    if loop.step != ONE or first is None or first < 0:
        return None

    def shift(atom: Any, period: Any = None) -> int | None:
        """The constant that the atom adds to the counter, leaving aside whole periods."""
        terms = dict(integers.polynomial(atom))
        if isinstance(period, Var):
            terms.pop(frozenset([period]), None)
        constant = terms.pop(CONSTANT, 0)
        return constant if terms == {frozenset([loop.index]): 1} else None

    def offsets(atom: Any) -> list[int | None]:
        """The least and the greatest of its distances from the counter are among these."""
        value: Any = integers.defined.get(atom)
        if not ops.is_op(value, ops.MOD, ops.MIN, ops.MAX) or not value.args[0].type is value.args[1].type is INT:
            return [shift(atom)]
        if value.op is ops.MOD:
            periods.append(period := _period(value, integers))
            return [shift(value.args[0], period) if _reaches(period, loop.stop, 0, integers) else None]
        for moving, limit in (value.args, value.args[::-1]):
            below = isinstance(limit, Const) and limit.value <= first
            if _reaches(limit, loop.stop, -1, integers) if value.op is ops.MIN else below:
                inner = integers.defined.get(moving)
                return [None] if ops.is_op(inner, ops.MOD) else [0, *offsets(moving)]
        return [None]

    def stays_in_place(atom: Any) -> bool:
        """Whether it does not wrap round by the extent of the array, of which nothing is known."""
        value: Any = integers.defined.get(atom)
        if ops.is_op(value, ops.MIN):
            return all(stays_in_place(arg) or _reaches(arg, loop.stop, -1, integers) for arg in value.args)
        return ops.is_op(value, ops.MOD) or integers.never_negative(atom)

    if not all(atom is not None and atom.type is INT and stays_in_place(atom) for atom in atoms):
        return None
    found: list[Any] = [offset for atom in atoms for offset in offsets(atom)]
    one_period = all(integers.polynomial(period) == integers.polynomial(periods[0]) for period in periods)
    return max(found) - min(found) if one_period and None not in found else None


def _period(remainder: Any, integers: Integers) -> Any:
    checked: Any = integers.defined.get(remainder.args[1])
    return checked.args[0] if ops.is_op(checked, ops.NONZERO) else remainder.args[1]


def _reaches(atom: Any, stop: Any, margin: int, integers: Integers) -> bool:
    """Whether `atom` is `stop` plus a constant that is at least the margin."""
    (ours, first), (theirs, second) = integers.split(atom), integers.split(stop)
    return first - second >= margin and ours == theirs
