"""The limits on the size of what is differentiated. Each is far above published code. See docs/limits.md."""

from __future__ import annotations

import ast
import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from s2s import collector
from s2s.errors import Error, Span

MOST_STATEMENTS = 50_000  # in one function
DEEPEST_BLOCKS = 40  # of branches and loops, one inside another. An `elif` is no deeper than its `if`.
DEEPEST_SYNTAX = 1000  # as in a sum of this many terms, or a chain of this many `elif`s
DEEPEST_CALLS = 100

_STACK_FRAMES = 40_000
_SPLIT = "Move parts of it into functions of their own."


def check_size(definition: Any, file: str) -> None:
    statements, pending = 0, [(definition, 0, 0, definition.lineno)]
    while pending:
        node, depth, indent, line = pending.pop()
        line, is_statement = getattr(node, "lineno", None) or line, isinstance(node, ast.stmt)
        statements += is_statement
        if statements > MOST_STATEMENTS:
            cause = f"this function has more than {MOST_STATEMENTS:,} statements"
            raise Error(cause, _SPLIT, Span(file, definition.lineno))
        if indent > DEEPEST_BLOCKS + 1:
            raise Error(f"branches and loops nest more than {DEEPEST_BLOCKS} deep here", _SPLIT, Span(file, line))
        if depth > DEEPEST_SYNTAX:
            cause = f"this expression, or this chain of `elif`s, is more than {DEEPEST_SYNTAX:,} deep"
            raise Error(cause, "Give its parts names, or use a loop.", Span(file, line))
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, (ast.Name, ast.Constant, ast.operator, ast.expr_context)):
                chained = isinstance(child, ast.If) and getattr(node, "orelse", None) == [child]
                pending.append((child, depth + 1, indent + (isinstance(child, ast.stmt) and not chained), line))


@contextlib.contextmanager
def room_to_compile() -> Iterator[None]:
    """Passes recurse as deep as the code nests. They make so many objects that collecting would slow them."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _STACK_FRAMES))
    try:
        with collector.paused():
            yield
    except RecursionError:
        raise Error("this code nests too deeply to differentiate", _SPLIT) from None
    finally:
        sys.setrecursionlimit(limit)
