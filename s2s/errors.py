"""Refusals, and the places in the user's source that they point at."""

from __future__ import annotations

import linecache
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Span:
    """One line of the user's source."""

    file: str
    line: int
    threads: bool = field(default=False, compare=False, repr=False)  # whether its array expressions ask for them

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    @staticmethod
    def of(function: Any) -> Span | None:
        """Where a function, plain or jitted, is defined."""
        code = getattr(getattr(function, "py_func", function), "__code__", None)
        if code is None:
            return None
        line = code.co_firstlineno
        while linecache.getline(code.co_filename, line).lstrip().startswith("@"):
            line += 1
        return Span(code.co_filename, line)


class Error(Exception):
    """s2s refuses to differentiate something. The message gives the place, the cause and the remedy."""

    __module__ = "s2s"

    def __init__(self, cause: str, remedy: str = "", span: Span | None = None, callers: tuple[Span, ...] = ()) -> None:
        super().__init__(cause, remedy, span, callers)
        self.cause, self.remedy, self.span, self.callers = cause, remedy, span, callers

    def called_from(self, span: Span | None) -> Error:
        """The same refusal, seen from one call further out."""
        if span is None or span == self.span or span in self.callers:
            return self
        if self.span is None:
            return Error(self.cause, self.remedy, span, self.callers)
        return Error(self.cause, self.remedy, self.span, (*self.callers, span))

    def __str__(self) -> str:
        lines = [self.cause if self.span is None else f"{self.span.file}:{self.span.line}: {self.cause}"]
        if self.span is not None and self.span.text:
            lines.append(f"    {self.span.text}")
        lines += [f"  called from {caller.file}:{caller.line}: {caller.text}" for caller in self.callers]
        return "\n".join([*lines, self.remedy] if self.remedy else lines)


def unmasked(error: SystemError) -> BaseException:
    """A Ctrl-C during compiled code takes effect as Numba boxes an array, and comes out as a SystemError's cause."""
    found: BaseException = error
    while isinstance(found, SystemError) and found.__cause__ is not None:
        found = found.__cause__
    return found
