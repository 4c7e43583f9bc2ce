"""Prints gast statements, with their comments."""

from __future__ import annotations

import ast
import io
from collections.abc import Sequence
from typing import Any

import astunparse
import gast

from s2s.emit.syntax import Node

_WIDEST = 116  # columns of code and comment; a comment that does not fit goes above its line
_LOAD = ast.Load()


class _Converter(gast.ast3.GAstToAst3):
    def visit(self, node: Any) -> Any:
        if type(node) is gast.Name and type(node.ctx) is gast.Load:  # half of all nodes, and the general way is slow
            return ast.Name(node.id, _LOAD)
        if type(node) is gast.BinOp:
            return ast.BinOp(self.visit(node.left), getattr(ast, type(node.op).__name__)(), self.visit(node.right))
        converted = super().visit(node)
        if isinstance(node, gast.stmt):
            converted.comment, converted.site = getattr(node, "comment", ""), getattr(node, "site", None)
        return converted


class _Unparser(astunparse.Unparser):
    """astunparse lays out the statements. It misprints slices, so `ast` does the expressions."""

    def __init__(self, tree: Any, file: io.StringIO) -> None:
        self.started: list[Any] = []  # for each line, the statement that starts on it
        self.pending: Any = None
        super().__init__(tree, file)

    def fill(self, text: str = "") -> None:
        self.started.append(self.pending)
        self.pending = None
        super().fill(text)

    def dispatch(self, tree: Any) -> None:
        if isinstance(tree, ast.expr):
            self.write(ast.unparse(tree))
            return
        if isinstance(tree, ast.stmt):
            self.pending = tree
        super().dispatch(tree)

    def bare(self, tree: Any) -> None:
        text = ast.unparse(tree)
        self.write(text[1:-1] if isinstance(tree, ast.Tuple) and len(tree.elts) > 1 else text)

    def _Assign(self, tree: ast.Assign) -> None:
        self.fill()
        self.bare(tree.targets[0])
        self.write(" = ")
        self.dispatch(tree.value)

    def _Expr(self, tree: ast.Expr) -> None:
        text = tree.value.value if isinstance(tree.value, ast.Constant) else None
        lines = text.split("\n") if isinstance(text, str) else []
        if len(lines) < 2 or any('"' in line or "\\" in line or not line.isprintable() for line in lines):
            return super()._Expr(tree)
        self.fill(f'"""{lines[0]}')  # a docstring of several lines
        self.write("".join(f"\n{line}" for line in lines[1:]) + '"""')
        self.started += [None] * (len(lines) - 1)

    def _Return(self, tree: ast.Return) -> None:
        self.fill("return ")
        self.bare(tree.value)

    def _FunctionDef(self, tree: ast.FunctionDef) -> None:
        for decorator in tree.decorator_list:
            self.fill(f"@{ast.unparse(decorator)}")
        self.fill(f"def {tree.name}({ast.unparse(tree.args)})")
        self.enter()
        self.dispatch(tree.body)
        self.leave()


def unparse(statements: Sequence[Node]) -> list[tuple[str, Any]]:
    """The lines, each with the IR site of the statement that starts on it."""
    for statement in statements:
        for param in statement.args.args if isinstance(statement, gast.FunctionDef) else ():
            param.ctx = gast.Param()
    file = io.StringIO()
    started = _Unparser([_Converter().visit(statement) for statement in statements], file).started
    lines = []
    for text, statement in zip(file.getvalue().split("\n")[1:-1], started, strict=True):
        comment = "".join(letter if letter.isprintable() else " " for letter in getattr(statement, "comment", ""))
        site, indent = getattr(statement, "site", None), text[: -len(text.lstrip())]
        if comment and len(text) + len(comment) > _WIDEST and not text.startswith(f"{indent}elif "):
            lines += [(f"{indent}# {comment}", site), (text, site)]
        else:
            lines.append((f"{text}  # {comment}" if comment else text, site))
    return lines
