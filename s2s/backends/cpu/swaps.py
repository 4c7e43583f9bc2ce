"""Swaps buffers back in the reverse loop, where the forward loop would save which was which at every step.

for t in range(n):                          for t in range(n):
    push(tape, d_u); push(tape, d_new)  =>      d_u, d_new = d_new, d_u
    d_u, d_new = d_new, d_u                 for t in reversed(range(n)): d_new, d_u = d_u, d_new
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from s2s.backends.cpu.mirrors import changed, last_pushes, time_loops
from s2s.ir.nodes import Assign, For, Function, Stmt, Var
from s2s.ir.types import is_numeric_array
from s2s.ir.walk import assignments, outer_cells


def swap_back(function: Function) -> Function:
    for _, forward, reverse in time_loops(function):
        copies: list[Any] = [s for s in forward.body if isinstance(s, Assign) and isinstance(s.value, Var)]
        copies = [s for s in copies if is_numeric_array(s.target.type)]
        cells = outer_cells(forward.body, assignments(function.body)) if copies else []
        read = {s.target: s.value for s in copies if s.value in cells}
        once = {var for var, count in assignments(forward.body).items() if count == 1}
        sources = _cycles({s.target: read[s.value] for s in copies if s.target in once and s.value in read})
        pairs = last_pushes(forward, reverse) if sources else []
        if pops := {pop: (push, cell) for push, pop in pairs if (cell := read.get(push.value.args[2])) in sources}:
            return swap_back(changed(function, _rewritten(forward, reverse, sources, pops)))
    return function


def _cycles(sources: dict[Var, Var]) -> dict[Var, Var]:
    """The part of a mapping that is a permutation."""
    while len(kept := {a: b for a, b in sources.items() if b in sources and a in sources.values()}) < len(sources):
        sources = kept
    return sources


def _rewritten(forward: For, reverse: For, sources: dict[Var, Var], pops: dict[Any, Any]) -> dict[Stmt, list[Stmt]]:
    """A step gives each cell what its source held. `pops` has the push and the cell behind each pop."""
    back, old = ({cell: cell.fresh() for cell in sources} for _ in range(2))
    pushes, at = {push for push, _ in pops.values()}, reverse.at
    body = (
        *(Assign(old[source], back[cell], at) for cell, source in sources.items()),
        *(Assign(s.target, old[pops[s][1]], s.at) if s in pops else s for s in reverse.body),  # type: ignore[union-attr]
        *(Assign(back[cell], old[cell], at) for cell in sources),
    )
    first = replace(forward, body=tuple(s for s in forward.body if s not in pushes))
    return {forward: [first, *(Assign(back[c], c, at) for c in sources)], reverse: [replace(reverse, body=body)]}
