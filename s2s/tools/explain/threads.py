"""How each write of a parallel adjoint is made safe. The scheduler is asked the same questions as when it runs."""

from __future__ import annotations

from collections.abc import Iterator

from s2s.analysis.accumulators import carried
from s2s.analysis.dependence import Footprint
from s2s.analysis.effects import Effects
from s2s.analysis.integers import Integers
from s2s.backends.cpu.sharing import Relaxer
from s2s.ir.nodes import For, Program
from s2s.ir.walk import assignments, walk
from s2s.tools.explain.notes import Note

OWNED = "a plain write, because no other iteration touches that element"
STENCIL = (
    "a plain write, because only iterations within {} of each other touch one element, and blocks of iterations that "
    "are neighbours never run together"
)
PRIVATE = "a private copy for each thread, summed at the end, because any iteration may add to any element"
ATOMIC = "an atomic update, because iterations may meet at an element, and a private copy would not do"
REDUCTION = "a reduction: every iteration adds to it, so each thread keeps its own sum"
SERIAL = "this loop's adjoint runs on one thread, because `{}` is carried from one iteration to the next"


def parallel_writes(program: Program) -> Iterator[Note]:
    effects = Effects(program)
    relaxer = Relaxer(dict(program), effects)
    for function in program.values():
        for loop in (s for s in walk(function.body) if isinstance(s, For) and s.parallel):
            if not any(s.at.derived for s in walk(loop.body)):
                continue
            sums = carried(loop, assignments(function.body))
            if serial := [cell for cell, kind in sums.items() if not (kind and kind.is_sum)]:
                yield Note(loop.at.span, "parallel", SERIAL.format(serial[0].name))
                continue
            for cell in (cell for cell in sums if cell.name.startswith("d_")):
                yield Note(loop.at.span, "parallel", f"`{cell.name}`: {REDUCTION}")
            footprint = Footprint(loop, Integers(function.body), effects)
            strategy = relaxer.strategy(loop, footprint, effects.aliases(function))
            for root, accesses in footprint.grouped(lambda access: access.root).items():
                writes = [access for access in accesses if access.writes and access.statement.at.derived]
                if not writes or root in footprint.inside:
                    continue
                near = footprint.reach(accesses, ring=True)
                if any(access.var in strategy.atomic for access in writes):
                    how = ATOMIC
                elif root in strategy.private:
                    how = PRIVATE
                else:
                    how = STENCIL.format(near) if near and strategy.reach else OWNED
                for span in (access.statement.at.span for access in writes):
                    if span != function.at.span:  # where a new shadow is zeroed
                        yield Note(span or loop.at.span, "parallel", f"`{root.name}`: {how}")
