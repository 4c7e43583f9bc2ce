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
from s2s.ir.walk import map_operands, map_targets, substitute, targets


def normalize(function: Function) -> Function:
    """Its statements and its variables, but for the parameters, are new: it shares none with another function."""
    return _Normalizer(function, set()).function()


def renormalize(function: Function) -> Function:
    """For a function that has been normalized since it last shared or repeated a statement. Keeps what it can."""
    return _Normalizer(function, set(function.assigned).difference(function.params)).function()


def _site_after(block: list[Stmt], default: Site) -> Site:
    at = block[-1].at if block else default
    return replace(at, note="") if block and at.note else at


def _names(function: Function) -> dict[Var, str]:
    """A temporary takes the name of the variable that it is copied to."""
    copies = [s for s in function.nested if type(s) is Assign and type(s.value) is Var and s.value.temporary]
    if not copies:
        return {}
    derived = {var: statement.at.derived for statement in function.nested for var in targets(statement)}
    names: dict[Var, str] = {}
    for copy in reversed(copies):
        name = names.get(copy.target) if copy.target.temporary else copy.target.name
        if name and derived.get(copy.value) == copy.at.derived:
            names[copy.value] = name
    return names


class _Normalizer:
    def __init__(self, function: Function, reusable: set[Var]) -> None:
        self.old, self.names = function, _names(function)
        self.current: dict[Var, Any] = {param: param for param in function.params}
        self.reusable = reusable.difference(self.names)  # each may stand for the first value that it is given

    def function(self) -> Function:
        body = tuple(self.block(self.old.body))
        return replace(self.old, body=body, results=tuple(map(self.resolve, self.old.results)))

    def resolve(self, expr: Any) -> Any:
        return substitute(expr, self.current)

    def like(self, var: Var) -> Var:
        return Var(self.names[var], var.type) if var in self.names else Var(var.name, var.type, var.temporary)

    def define(self, var: Var) -> Var:
        new = self.current[var] = var if var in self.reusable else self.like(var)
        self.reusable.discard(var)
        return new

    def block(self, block: Block) -> list[Stmt]:
        out: list[Stmt] = []
        current = self.current
        for statement in block:
            if type(statement) is Assign:
                target, value = statement.target, substitute(statement.value, current)
                if type(value) is not Apply:
                    current[target] = value
                elif self.define(target) is target and value is statement.value:
                    out.append(statement)
                else:
                    out.append(Assign(current[target], value, statement.at))
            elif isinstance(statement, If):
                out += self.branch(statement)
            elif isinstance(statement, (For, While)):
                out += self.loop(statement)
            else:
                out.append(map_targets(map_operands(statement, self.resolve), self.define))
        return out

    def bound(self, node: If | Loop) -> dict[Var, Any]:
        """What the variables that it assigns stand for before it, where they stand for anything."""
        return {var: self.current[var] for var in node.assigned if var in self.current}

    def leave(self, node: If | Loop, before: dict[Var, Any]) -> dict[Var, Any]:
        """What a block of the node has made of its variables. They go back to what they were before it."""
        current = self.current
        after = {var: current.pop(var) for var in node.assigned if var in current}
        current.update(before)
        return after

    def branch(self, node: If) -> list[Stmt]:
        test, at = self.resolve(node.test), node.at
        if isinstance(test, Const):
            return self.block(node.then if test.value else node.orelse)
        before = self.bound(node)
        then, first = self.block(node.then), self.leave(node, before)
        orelse, second = self.block(node.orelse), self.leave(node, before)
        after: list[Stmt] = []
        for var in filter(second.__contains__, first):
            pair = first[var], second[var]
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
        at, flag, counter = node.at, node.proceed, targets(node)
        bounds = [self.resolve(e) for e in ((node.start, node.stop, node.step) if isinstance(node, For) else (flag,))]
        before, outer = self.bound(node), {var: self.current[var] for var in counter if var in self.current}
        entry = {var: self.define(var) for var in before}
        index = [self.define(var) for var in counter]
        body = self.block(node.body)
        stays = self.resolve(flag) if flag else TRUE
        final = self.leave(node, before)
        for var in counter:
            self.current.pop(var, None)
        self.current.update(outer)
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
            start.append(Assign(proceed, bounds[0] if isinstance(node, While) else TRUE, at))
            tail.append(Assign(proceed, stays, at))
        inside = (*head, *body, *tail)
        if isinstance(node, While):
            return [*start, While(proceed, inside, at), *after]
        first, stop, step = bounds
        loop = For(index[0], first, stop, step, inside, at, proceed, node.parallel, node.backwards, node.label)
        return [*start, loop, *after]
