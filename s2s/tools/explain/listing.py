"""The stretches of the user's source that an explanation shows."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

from s2s.errors import Span


@dataclass(frozen=True)
class Listing:
    file: str
    first: int
    lines: tuple[str, ...]

    @property
    def title(self) -> str:
        return os.path.basename(self.file)

    @property
    def spans(self) -> list[Span]:
        return [Span(self.file, self.first + k) for k in range(len(self.lines))]


def listings(spans: Iterable[Span]) -> list[Listing]:
    """The functions that hold these lines, in the order of their first mention."""
    ranges = list(dict.fromkeys((span.file, *_extent(span)) for span in spans))
    found = []
    for file, first, last in ranges:
        if not any(f == file and a <= first and last <= b and (a, b) != (first, last) for f, a, b in ranges):
            lines = linecache.getlines(file)[first - 1 : last]
            found.append(Listing(file, first, tuple(line.rstrip().lstrip("\ufeff").expandtabs(4) for line in lines)))
    return found


def _extent(span: Span) -> tuple[int, int]:
    holding = [(a, b) for a, b in _functions("".join(linecache.getlines(span.file))) if a <= span.line <= b]
    return max(holding, default=(span.line, span.line))


@functools.lru_cache(maxsize=32)
def _functions(text: str) -> list[tuple[int, int]]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
    except (SyntaxError, ValueError):
        return []
    return [(min([n.lineno, *(part.lineno for part in n.decorator_list)]), n.end_lineno or n.lineno) for n in nodes]
