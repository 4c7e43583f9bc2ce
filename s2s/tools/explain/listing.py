"""The user's source: the stretches that an explanation shows, and the names that it may use."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import re
import unicodedata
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


def words(span: Span, whole_file: bool = False) -> frozenset[str] | None:
    """The identifiers of the innermost statement that holds a line, with its body. None if there is no source."""
    source = _source(span.file)
    if not source.statements:
        return None
    return source.words(1, len(source.lines)) if whole_file else source.words(*source.statement(span.line))


def _extent(span: Span) -> tuple[int, int]:
    holding = [(a, b) for a, b in _source(span.file).functions if a <= span.line <= b]
    return max(holding, default=(span.line, span.line))


class _Source:
    """The first and the last line of each function and each statement of a file."""

    def __init__(self, lines: list[str]) -> None:
        self.lines, self.words = lines, functools.cache(self._words)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                nodes = [n for n in ast.walk(ast.parse("".join(lines).lstrip("\ufeff"))) if isinstance(n, ast.stmt)]
        except (SyntaxError, ValueError):
            nodes = []
        self.functions = [_lines_of(node) for node in nodes if isinstance(node, ast.FunctionDef)]
        self.statements: dict[int, tuple[int, int]] = {}
        for first, last in map(_lines_of, nodes):  # outer ones come first
            self.statements |= dict.fromkeys(range(first, last + 1), (first, last))

    def statement(self, line: int) -> tuple[int, int]:
        return self.statements.get(line, (line, line))

    def _words(self, first: int, last: int) -> frozenset[str]:
        code = "".join(line.partition("#")[0] + " " for line in self.lines[first - 1 : last])
        return frozenset(re.findall(r"\w+", unicodedata.normalize("NFKC", code)))


def _lines_of(node: ast.stmt) -> tuple[int, int]:
    return min(n.lineno for n in (node, *getattr(node, "decorator_list", ()))), node.end_lineno or node.lineno


def _source(file: str) -> _Source:
    return _parsed(file, id(linecache.getlines(file)))


@functools.lru_cache(maxsize=32)
def _parsed(file: str, version: int) -> _Source:
    """A source holds on to its list of lines, so no later version of the file has the same identity."""
    return _Source(linecache.getlines(file))
