"""Scheduling for CPU threads."""

from __future__ import annotations

from collections.abc import Sequence

from s2s.backends.cpu.chunks import outline_parallel_loops
from s2s.backends.cpu.vectors import help_vectoriser
from s2s.ir.nodes import Function, Program, Symbol
from s2s.ir.walk import reachable
from s2s.optimize.simplify import simplify, tidy


def schedule(program: Program, roots: Sequence[Symbol]) -> dict[Symbol, Function]:
    outlined = reachable(outline_parallel_loops(program), roots)
    return tidy(help_vectoriser(simplify(outlined) if outlined.keys() != program.keys() else outlined))
