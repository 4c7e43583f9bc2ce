"""Prints gast statements, with their comments."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any

import astunparse
import gast

from s2s.emit.spelling import bare, spelt
from s2s.emit.syntax import Node

_WIDEST = 116  # columns of code and comment; a comment that does not fit goes above its line


class _Unparser(astunparse.Unparser):
    """astunparse lays out the statements. It misprints slices, so `spelling` does the expressions."""

    def __init__(self, tree: Any, file: io.StringIO) -> None:
        self.started: list[Any] = []  # for each line, the statement that starts on it
        self.pending: Any = None
        super().__init__(tree, file)

    def fill(self, text: str = "") -> None:
        self.started.append(self.pending)
        self.pending = None
        super().fill(text)

    def dispatch(self, tree: Any) -> None:
        if isinstance(tree, gast.expr):
            self.write(spelt(tree))
            return
        if isinstance(tree, gast.stmt):
            self.pending = tree
        super().dispatch(tree)

    def _Assign(self, tree: Node) -> None:
        self.fill(f"{bare(tree.targets[0])} = {spelt(tree.value)}")

    def _Expr(self, tree: Node) -> None:
        text = tree.value.value if isinstance(tree.value, gast.Constant) else None
        lines = text.split("\n") if isinstance(text, str) else []
        if len(lines) < 2 or any('"' in line or "\\" in line or not line.isprintable() for line in lines):
            return super()._Expr(tree)
        self.fill(f'"""{lines[0]}')  # a docstring of several lines
        self.write("".join(f"\n{line}" for line in lines[1:]) + '"""')
        self.started += [None] * (len(lines) - 1)

    def _Return(self, tree: Node) -> None:
        self.fill(f"return {bare(tree.value)}")

    def _If(self, tree: Node, keyword: str = "if") -> None:
        self._suite(f"{keyword} {spelt(tree.test)}", tree.body)
        if len(tree.orelse) == 1 and isinstance(tree.orelse[0], gast.If):
            self._If(tree.orelse[0], "elif")
        elif tree.orelse:
            self._suite("else", tree.orelse)

    def _FunctionDef(self, tree: Node) -> None:
        for decorator in tree.decorator_list:
            self.fill(f"@{spelt(decorator)}")
        self._suite(f"def {tree.name}({spelt(tree.args)})", tree.body)

    def _suite(self, head: str, body: list[Node]) -> None:
        self.fill(head)
        self.enter()
        self.dispatch(body)
        self.leave()


def unparse(statements: Sequence[Node]) -> list[tuple[str, Any]]:
    """The lines, each with the IR site of the statement that starts on it."""
    file = io.StringIO()
    started = _Unparser(list(statements), file).started
    lines = []
    for text, statement in zip(file.getvalue().split("\n")[1:-1], started, strict=True):
        comment = getattr(statement, "comment", "")
        if not comment.isprintable():
            comment = "".join(letter if letter.isprintable() else " " for letter in comment)
        site, indent = getattr(statement, "site", None), text[: -len(text.lstrip())]
        if comment and len(text) + len(comment) > _WIDEST and not text.startswith(f"{indent}elif "):
            lines += [(f"{indent}# {comment}", site), (text, site)]
        else:
            lines.append((f"{text}  # {comment}" if comment else text, site))
    return lines
