"""Folds temporaries back into the expressions that use them.

t1 = x[i]; t2 = sin(t1); y = t2 * t1    =>    y = sin(x[i]) * x[i]
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

from s2s.analysis.aliases import Aliases
from s2s.analysis.effects import Effects
from s2s.ir import ops
from s2s.ir.nodes import Apply, Assign, Block, Call, For, Form, Function, If, Nest, Op, Stmt, Var, While
from s2s.ir.types import INT, is_number
from s2s.ir.walk import assignments, map_blocks, reads, substitute, substitute_operands, targets, variables

_LARGEST = 22  # nodes in one expression, which keeps most lines within 120 columns
_ANY_EFFECT = "effect"
_CHOOSE = Op(Form.SPECIAL, "choose")


class _Use(NamedTuple):
    statement: Stmt | None
    block: int
    ends: tuple[tuple[int, int], ...]  # the span of each loop round it, outermost first
    position: int

    def last_chance(self, definition: int) -> int:
        """The last position that may run between a definition and this use of it."""
        for start, end in self.ends:
            if start > definition:
                return end
        return self.position


def fold(function: Function, aliases: Aliases, effects: Effects, duplicate: bool) -> Function:
    """With `duplicate`, a load or an index that is used several times is written out at each use."""
    folder = _Folder(function, aliases, effects, duplicate)
    body = folder.block(function.body)
    return replace(function, body=body, results=tuple(substitute(result, folder.folded) for result in function.results))


def _size(expr: Any) -> int:
    if type(expr) is not Apply:
        return 1
    total = 1
    for arg in expr.args:
        total += _size(arg) if type(arg) is Apply else 1
    return total


def _is_slight(expr: Any, kind: Any) -> bool:
    """Whether a reader would rather see this again than a name for it."""
    if not isinstance(expr, Apply):
        return True
    if expr.op in (ops.EXTENT, ops.GLOBAL, ops.LOAD) or (kind is INT and expr.op in (ops.ADD, ops.SUB)):
        return _size(expr) <= 8 and all(_is_slight(arg, INT) for arg in expr.args)
    return False


class _Folder:
    def __init__(self, function: Function, aliases: Aliases, effects: Effects, duplicate: bool) -> None:
        self.aliases, self.effects, self.duplicate = aliases, effects, duplicate
        self.counts = assignments(function.body)
        self.counts.update(function.params)
        self.flags = {s.proceed for s in function.nested if isinstance(s, (For, While))}
        self.position: dict[Stmt, int] = {}
        self.uses: dict[Var, list[_Use]] = defaultdict(list)
        self.changes: dict[Hashable, list[int]] = defaultdict(list)
        self.folded: dict[Var, Any] = {}
        self.rests_on: dict[Var, set[Hashable]] = {}
        self._index(function.body, ())
        for var in variables(function.results):
            self.uses[var].append(_Use(None, id(function.body), (), len(self.position)))

    def _index(self, block: Block, loops: tuple[tuple[int, int], ...]) -> None:
        for statement in block:
            here = self.position[statement] = len(self.position)
            effect, use = self.effects.of(statement), _Use(statement, id(block), loops, here)
            for var in reads(statement):
                self.uses[var].append(use)
            for var in targets(statement):
                self.changes[var].append(here)
            for var in effect.writes:
                self.changes["memory", self.aliases.find(var)].append(here)
            if effect.writes or effect.external or isinstance(statement, Nest):
                self.changes[_ANY_EFFECT].append(here)
            if isinstance(statement, Nest):
                span = here, here + len(statement.nested) + 1
                for inner in statement.blocks:
                    self._index(inner, (*loops, span) if isinstance(statement, (For, While)) else loops)

    def block(self, block: Block) -> Block:
        out: list[Stmt] = []
        for original in block:
            statement = substitute_operands(original, self.folded)
            if type(statement) is Call and len(statement.targets) == 1:
                call = Apply(Op(Form.CALL, statement.function), statement.args)
                statement = Assign(statement.targets[0], call, statement.at)
            if type(statement) is Assign:
                if not (self._suits(statement) and self._fold(statement, original, id(block))):
                    out.append(statement)
                continue
            statement = map_blocks(statement, self.block)
            out.append(_as_expression(statement) if self.duplicate else statement)
            if isinstance(statement, While) and len(out) > 1:
                out[-2:] = _with_test(out[-2], statement) if len(self.uses[statement.proceed]) == 1 else out[-2:]
        return tuple(out)

    def _suits(self, statement: Assign) -> bool:
        """Whether the code would be no worse without this variable."""
        target, value, uses = statement.target, statement.value, self.uses[statement.target]
        named = not target.temporary and not (statement.at.derived and len(uses) == 1 and is_number(target.type))
        if named or self.counts[target] != 1 or not uses or statement.at.note:
            return False
        return not (target in self.flags or (type(value) is Apply and value.op in ops.ALLOCATIONS))

    def _fold(self, statement: Assign, original: Stmt, block: int) -> bool:
        """Folds it into its uses, if it means the same there."""
        target, value, uses = statement.target, statement.value, self.uses[statement.target]
        once = len(uses) == 1 and uses[0].block == block and _size(value) <= _LARGEST
        if not once and not ((self.duplicate or ops.is_op(value, ops.GLOBAL)) and _is_slight(value, target.type)):
            return False
        effect = self.effects.of(original)
        if effect.writes or effect.external:
            return False
        keys: set[Hashable] = {_ANY_EFFECT} if effect.raises else set()
        for var in effect.reads:
            keys.add(("memory", self.aliases.find(var)))
        for var in reads(original):
            keys.update(self.rests_on.get(var, (var,)))
        if _ANY_EFFECT in keys and (not once or ops.is_op(getattr(uses[0].statement, "value", None), ops.SELECT)):
            return False
        here = self.position[original]
        last = max(use.last_chance(here) for use in uses)
        for key in keys:
            changes = self.changes.get(key, ())
            following = bisect.bisect_right(changes, here)
            if following < len(changes) and changes[following] < last:
                return False
        self.folded[target], self.rests_on[target] = value, keys
        return True


def _as_expression(node: Stmt) -> Stmt:
    """`if c: x = a; else: x = b` as a conditional expression, where the user wrote one."""
    if isinstance(node, If) and len(node.then) == len(node.orelse) == 1:
        a, b = node.then[0], node.orelse[0]
        if isinstance(a, Assign) and isinstance(b, Assign) and a.target is b.target and a.target.temporary:
            return Assign(a.target, Apply(_CHOOSE, (node.test, a.value, b.value)), node.at)
    return node


def _with_test(before: Stmt, loop: While) -> list[Stmt]:
    """`more = test; while more: ...; more = test` as `while test: ...`."""
    last = loop.body[-1] if loop.body else None
    if isinstance(before, Assign) and isinstance(last, Assign) and before.target is last.target is loop.proceed:
        if before.value == last.value:
            return [While(last.value, loop.body[:-1], loop.at)]
    return [before, loop]
