"""Puts a graph of blocks in branches and loops.

A block that one other leads to is written where that jumps to it. Any other follows the block that dominates it, under
a flag if some path goes round it:

    1: if a goto 2 else 3          flag = False
    2: if b goto 4 else 3    =>    if a:
    3: y = 0; goto 4                   if not b: flag = True
    4: ...                         else: flag = True
                                   if flag: y = 0
"""

from __future__ import annotations

import ast
import dis
import inspect
from collections.abc import Collection
from types import CellType, CodeType, FunctionType
from typing import Any

from s2s import numba_internals
from s2s.frontend.recovery.blocks import Blocks, Unrecoverable, assign, load, placed
from s2s.numba_internals import BYTECODE_IR as ir

Code = tuple[list[Any], set[int]]
"""Statements, and the blocks that they may be on their way to when they end."""

_UNUSUAL = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def recovered(function: Any, name: str = "") -> ast.FunctionDef:
    """The definition, without defaults. Its statements have the lines that the bytecode gives them."""
    code: CodeType = function.__code__
    if code.co_flags & _UNUSUAL or any(step.opname == "PUSH_EXC_INFO" for step in dis.get_instructions(code)):
        raise Unrecoverable("`yield`" if code.co_flags & _UNUSUAL else "`try` or `with`")
    if code.co_exceptiontable:  # it only lets an inlined comprehension put its variables back
        code = code.replace(co_exceptiontable=b"")
        function = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    try:
        blocks, graph = numba_internals.bytecode_blocks(function)
    except Exception as error:  # Numba raises several kinds here, and all of them mean the same
        raise Unrecoverable("something that Numba cannot read") from error

    def inner(code: CodeType, name: str) -> ast.FunctionDef:
        cells = tuple(CellType(None) for _ in code.co_freevars)
        return recovered(FunctionType(code, function.__globals__, closure=cells), name)

    structure = _Structure(blocks, graph, Blocks(blocks.values(), function, inner))
    body, _ = structure.tree(min(blocks), None)
    body = list(map(_Tidier(set(structure.flags.values()) - structure.tested).visit, body))
    node: Any = ast.parse("def function(): pass").body[0]
    node.name, node.body = name or code.co_name.strip("<>"), body
    for parameter in inspect.signature(function, follow_wrapped=False).parameters.values():
        argument = ast.arg(parameter.name)
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            setattr(node.args, "vararg" if parameter.kind is parameter.VAR_POSITIONAL else "kwarg", argument)
        elif parameter.kind is parameter.KEYWORD_ONLY:
            node.args.kwonlyargs.append(argument)
            node.args.kw_defaults.append(None)
        else:
            node.args.args.append(argument)
    node.lineno = node.end_lineno = code.co_firstlineno
    return placed(node, code.co_firstlineno)


def _in_order(blocks: dict[int, Any]) -> list[int]:
    """The labels in an order in which only the jump back to the head of a loop goes backwards."""
    seen, finished = set(), []

    def visit(label: int) -> None:
        seen.add(label)
        for target in sorted(blocks[label].terminator.get_targets(), reverse=True):
            if target not in seen:
                visit(target)
        finished.append(label)

    visit(min(blocks))
    return finished[::-1]


class _Structure:
    def __init__(self, blocks: dict[int, Any], graph: Any, text: Blocks) -> None:
        self.blocks, self.text = blocks, text
        self.order = {label: k for k, label in enumerate(_in_order(blocks))}
        self.below = graph.dominator_tree()
        self.entries = {
            label: sum(self.order[source] < k for source, _ in graph.predecessors(label))
            for label, k in self.order.items()
        }
        self.loops = {header: set(loop.body) for header, loop in graph.loops().items()}
        self.loops.update({label: {label} for label in blocks.keys() - self.loops if self.iteration(label)})  # one pass
        for header, body in self.loops.items():  # a `raise`, or a `return` from a `for`, stays in its loop
            kinds = (ir.Raise, ir.Return) if self.iteration(header) else ir.Raise
            ends = [end for label in body - {header} for end in self.below[label] if self.entries[end] == 1]
            body.update(end for end in ends if isinstance(blocks[end].terminator, kinds))
        for body in self.loops.values():
            body.update(*(self.loops[inner] for inner in body & self.loops.keys()))
        self.flags: dict[int, str] = {}
        self.tested: set[str] = set()
        self.exits: list[set[int]] = []  # where the jumps out of each open loop lead

    def iteration(self, label: int) -> Any:
        """For the head of a `for` loop, the iterator that it advances."""
        steps = [e.value for e in self.blocks[label].find_exprs("iternext")]
        return steps[0] if steps else None

    def flag(self, label: int) -> str:
        if label not in self.flags:
            self.flags[label] = self.text.fresh("reached")
        return self.flags[label]

    def setting(self, label: int, value: bool) -> Any:
        return placed(assign(self.flag(label), ast.Constant(value)), self.blocks[label].loc.line)

    def guarded(self, label: int, body: list[Any]) -> Any:
        self.tested.add(self.flag(label))
        return placed(ast.If(load(self.flag(label)), body or [ast.Pass()], []), self.blocks[label].loc.line)

    def is_within(self, label: int, loop: int | None) -> bool:
        return loop is None or label in self.loops[loop]

    def joins(self, label: int, loop: int | None) -> list[int]:
        return [other for other in self.below[label] if self.entries[other] > 1 and self.is_within(other, loop)]

    def tree(self, label: int, loop: int | None) -> Code:
        """A block and all that it dominates within the innermost loop round it."""
        if label not in self.loops:
            return self.followed(self.block(label, loop), self.joins(label, loop), loop)
        body = self.loops[label]
        after = [b for inside in body for b in self.below[inside] if b not in body and self.is_within(b, loop)]
        return self.followed(self.loop(label, loop), after, loop)

    def followed(self, first: Code, later: Collection[int], loop: int | None) -> Code:
        statements, pending = first
        for label in sorted(later, key=self.order.__getitem__):
            rest, onward = self.tree(label, loop)
            if pending <= {label}:
                statements += rest
            else:
                statements = [self.setting(label, False), *statements, self.guarded(label, rest)]
            pending = (pending - {label}) | onward
        return statements, pending

    def jump(self, label: int, loop: int | None) -> Code:
        line = self.blocks[label].loc.line
        if label == loop:
            return [placed(ast.Continue(), line)], set()
        if not self.is_within(label, loop):
            self.exits[-1].add(label)
            return [self.setting(label, True), placed(ast.Break(), line)], set()
        return self.tree(label, loop) if self.entries[label] == 1 else ([self.setting(label, True)], {label})

    def block(self, label: int, loop: int | None) -> Code:
        *body, end = self.blocks[label].body
        last = getattr(end, "cond", None) or getattr(end, "value", None) or getattr(end, "exception", None)
        statements, value = self.text.translate(body, last)
        if isinstance(end, ir.Jump):
            rest, pending = self.jump(end.target, loop)
            return statements + rest, pending
        if isinstance(end, ir.Branch):
            test = value.args[0] if getattr(getattr(value, "func", None), "is_bool", False) else value
            (then, one), (orelse, other) = self.jump(end.truebr, loop), self.jump(end.falsebr, loop)
            return [*statements, placed(ast.If(test, then or [ast.Pass()], orelse), end.loc.line)], one | other
        if not isinstance(end, (ir.Return, ir.Raise)):
            raise Unrecoverable(type(end).__name__)
        ending = ast.Return(value) if isinstance(end, ir.Return) else ast.Raise(value)
        return [*statements, placed(ending, end.loc.line)], set()

    def loop(self, header: int, outer: int | None) -> Code:
        self.exits.append(set())
        if self.iteration(header) is None:
            body, _ = self.followed(self.block(header, header), self.joins(header, header), header)
            statements = [placed(ast.While(ast.Constant(True), body, []), self.blocks[header].loc.line)]
        else:
            statements = self.for_loop(header)
        exits = self.exits.pop()
        far = {label for label in exits if label == outer or not self.is_within(label, outer)}
        for label in sorted(far):
            onward = self.jump(label, outer)[0]
            statements = [self.setting(label, False), *statements, self.guarded(label, onward)]
        return statements, exits - far

    def for_loop(self, header: int) -> list[Any]:
        """The head takes the next item. What it does before that, if it repeats, is only to copy Python's stack."""
        *body, end = self.blocks[header].body
        kinds = [getattr(getattr(s, "value", None), "op", None) for s in body]
        split = kinds.index("iternext")
        before = self.text.translate(body[:split], None)[0]
        copies = [s for s, kind in zip(body[split:], kinds[split:], strict=True) if kind is None]
        start, item = self.text.translate(copies, None)[0], self.text.name(body[kinds.index("pair_first")].target.name)
        first, pending = self.jump(end.truebr, header)
        inside = self.followed((start + first, pending), self.joins(header, header), header)[0]
        self.exits[-1].add(end.falsebr)
        over = load(self.text.name(self.iteration(header).name))
        node = ast.For(ast.Name(item, ast.Store()), over, inside, [self.setting(end.falsebr, True)])
        return [*before, placed(node, end.loc.line)]


class _Tidier(ast.NodeTransformer):
    """Drops the flags that nothing tests."""

    def __init__(self, unused: Collection[str]) -> None:
        self.unused = unused

    def visit_Assign(self, node: ast.Assign) -> Any:
        return ast.copy_location(ast.Pass(), node) if getattr(node.targets[0], "id", "") in self.unused else node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        return node
