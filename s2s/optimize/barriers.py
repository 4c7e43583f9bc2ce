"""Brings every thread of a block to every barrier, so that the barriers can be mirrored, or split at, with no hang.

    if i < n:                   if i < n:
        tile[t] = x[i]              tile[t] = x[i]
        barrier()         =>    barrier()
        y[i] = tile[0]          if i < n:
                                    y[i] = tile[0]

A thread that has nothing left to do may skip barriers, as on a GPU. Where any other might, the threads vote, and a
disagreement is written to the kernel's `Status`.
"""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from s2s.analysis.uniformity import varying
from s2s.errors import Span
from s2s.ir import kernels, ops
from s2s.ir.builder import FALSE, TRUE, ZERO, Builder, integer
from s2s.ir.kernels import Kernel, has_barrier
from s2s.ir.nodes import Assign, Block, For, If, Stmt, Var, While
from s2s.ir.types import BOOL, INT, array_type, is_number, is_reference
from s2s.ir.walk import cells, free_variables, map_blocks, reads, targets

_AND = ops.pure(operator.and_)


def converge(kernel: Kernel, may_exit: bool, checked: bool = True) -> Kernel:
    """`may_exit` lets any thread finish early. Without it, only those outside the `ndrange` may."""
    if not has_barrier(kernel.function.body):
        return kernel
    pass_ = _Converger(kernel, may_exit, checked)
    body = pass_.block(kernel.function.body, TRUE, True)
    start = Builder()
    for cell in pass_.guarded_cells:
        start.assign(cell, start.undefined(cell.type))
    more = {pass_.status: kernels.Status(tuple(pass_.checked))} if pass_.checked else None
    return kernel.with_body((*start.statements, *body), more)


def with_recipes(block: Iterable[Stmt], recipes: Mapping[Var, Stmt]) -> list[Stmt]:
    """A block, after those of the recipes that give what it reads."""
    block, before = list(block), dict[Var, Stmt]()

    def remake(var: Var) -> None:
        if var in recipes and var not in before:
            for operand in reads(recipes[var]):
                remake(operand)
            before[var] = recipes[var]

    for var in free_variables(block):
        remake(var)
    return [*before.values(), *block]


def is_pure(statement: Stmt, mutable: Collection[Var]) -> bool:
    """Whether a statement gives the same value wherever it runs, once its operands have theirs."""
    applied = ops.applied(statement)
    if not isinstance(statement, Assign) or applied is None or statement.target in mutable:
        return False
    return not (applied.op.reads or applied.op.writes or applied.op.external or applied.op in ops.ALLOCATIONS)


class _Converger:
    def __init__(self, kernel: Kernel, may_exit: bool, checks: bool) -> None:
        self.may_exit, self.checks = may_exit, checks
        self.varying, self.cells = varying(kernel.function), cells(kernel.function.body)
        self.status = Var("status", array_type(INT, 1))
        self.checked: list[Span | None] = []
        self.guarded: set[Var] = set(self.cells)  # what a thread that is switched off may lack
        self.guarded_cells: dict[Var, None] = {}
        self.views: dict[Var, Stmt] = {}

    def block(self, block: Block, on: Any, last: bool) -> list[Stmt]:
        """`on` tells whether this thread runs the block, and `last` whether the kernel ends with it."""
        b, run = Builder(), list[Stmt]()
        for statement in block:
            if has_barrier([statement]):
                self._guard(b, run, on)
                b.at, run = statement.at, []
                self._synchronised(b, statement, on, last and statement is block[-1])
            elif on != TRUE and self._needs_no_guard(statement):
                b.add(statement)
            else:
                run.append(statement)
                self.guarded.update(targets(statement) if on != TRUE else ())
        self._guard(b, run, on)
        return b.statements

    def _needs_no_guard(self, statement: Any) -> bool:
        if ops.is_op(ops.applied(statement), *ops.ALLOCATIONS):
            return True
        harmless = ops.is_op(ops.applied(statement), kernels.POSITION, ops.EXTENT, ops.ADD, ops.SUB, ops.MUL, ops.LT)
        return harmless and is_pure(statement, self.cells) and self.guarded.isdisjoint(reads(statement))

    def _guard(self, b: Builder, run: list[Stmt], on: Any) -> None:
        if on == TRUE or not run:
            b.statements += run
            return
        body = with_recipes(run, self.views)
        for statement in run:
            both = [s for s in statement.then if isinstance(s, Assign)] if isinstance(statement, If) else []
            for var in (var for s in (statement, *both) if not isinstance(s, For) for var in targets(s)):
                if var in self.cells:
                    self.guarded_cells[var] = None
                elif is_number(var.type):
                    b.assign(var, b.undefined(var.type))
                elif is_reference(var.type):
                    self.views[var] = statement
        b.add(If(on, tuple(body), (), run[0].at))

    def _synchronised(self, b: Builder, node: Any, on: Any, last: bool) -> None:
        agreed = self.varying.isdisjoint(reads(node))
        if isinstance(node, Assign):
            args = (*(self._both(b, on, test) for test in node.value.args[:1]), *node.value.args[1:])
            b.add(replace(node, value=replace(node.value, args=args)))
        elif agreed and (on == TRUE or self.guarded.isdisjoint(reads(node))):
            b.add(map_blocks(node, lambda inner: self.block(inner, on, last and isinstance(node, If))))
        elif isinstance(node, If):
            sides = [(node.then, self._both(b, on, node.test))]
            sides.append((node.orelse, self._both(b, on, b.scalar(ops.NOT, node.test))))
            sides.sort(key=lambda side: has_barrier(side[0]))
            exits = last and (self.may_exit or node.at.span is None) and not has_barrier(sides[0][0])
            if self.checks and not (agreed or exits):
                self._check(b, self._any(b, sides[0][1]), sides[1][1])
            for inner, test in sides:
                b.statements += self.block(inner, test, last)
        else:
            self._loop(b, node, on, agreed or (last and self.may_exit) or not self.checks)

    def _loop(self, b: Builder, loop: For | While, on: Any, trusted: bool) -> None:
        """The block goes round while any thread has another iteration."""
        more, again, done = Var("running", BOOL), Var("more", BOOL), Var("done", INT)
        trips: Any = None
        if isinstance(loop, For):
            step = b.apply(ops.SELECT, (on, b.cast(loop.step, INT), integer(1)), INT)
            trips = b.apply(ops.TRIPS, (loop.start, loop.stop, step), INT, "trips")
            b.assign(done, ZERO)
            self.guarded.add(loop.index)

        def decide(test: Any) -> None:
            if isinstance(loop, For):
                test = self._both(b, test, b.scalar(ops.LT, done, trips))
            b.assign(more, test)
            b.assign(again, self._any(b, more))
            if not trusted:
                self._check(b, again, self._both(b, on, b.scalar(ops.NOT, more)))

        decide(on if isinstance(loop, For) else self._both(b, on, loop.proceed))
        with b.nested() as body:
            if isinstance(loop, For):
                left = b.scalar(ops.SUB, b.scalar(ops.SUB, trips, integer(1)), done) if loop.backwards else done
                b.assign(loop.index, b.scalar(ops.ADD, loop.start, b.scalar(ops.MUL, left, loop.step)))
                b.assign(done, b.scalar(ops.ADD, done, integer(1)))
            running = b.assign(more.fresh(), more)
            body += self.block(loop.body, running, False)
            decide(self._both(b, running, loop.proceed or TRUE))
        b.add(While(again, tuple(body), loop.at))

    def _both(self, b: Builder, first: Any, second: Any) -> Any:
        if FALSE in (first, second) or TRUE in (first, second):
            return FALSE if FALSE in (first, second) else second if first == TRUE else first
        return b.scalar(_AND, first, second)

    def _any(self, b: Builder, test: Any) -> Var:
        return b.scalar(ops.NE, b.apply(kernels.VOTE, (test,), INT), ZERO)

    def _check(self, b: Builder, some_go: Any, this_stays: Any) -> None:
        self.checked.append(b.at.span)
        with b.nested() as report:
            b.store(self.status, [ZERO], integer(len(self.checked)))
        b.add(If(self._both(b, some_go, this_stays), tuple(report), (), b.at))
