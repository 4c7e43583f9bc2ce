"""Runs a block of a kernel on one CPU thread, by splitting it into phases at its barriers.

    v = x[i]; tile[t] = v           for t in range(threads): v_of[t] = x[i]; tile[t] = v_of[t]
    barrier()                 =>    for t in range(threads): y[i] = v_of[t] + tile[0]
    y[i] = v + tile[0]

Every thread reaches every barrier (see `optimize.barriers`), so the first thread's tests and bounds stand for all.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import groupby
from typing import Any

from s2s.errors import Error
from s2s.ir import kernels, ops
from s2s.ir.builder import ZERO, Builder, number
from s2s.ir.kernels import has_barrier
from s2s.ir.nodes import Apply, Assign, Atom, Block, For, If, Stmt, Var, While
from s2s.ir.types import BOOL, INT, NONE, array_type, is_number
from s2s.ir.walk import assignments, blocks, cells, map_operands, reads, rename, targets, walk
from s2s.optimize.barriers import is_pure, with_recipes

EachThread = Callable[[Builder], AbstractContextManager[tuple[Atom, Callable[[Iterable[Stmt]], Block]]]]
"""Opens the loops over the threads. Gives a thread's number, and what makes a phase's positions that thread's."""


def _runs(block: Block) -> Iterator[tuple[bool, list[Stmt]]]:
    return ((joins, list(run)) for joins, run in groupby(block, lambda statement: has_barrier([statement])))


def _mentions(block: Block) -> Iterator[set[Var]]:
    """The variables of each phase, and of each statement between phases."""
    for joins, run in _runs(block):
        if not joins:
            yield {var for s in walk(run) for var in (*reads(s), *targets(s))}
        for statement in run if joins else ():
            yield set(reads(statement))
            for inner in blocks(statement):
                yield from _mentions(inner)


class Phases:
    """`setup` gets what a CPU thread must allocate before its first block."""

    def __init__(self, body: Block, setup: Builder, threads: Atom, each_thread: EachThread) -> None:
        self.setup, self.threads, self.each_thread = setup, threads, each_thread
        self.common = {var for s in walk(body) if has_barrier([s]) for var in targets(s)}  # one for the whole block
        counts = Counter(var for mentioned in _mentions(body) for var in mentioned)
        crossing = [var for var in assignments(body) if counts[var] > 1 and var not in self.common]
        self.defined = {s.target: s for s in walk(body) if isinstance(s, Assign)}
        self.mutable = cells(body)
        self.recipes: dict[Var, Stmt] = {}
        self.slots: dict[Var, Var] = {}
        for var in crossing:
            self._carry(var)
        self.recipes = {var: self.recipes[var] for var in self.defined if var in self.recipes}

    def _is_cheap(self, var: Var) -> bool:
        statement = self.defined.get(var)
        if statement is None or var in self.common:
            return var not in self.mutable
        return (
            var.type in (INT, BOOL) and is_pure(statement, self.mutable) and all(map(self._is_cheap, reads(statement)))
        )

    def _carry(self, var: Var) -> None:
        """Recompute a variable in each phase that needs it, or give it a slot for each thread."""
        statement = self.defined.get(var)
        if statement is None or var in self.common or var in self.slots or var in self.recipes:
            return
        if ops.is_op(statement.value, ops.EMPTY, ops.ZEROS):
            kind = array_type(var.type.dtype, var.type.ndim + 1)
            self.slots[var] = self.setup.allocate(ops.EMPTY, kind, [self.threads, *statement.value.args[1:]], var.name)
        elif is_number(var.type) and not self._is_cheap(var):
            self.slots[var] = self.setup.allocate(ops.ZEROS, array_type(var.type, 1), [self.threads], f"{var.name}_of")
        elif is_pure(statement, self.mutable) or ops.is_op(statement.value, ops.TUPLE, ops.ITEM):
            self.recipes[var] = statement
            for operand in reads(statement):
                self._carry(operand)
        else:
            cause = f"`{var.name}`, a {var.type}, is used on both sides of a barrier"
            raise Error(cause, "Keep only numbers and arrays across a barrier.", statement.at.span)

    def block(self, b: Builder, block: Block) -> None:
        for joins, run in _runs(block):
            b.at = run[0].at
            if not joins:
                self._phase(b, run)
            for statement in run if joins else ():
                b.at = statement.at
                self._joined(b, statement)

    def _phase(self, b: Builder, run: list[Stmt]) -> None:
        body = with_recipes(run, self.recipes)
        assigned = assignments(body)
        own = [
            var for var in dict.fromkeys(v for s in walk(body) for v in (*reads(s), *targets(s))) if var in self.slots
        ]
        with self.each_thread(b) as (thread, placed), b.nested(b.statements):
            inner = Builder(b.at)
            for var in own:
                if is_number(var.type):
                    inner.assign(var, inner.load(self.slots[var], [thread]))
                else:
                    inner.assign(var, Apply(ops.view(("i",)), (self.slots[var], thread)))
            for statement in body:
                if not (
                    isinstance(statement, Assign) and statement.target in own and not is_number(statement.target.type)
                ):
                    inner.add(statement)
                elif statement.value.op is ops.ZEROS:
                    inner.apply(ops.FILL, (statement.target, number(0, statement.target.type.dtype)), NONE)
            for var in (var for var in own if var in assigned and is_number(var.type)):
                inner.store(self.slots[var], [thread], var)
            fresh = {var: var.fresh() for var in assignments(inner.statements) if var not in self.common}
            b.statements += placed(rename(inner.statements, fresh))

    def _first(self, b: Builder, atom: Any) -> Any:
        """What a variable is in the first thread."""
        if not isinstance(atom, Var) or atom not in self.slots and atom not in self.recipes:
            return atom
        if atom in self.slots:
            return b.load(self.slots[atom], [ZERO])
        recipe = map_operands(
            self.recipes[atom], lambda value: replace(value, args=tuple(self._first(b, a) for a in value.args))
        )
        return b.assign(atom.fresh(), recipe.value)

    def _joined(self, b: Builder, node: Any) -> None:
        if ops.is_op(ops.applied(node), kernels.VOTE):
            b.assign(node.target, ZERO)
            counting = Builder(node.at)
            counting.assign(node.target, Apply(ops.ADD, (node.target, counting.cast(node.value.args[0], INT))))
            self._phase(b, counting.statements)
        elif isinstance(node, If):
            test = self._first(b, node.test)
            b.add(If(test, self._nested(b, node.then), self._nested(b, node.orelse), node.at))
        elif isinstance(node, (For, While)):
            more = node.proceed and b.assign(Var("more", BOOL), self._first(b, node.proceed))
            header = map_operands(replace(node, proceed=None), lambda atom: self._first(b, atom))
            with b.nested(list(self._nested(b, node.body))) as body:
                if more:
                    b.assign(more, self._first(b, node.proceed))
            b.add(replace(header, body=tuple(body), proceed=more))

    def _nested(self, b: Builder, block: Block) -> Block:
        with b.nested() as statements:
            self.block(b, block)
        return tuple(statements)
