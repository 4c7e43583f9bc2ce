"""One module's source, taken apart for the linker: what each statement binds, and where it names a global."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ClassDef, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True, order=True)
class Imported:
    module: str
    member: str = ""  # empty for the module itself


@dataclass(frozen=True)
class Mention:
    """A global's name in the text. Columns count bytes, as those of `ast` do."""

    name: str
    line: int
    start: int
    attribute: tuple[str, int] | None = None  # the attribute that follows, and where it ends
    binds: bool = False


class Unit:
    def __init__(self, text: str) -> None:
        self.lines = text.encode().split(b"\n")
        tree = ast.parse(text)
        self.imports: dict[str, Imported] = {}
        self.mentions: dict[ast.stmt, list[Mention]] = {}
        for statement in tree.body:
            if isinstance(statement, ast.Import):
                self.imports.update({a.asname or a.name.partition(".")[0]: Imported(a.name) for a in statement.names})
            elif isinstance(statement, ast.ImportFrom):
                home = statement.module or ""
                self.imports.update({a.asname or a.name: Imported(home, a.name) for a in statement.names})
            else:
                self.mentions[statement] = list(_mentions(statement, frozenset(), True))
        self.definitions: dict[str, list[ast.stmt]] = {}
        for statement, mentions in self.mentions.items():
            for mention in (mention for mention in mentions if mention.binds):
                self.definitions.setdefault(mention.name, []).append(statement)
        self.identifiers = {getattr(node, "id", None) or getattr(node, "arg", None) for node in ast.walk(tree)}

    def text(self, statement: Any, spellings: Mapping[Mention, tuple[str, int]]) -> str:
        """A statement with its comments. `spellings` gives the new name for a mention, and where the old one ends."""
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        lines = self.lines[first - 1 : statement.end_lineno]
        for mention in sorted(spellings, key=lambda mention: -mention.start):
            (name, end), line = spellings[mention], lines[mention.line - first]
            lines[mention.line - first] = line[: mention.start] + name.encode() + line[end:]
        return b"\n".join(lines).decode()


def _mentions(node: Any, local: frozenset[str], top: bool) -> Iterator[Mention]:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id not in local:
        yield Mention(node.value.id, node.lineno, node.value.col_offset, (node.attr, node.end_col_offset or 0))
    elif isinstance(node, ast.Name):
        if node.id not in local:
            yield Mention(node.id, node.lineno, node.col_offset, binds=isinstance(node.ctx, ast.Store))
    elif isinstance(node, _SCOPES):
        if top and isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            keyword = "def " if isinstance(node, ast.FunctionDef) else "class "
            yield Mention(node.name, node.lineno, node.col_offset + len(keyword), binds=True)
        inner = local | set(_locals(node))
        for child in ast.iter_child_nodes(node):
            outside = isinstance(child, ast.arguments) or child in getattr(node, "decorator_list", ())
            method = isinstance(node, ast.ClassDef) and isinstance(child, ast.FunctionDef)
            yield from _mentions(child, local if outside or method else inner, False)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _mentions(child, local, top)


def _locals(scope: ast.AST) -> Iterator[str]:
    declared: set[str] = set()
    pending, found = list(ast.iter_child_nodes(scope)), []
    while pending:
        node = pending.pop()
        match node:
            case ast.Global(names):
                declared.update(names)
            case ast.arg(name) | ast.Name(name, ast.Store()) | ast.FunctionDef(name) | ast.ClassDef(name):
                found.append(name)
            case ast.ExceptHandler(name=str(name)):
                found.append(name)
        if not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)
    return (name for name in found if name not in declared)
