"""Folds temporaries back into the expressions that use them.

t1 = x[i]; t2 = sin(t1); y = t2 * t1    =>    y = sin(x[i]) * x[i]
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

from s2s.analysis.aliases import Aliases
from s2s.analysis.effects import Effects
from s2s.ir import ops
from s2s.ir.nodes import Apply, Assign, Block, Call, For, Form, Function, If, Op, Stmt, Var, While
from s2s.ir.types import INT, is_number
from s2s.ir.walk import COMPOUND, assignments, blocks, map_blocks, map_operands, reads, substitute, targets, variables

_LARGEST = 22  # nodes in one expression, which keeps most lines within 120 columns
_ANY_EFFECT = "effect"
_CHOOSE = Op(Form.SPECIAL, "choose")


@dataclass(frozen=True)
class _Use:
    statement: Stmt | None
    block: int
    ends: tuple[list[int], ...]  # the span of each loop round it, outermost first
    position: int


def fold(function: Function, aliases: Aliases, effects: Effects, duplicate: bool) -> Function:
    """With `duplicate`, a load or an index that is used several times is written out at each use."""
    folder = _Folder(function, aliases, effects, duplicate)
    body = folder.block(function.body)
    return replace(function, body=body, results=tuple(substitute(result, folder.folded) for result in function.results))


def _size(expr: Any) -> int:
    return 1 + sum(map(_size, expr.args)) if isinstance(expr, Apply) else 1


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
        self.position: dict[Stmt, int] = {}
        self.uses: dict[Var, list[_Use]] = defaultdict(list)
        self.changes: dict[Hashable, list[int]] = defaultdict(list)
        self.folded: dict[Var, Any] = {}
        self.rests_on: dict[Var, set[Hashable]] = {}
        self._index(function.body, [])
        for var in variables(function.results):
            self.uses[var].append(_Use(None, id(function.body), (), len(self.position)))

    def _index(self, block: Block, loops: list[list[int]]) -> None:
        for statement in block:
            here = self.position[statement] = len(self.position)
            effect = self.effects.of(statement)
            for var in reads(statement):
                self.uses[var].append(_Use(statement, id(block), tuple(loops), here))
            changed: list[Hashable] = [*targets(statement), *(("memory", self.aliases.find(v)) for v in effect.writes)]
            for key in changed + [_ANY_EFFECT] * bool(
                effect.writes or effect.external or isinstance(statement, COMPOUND)
            ):
                self.changes[key].append(here)
            span = [here, here]
            for inner in blocks(statement):
                self._index(inner, [*loops, span] if isinstance(statement, (For, While)) else loops)
            span[1] = len(self.position)

    def block(self, block: Block) -> Block:
        out: list[Stmt] = []
        for original in block:
            statement = map_blocks(map_operands(original, lambda expr: substitute(expr, self.folded)), self.block)
            effect = self.effects.of(original)
            if isinstance(statement, Call) and len(statement.targets) == 1:
                statement = Assign(
                    statement.targets[0], Apply(Op(Form.CALL, statement.function), statement.args), statement.at
                )
            if isinstance(statement, Assign) and not (effect.writes or effect.external):
                keys: set[Hashable] = {("memory", self.aliases.find(var)) for var in effect.reads}
                for var in reads(original):
                    keys |= self.rests_on.get(var, {var})
                if self._can_fold(
                    statement, keys | ({_ANY_EFFECT} if effect.raises else set()), self.position[original], id(block)
                ):
                    continue
            out.append(_as_expression(statement) if self.duplicate else statement)
            if isinstance(statement, While) and len(out) > 1:
                out[-2:] = _with_test(out[-2], statement) if len(self.uses[statement.proceed]) == 1 else out[-2:]
        return tuple(out)

    def _can_fold(self, statement: Assign, keys: set[Hashable], here: int, block: int) -> bool:
        target, value, uses = statement.target, statement.value, self.uses[statement.target]
        named = not target.temporary and not (statement.at.derived and len(uses) == 1 and is_number(target.type))
        if self.counts[target] != 1 or not uses or named or statement.at.note:
            return False
        if any(getattr(use.statement, "proceed", None) is target for use in uses):
            return False
        once = len(uses) == 1 and uses[0].block == block and _size(value) <= _LARGEST
        if isinstance(value, Apply) and value.op in ops.ALLOCATIONS:
            return False
        if not once and not (_is_slight(value, target.type) and (self.duplicate or ops.is_op(value, ops.GLOBAL))):
            return False
        if _ANY_EFFECT in keys and (not once or ops.is_op(getattr(uses[0].statement, "value", None), ops.SELECT)):
            return False
        last = max(next((end for start, end in use.ends if start > here), use.position) for use in uses)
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
