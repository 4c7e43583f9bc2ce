"""A whole program as the text of a module."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from s2s.analysis.effects import Effects
from s2s.emit.coalesce import coalesce_copies, coalesce_names
from s2s.emit.expressions import Expressions
from s2s.emit.fold import fold
from s2s.emit.header import Header
from s2s.emit.statements import FunctionWriter
from s2s.emit.unparse import unparse
from s2s.ir.nodes import Program, Site, Symbol
from s2s.ir.walk import reachable, recursive


@dataclass(frozen=True)
class Module:
    text: str
    entries: tuple[str, ...]  # the names of the roots
    sites: tuple[Site | None, ...]  # for each line of the text, why it exists
    globals: Mapping[str, Any]  # what the imports and constants of the text stand for
    captured: Mapping[str, Any]  # what `runtime.captured` must know before the text is run as it stands
    self_contained: bool  # whether the text alone determines what the functions do
    recursive: frozenset[str]


def emit(program: Program, roots: Sequence[Symbol], tuned: bool, target: Any = None) -> Module:
    """The functions that the roots need, in normal form. A `target` other than the CPU is a `emit.kernels.Cuda`."""
    program = reachable(program, roots)
    header, effects, cyclic = Header(), Effects.of_calls(program), recursive(program)
    names = {symbol: header.reserve(symbol.name) for symbol in dict.fromkeys((*roots, *program))}
    home = program[roots[0]].at.span
    definitions = []
    for symbol, function in program.items():
        folded = fold(coalesce_copies(function), effects.aliases(function), effects, duplicate=not tuned)
        expressions = (target.expressions if target else Expressions)(header, names, cyclic, tuned)
        writer = (target.writer if target else FunctionWriter)(
            coalesce_names(folded), expressions, home.file if home else ""
        )
        definitions.append(writer.definition(names[symbol]))
    definitions[:0] = target.helpers.values() if target else ()
    lines: list[tuple[str, Site | None]] = []
    for group in filter(None, header.statements()):
        lines += [("", None)] * bool(lines) + unparse(group)
    for definition in definitions:
        lines += [("", None)] * 2 + unparse([definition])
    text = "".join(f"{line}\n" for line, _ in lines)
    sites = tuple(site for _, site in lines)
    entries, recurring = tuple(names[root] for root in roots), frozenset(names[symbol] for symbol in cyclic)
    return Module(text, entries, sites, header.values, header.captured, not header.foreign, recurring)
