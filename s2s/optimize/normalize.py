"""Puts a function in normal form, and removes its copies on the way.

t = 0.0                      cell = 0.0
for i in range(n):           for i in range(n):
    t = t + a         =>         t1 = cell; t2 = t1 + a; cell = t2
return t                     t3 = cell; return t3
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from s2s.ir import ops
from s2s.ir.builder import FALSE, TRUE
from s2s.ir.nodes import Apply, Assign, Block, Const, For, Function, If, Loop, Site, Stmt, Var, While
from s2s.ir.types import BOOL
from s2s.ir.walk import assignments, map_operands, map_targets, substitute, targets, walk


def normalize(function: Function) -> Function:
    pass_ = _Normalizer(function)
    body = pass_.block(function.body)
    return replace(function, body=tuple(body), results=tuple(map(pass_.resolve, function.results)))


def _site_after(block: list[Stmt], default: Site) -> Site:
    return replace(block[-1].at, note="") if block else default


class _Normalizer:
    def __init__(self, function: Function) -> None:
        self.current: dict[Var, Any] = {param: param for param in function.params}
        self.names: dict[Var, str] = {}  # a temporary takes the name of the variable that it is copied to
        statements = list(walk(function.body))
        derived = {var: statement.at.derived for statement in statements for var in targets(statement)}
        for statement in reversed(statements):
            if isinstance(statement, Assign) and isinstance(source := statement.value, Var) and source.temporary:
                name = self.names.get(statement.target) if statement.target.temporary else statement.target.name
                if name and derived.get(source) == statement.at.derived:
                    self.names[source] = name

    def resolve(self, expr: Any) -> Any:
        return substitute(expr, self.current)

    def like(self, var: Var) -> Var:
        return Var(self.names[var], var.type) if var in self.names else var.fresh()

    def define(self, var: Var) -> Var:
        new = self.current[var] = self.like(var)
        return new

    def block(self, block: Block) -> list[Stmt]:
        out: list[Stmt] = []
        for statement in block:
            if isinstance(statement, Assign):
                value = self.resolve(statement.value)
                if isinstance(value, Apply):
                    out.append(Assign(self.define(statement.target), value, statement.at))
                else:
                    self.current[statement.target] = value
            elif isinstance(statement, If):
                out += self.branch(statement)
            elif isinstance(statement, (For, While)):
                out += self.loop(statement)
            else:
                out.append(map_targets(map_operands(statement, self.resolve), self.define))
        return out

    def leave(self, before: dict[Var, Any]) -> dict[Var, Any]:
        """What a block has made of these variables. They go back to what they were before it."""
        after = {var: self.current.pop(var, None) for var in before}
        self.current.update({var: atom for var, atom in before.items() if atom is not None})
        return after

    def branch(self, node: If) -> list[Stmt]:
        test, at = self.resolve(node.test), node.at
        if isinstance(test, Const):
            return self.block(node.then if test.value else node.orelse)
        before = {var: self.current.get(var) for var in assignments([node])}
        then, first = self.block(node.then), self.leave(before)
        orelse, second = self.block(node.orelse), self.leave(before)
        after: list[Stmt] = []
        for var in before:
            pair = first[var], second[var]
            if None in pair:
                continue
            if pair[0] == pair[1] or pair == (TRUE, FALSE):
                self.current[var] = pair[0] if pair[0] == pair[1] else test
            elif pair == (FALSE, TRUE):
                self.current[var] = Var("", BOOL, True)
                after.append(Assign(self.current[var], Apply(ops.NOT, (test,)), at))
            else:
                cell = self.like(var)
                for block, atom in zip((then, orelse), pair, strict=True):
                    block.append(Assign(cell, atom, _site_after(block, at)))
                after.append(Assign(self.define(var), cell, at))
        return [If(test, tuple(then), tuple(orelse), at), *after]

    def loop(self, node: Loop) -> list[Stmt]:
        at, flag = node.at, node.proceed
        header = map_operands(node, self.resolve)
        before = {var: self.current.get(var) for var in assignments([node])}
        entry = {var: self.define(var) for var in assignments(node.body) if before[var] is not None}
        if isinstance(header, For):
            header = replace(header, index=self.define(header.index))
        body = self.block(node.body)
        stays = self.resolve(flag) if flag else TRUE
        final = self.leave(before)
        start, head, tail, after = [], [], [], []
        for var, read in entry.items():
            if final[var] is read or final[var] == before[var]:
                head.append(Assign(read, before[var], at))
                continue
            cell = read.fresh()
            start.append(Assign(cell, before[var], at))
            head.append(Assign(read, cell, at))
            tail.append(Assign(cell, final[var], _site_after(body, at)))
            after.append(Assign(self.define(var), cell, at))
        proceed = None
        if isinstance(node, While) or stays != TRUE:
            proceed = Var("more", BOOL)
            start.append(Assign(proceed, header.proceed if isinstance(node, While) else TRUE, at))
            tail.append(Assign(proceed, stays, at))
        return [*start, replace(header, body=(*head, *body, *tail), proceed=proceed), *after]
