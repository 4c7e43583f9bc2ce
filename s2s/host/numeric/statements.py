"""Translates the statements of one function."""

from __future__ import annotations

import ast
import functools
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from s2s.host.numeric import callees, spelling
from s2s.host.numeric.expressions import (
    Typed,
    call,
    condition,
    converted,
    numeric,
    packed,
    sequence,
    subscript,
    translate,
    unpacked,
)
from s2s.host.numeric.kinds import INT, Items, Kind, Local, Number, Outside, Path, Untranslatable, join, require
from s2s.host.searches import brackets

if TYPE_CHECKING:
    from s2s.host.numeric.program import Program


class Scope:
    """One function. Each variable has one kind throughout, which is found by going over it until nothing changes."""

    def __init__(self, program: Program, path: Path, names: tuple[str, ...], given: dict[str, Kind]) -> None:
        self.program, self.path, self.names, self.given = program, path, names, given
        self.kinds = dict(given)
        self.bound: set[str] = set()  # surely assigned by now; Numba gives zero where Python raises
        self.result: Kind | None = None

    call = callees.call
    comprehension = callees.comprehension

    def translate(self, statements: list[Any]) -> list[Any]:
        for _ in range(6):
            before, self.bound = (dict(self.kinds), self.result), set(self.given)
            body = self.block(statements if _leaves(statements) else [*statements, ast.Return(None)])
            if before == (self.kinds, self.result):
                widened = [name for name, kind in self.given.items() if converted(None, kind, self.kinds[name])]
                return [ast.parse(f"{name} = float({name})").body[0] for name in widened] + body
        raise Untranslatable

    def load(self, name: str) -> Typed:
        if name not in self.names:
            return self.program.reach(("name", self.path, spelling.original(name)))
        require(name in self.bound)
        return ast.Name(name, ast.Load()), self.kinds[name]

    def is_array(self, node: ast.expr) -> bool:
        kind = translate(self, node)[1]
        return isinstance(kind, Number) and kind.ndim > 0

    def item_for(self, owner: Any, code: Any, item: Kind) -> Any:
        """A value that is about to be put in a list, which must be one that the translated code has made."""
        held = translate(self, owner)[1]
        if not (isinstance(held, Items) and held.own and isinstance(item, Number) and item.base == "f"):
            raise Untranslatable
        require(isinstance(owner, ast.Name) and not item.ndim)
        self.bind(owner.id, Items(item, True))
        self.program.stores += 1
        return code

    def block(self, statements: list[Any]) -> list[Any]:
        return [new for statement in statements for new in self.statement(statement)] or [ast.Pass()]

    def branch(self, statements: list[Any]) -> tuple[list[Any], set[str]]:
        outer = set(self.bound)
        body = self.block(statements)
        bound, self.bound = set(self.names) if _leaves(statements) else self.bound, outer
        return body, bound

    def statement(self, node: Any) -> list[Any]:
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()):
                return []
            case ast.FunctionDef(name, decorator_list=[]) | ast.Assign([ast.Name(name)], ast.Lambda()):
                self.bind(name, Local(getattr(node, "value", node)))
                return []
            case ast.Break() | ast.Continue():
                return [node]
            case ast.Raise():
                return [ast.Raise(ast.Name("OverflowError", ast.Load()))]
            case ast.Assert(test):
                return self.statement(ast.If(test, [ast.Pass()], [ast.Raise()])) if __debug__ else []
            case ast.Expr(ast.Call(ast.Attribute(array, "fill"), [value], [])) if self.is_array(array):
                return self.assign(ast.Subscript(array, ast.Slice(), ast.Store()), *numeric(self, value, "isf", True))
            case ast.Expr(ast.Call() as value):
                return [ast.Expr(translate(self, value)[0])]
            case ast.Return(value):
                code, kind = translate(self, value) if value else (None, ())
                require(not isinstance(kind, (Outside, Local)))
                self.result = join(self.result, kind)
                return [ast.Return(converted(code, kind, self.result))]
            case ast.Assign([target], value) | ast.AnnAssign(target, _, value) if value is not None:
                return self.assign(target, *translate(self, value))
            case ast.Assign([*targets], ast.Constant() as value):
                return [new for target in targets for new in self.assign(target, *translate(self, value))]
            case ast.AugAssign(target, op, value):
                require(not any(isinstance(part, ast.Call) for part in ast.walk(target)))
                code, kind = translate(self, ast.BinOp(target, op, value))
                if isinstance(target, ast.Name) and self.is_array(target):
                    target = ast.Subscript(target, ast.Slice(), ast.Store())
                return self.assign(target, code, kind)
            case ast.If(test, body, orelse) if isinstance(check := condition(self, test), ast.Constant):
                return self.block(body if check.value else orelse)
            case ast.If(test, body, orelse):
                check, (then, a), (otherwise, b) = condition(self, test), self.branch(body), self.branch(orelse)
                self.bound = a & b
                return [ast.If(check, then, otherwise if orelse else [])]
            case ast.While() | ast.For() if brackets.bracket_in(node):  # only the recorder sees every search
                raise Untranslatable
            case ast.While(test, body, []):
                return [ast.While(condition(self, test), [ast.Expr(call("tick")), *self.branch(body)[0]], [])]
            case ast.For(target, iterable, body, []):
                outer = set(self.bound)
                items, item = self.items(iterable)
                loop = ast.For(self.target(target, item), items, [ast.Expr(call("tick")), *self.block(body)], [])
                self.bound = outer
                return [loop]
        raise Untranslatable

    def items(self, node: Any) -> Typed:
        """An iterable, and the kind of its items."""
        callee = (
            translate(self, node.func)[1] if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None
        )
        function = self.program.value(callee.path) if isinstance(callee, Outside) else None
        if function is range and not node.keywords:
            return call("range", *(numeric(self, arg, "i", scalar=True)[0] for arg in node.args)), INT
        if function is reversed and len(node.args) == 1 and not node.keywords:
            code, item = self.items(node.args[0])
            if isinstance(code, ast.Call) and ast.unparse(code.func) == "range" and len(code.args) < 3:
                ends = [ast.BinOp(end, ast.Sub(), ast.Constant(1)) for end in [ast.Constant(0), *code.args][:-3:-1]]
                return call("range", *ends, ast.Constant(-1)), item
            require(isinstance(node.args[0], (ast.Name, ast.Attribute)))
            return ast.Subscript(code, ast.Slice(None, None, ast.parse("-1", mode="eval").body), ast.Load()), item
        if (function is zip or (function is enumerate and len(node.args) == 1)) and not node.keywords:
            codes, items = zip(*map(self.items, node.args), strict=True)
            return call(function.__name__, *codes), items if function is zip else (INT, *items)
        if isinstance(node, (ast.Tuple, ast.List)):
            return self.listed(node.elts)
        code, kind = sequence(self, node)
        if isinstance(kind, Items) and not kind.own:  # a list that changes under its loop is left to Python
            return code, kind.item
        if not (isinstance(kind, Number) and kind.ndim and kind.base in "sf"):
            raise Untranslatable
        return code, replace(kind, ndim=kind.ndim - 1, roots=kind.roots if kind.ndim > 1 else frozenset())

    def listed(self, nodes: list[ast.expr]) -> Typed:
        """Items that are written out, as a tuple whose items have one type."""
        typed = [translate(self, node) for node in nodes]
        item: Any = functools.reduce(join, packed(typed)[1], None)  # type: ignore[arg-type]
        codes = [converted(code, kind, item) for code, kind in typed]
        if isinstance(item, Number) and item.ndim and not all(isinstance(code, ast.Name) for code in codes):
            codes = [ast.Subscript(code, ast.Slice(step=ast.Constant(1)), ast.Load()) for code in codes]  # any layout
        return ast.Tuple(codes, ast.Load()), item

    def target(self, node: Any, kind: Kind) -> Any:
        """A target that takes a value as it is."""
        if isinstance(node, ast.Tuple) and isinstance(kind, tuple) and len(kind) == len(node.elts):
            return ast.Tuple(list(map(self.target, node.elts, kind)), ast.Store())
        require(isinstance(node, ast.Name))
        self.bind(node.id, kind)
        require(converted(None, kind, self.kinds[node.id]) is None)
        return node

    def bind(self, name: str, kind: Kind) -> None:
        require(name in self.names and kind != ())
        self.kinds[name] = join(self.kinds.get(name), kind)
        self.bound.add(name)

    def assign(self, target: Any, code: Any, kind: Kind) -> list[Any]:
        if isinstance(target, ast.Name):
            self.bind(target.id, kind)
            return (
                []
                if isinstance(kind, (Outside, Local))
                else [ast.Assign([target], converted(code, kind, self.kinds[target.id]))]
            )
        if isinstance(target, ast.Tuple):
            require(all(isinstance(part, ast.Name) for part in target.elts))
            if isinstance(kind, Outside):
                code, kind = packed(unpacked(self.program, kind))
            if isinstance(kind, Number) and kind.ndim == 1 and kind.base in "sf":
                return [ast.Assign([self.target(target, (Number(kind.base, 0, True),) * len(target.elts))], code)]
            if not isinstance(code, ast.Tuple) or not isinstance(kind, tuple) or len(kind) != len(target.elts):
                return [ast.Assign([self.target(target, kind)], code)]
            parts = [self.assign(*triple)[0].value for triple in zip(target.elts, code.elts, kind, strict=True)]
            return [ast.Assign([target], ast.Tuple(parts, ast.Load()))]
        require(isinstance(target, ast.Subscript))
        if isinstance(translate(self, target.value)[1], Items):
            return [ast.Assign([subscript(self, target)[0]], self.item_for(target.value, code, kind))]
        (place, held), array = subscript(self, target), numeric(self, target.value, "sf")[1]
        require(isinstance(kind, Number) and isinstance(held, Number) and kind.base != "b" and kind.ndim <= held.ndim)
        self.program.written |= array.roots
        self.program.stores += 1
        if kind.ndim:  # type: ignore[union-attr]
            code = call("np.copy", code)  # NumPy reads the whole right side before it writes
        return [ast.Assign([place], code)]


def _leaves(statements: list[Any]) -> bool:
    """Whether control never reaches the end of a block."""
    last = statements[-1] if statements else None
    if isinstance(last, ast.If):
        return _leaves(last.body) and _leaves(last.orelse)
    return isinstance(last, (ast.Return, ast.Raise, ast.Break, ast.Continue))
