"""Gives the reverse of a block the values that it needs from the forward one, by saving or by recomputing."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba import types

from s2s.analysis.saving import NEVER, Costs, choose
from s2s.differentiate.statements import Weaver, Woven
from s2s.ir import ops
from s2s.ir.nodes import Apply, Assign, Call, Form, Restore, Save, Site, Stmt, Symbol, Var
from s2s.ir.types import BOOL, INT, is_float, is_number, size_in_bytes
from s2s.ir.walk import COMPOUND, free_variables, reads, targets

_LAST_RESORT = 10**6
_REFERENCE_BYTES = 200  # a saved array costs its header, and keeps its memory alive
_CHEAP = {
    operator.add,
    operator.sub,
    operator.mul,
    operator.neg,
    operator.pow,
    abs,
    min,
    max,
    np.abs,
    np.sign,
    math.fabs,
}


@dataclass(frozen=True)
class Plan:
    saved: set[Var]
    recomputed: set[Var]

    @property
    def bytes(self) -> int:
        return bytes_of(self.saved)


def bytes_of(values: Iterable[Var]) -> int:
    return sum(size_in_bytes(var.type) if is_number(var.type) else _REFERENCE_BYTES for var in values)


def without_check(statement: Any) -> Stmt:
    """A statement that is run again need not check its divisor again."""
    applied = ops.applied(statement)
    return replace(statement, value=applied.args[0]) if applied and applied.op is ops.NONZERO else statement


class Recovery:
    def __init__(self, weaver: Weaver, save_all: bool) -> None:
        self.weaver, self.facts, self.save_all = weaver, weaver.facts, save_all

    def repeatable(self, statement: Stmt) -> bool:
        """Whether running the statement again in the reverse sweep gives the same value and does nothing else."""
        if not isinstance(statement, Assign) or statement.target in self.facts.cells:
            return False
        value = statement.value
        if statement.target in self.weaver.remade:
            return True
        if not isinstance(value, Apply):
            return value not in self.facts.cells
        op = value.op
        if op is ops.LOAD:
            return self.facts.overwrites.after(statement, value.args[0]) is None
        fresh = not is_number(statement.target.type) and not (op.view or op in (ops.GLOBAL, ops.TUPLE, ops.ITEM))
        return not (op.reads or op.writes or op.external or fresh)

    def plan(self, woven: Woven, in_cache: bool) -> Plan:
        """With `in_cache`, saved values stay in a small buffer, so a costly result is better saved than recomputed."""
        values = {}
        for statement in self._without_twins(woven.forward):
            for var in () if isinstance(statement, COMPOUND) else targets(statement):
                if var in self.facts.cells:
                    continue
                if var in self.weaver.remade:
                    values[var] = Costs(NEVER, 0, tuple(reads(statement)))
                    continue
                save = 8 * bytes_of([var]) + var.temporary  # of two equal choices, take the one with a name
                if isinstance(var.type, types.BaseTuple):  # its items are saved: an outer derivative follows only those
                    save += _LAST_RESORT
                if self.save_all or not self.repeatable(statement):
                    values[var] = Costs(save, NEVER)
                else:
                    costly = in_cache and _is_costly(statement)
                    reciprocal = statement.at.derived and ops.is_op(ops.applied(statement), ops.DIV)
                    again = 0 if not costly else save / 2 if reciprocal else 2 * save
                    values[var] = Costs(save, again, tuple(reads(self._again(statement))))
        return Plan(*choose(values, free_variables(woven.reverse)))

    def apply(self, woven: Woven, plan: Plan) -> Woven:
        forward: list[Stmt] = []
        restores: list[Stmt] = []
        recipes: dict[Var, Stmt] = {}
        for statement, plain in zip(woven.forward, self._without_twins(woven.forward), strict=True):
            if getattr(statement, "target", None) not in self.weaver.remade:  # a reshape could not be dropped later
                forward.append(statement)
            for var in () if isinstance(statement, COMPOUND) else targets(statement):
                if var in plan.saved:
                    save, restore = self.keep(statement, var)
                    forward.append(save)
                    restores.append(restore)
                elif var in plan.recomputed:
                    recipes[var] = self._again(plain)
        order = {var: position for position, var in enumerate(recipes)}
        reverse = restores[::-1]
        for statement in woven.reverse:  # each value is recomputed just before its first use
            wanted, pending = {}, free_variables([statement]) if recipes else []
            while pending:
                var = pending.pop()
                if var in recipes:
                    wanted[var] = recipes.pop(var)
                    pending += reads(wanted[var])
            reverse += [wanted[var] for var in sorted(wanted, key=order.__getitem__)]
            reverse.append(statement)
        return Woven(tuple(forward), tuple(reverse))

    def keep(self, statement: Stmt, var: Var) -> tuple[Save, Restore]:
        applied = ops.applied(statement)
        source: Any = applied.args[0] if applied and applied.op is ops.LOAD and var.temporary else var
        slot, span = Symbol(source.name or "value"), statement.at.span
        return Save(var, slot, Site(span, note=self._reason(statement, var))), Restore(var, slot, Site(span, True))

    def _without_twins(self, forward: Sequence[Stmt]) -> Iterator[Stmt]:
        """A partial may repeat a costly call of the primal's, as `cos(x)` for `sin(x)`. One of them need be saved."""
        known: dict[Any, Var] = {}
        for s in forward:
            first = known.setdefault(s.value, s.target) if _is_costly(s) and self.repeatable(s) else None  # type: ignore[union-attr]
            yield s if first is None or first is s.target else Assign(s.target, first, s.at)  # type: ignore[union-attr]

    def _again(self, statement: Any) -> Stmt:
        at = Site(statement.at.span, derived=True, loose=statement.at.is_adjoint, fastmath=statement.at.fastmath)
        statement = replace(without_check(statement), at=at)
        facts = self.facts
        if ops.is_op(ops.applied(statement), ops.EXTENT):
            array, axis = statement.value.args
            if array in facts.function.params and facts.active(array):
                return replace(statement, value=Apply(ops.EXTENT, (facts.d(array), axis)))
            made: Any = facts.integers.defined.get(array)
            if ops.is_op(made, ops.EMPTY, ops.ZEROS) and (extent := made.args[1 + axis.value]).type is INT:
                return replace(statement, value=extent)
        return statement

    def _fate(self, read: Any) -> str:
        """Why a variable does not keep the value that a statement reads from it."""
        if not is_number(read.target.type):
            return "which array it is depends on the path"
        last = self.facts.last_changes.get(read.value)
        return f"line {last.line} changes it" if last else "it depends on the path"

    def _reason(self, statement: Stmt, var: Var) -> str:
        applied = ops.applied(statement)
        if statement.at.note:
            return statement.at.note
        if isinstance(statement, Call):
            return f"`{statement.function.name}` gave it"
        if applied is None:
            return self._fate(statement)
        if applied.op.external:
            return "it differs from call to call"
        if applied.op is ops.LOAD and (write := self.facts.overwrites.after(statement, applied.args[0])):
            return f"line {write.span.line} overwrites it" if write.span else "it is overwritten later"
        if not is_number(var.type):
            return "the reverse sweep uses this array"
        if var.type is BOOL:
            return "it decides a branch"
        return "it is costly to recompute" if _is_costly(statement) else "what it is computed from is overwritten"


def _is_costly(statement: Any) -> bool:
    applied = ops.applied(statement)
    scalar_call = applied is not None and applied.op.form is Form.CALL and is_float(statement.target.type)
    return scalar_call and applied.op.target not in _CHEAP and applied.op not in (ops.SELECT, ops.NONZERO)  # type: ignore[union-attr]


def slice_for(needs: Iterable[Var], statements: Sequence[Stmt]) -> list[Stmt]:
    """Those of a run of statements that the needed values rest on."""
    wanted, found = set(needs), list[Stmt]()
    for statement in reversed(statements):
        if isinstance(statement, COMPOUND) or wanted.isdisjoint(targets(statement)):
            continue
        found.append(statement)
        wanted.update(reads(statement))
    return found[::-1]
