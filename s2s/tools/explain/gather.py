"""Makes the derivative while watching the compiler, and collects what each part of `explain` has to say."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from s2s.api.derivation import Derivation, derive, types_for
from s2s.compiler import arguments
from s2s.compiler.pipeline import Mode, compiling
from s2s.emit.module import Module
from s2s.errors import Span
from s2s.ir.types import Type
from s2s.tools import probes
from s2s.tools.explain import reverse, threads
from s2s.tools.explain.activity import SHAPE_ONLY, Flows
from s2s.tools.explain.explanation import KINDS, Content, Explanation
from s2s.tools.explain.listing import listings
from s2s.tools.explain.notes import Note
from s2s.tools.explain.saves import Saves
from s2s.tools.text import in_bytes, quoted

_MOST_ENDS = 5


def explanation_of(f: Any, args: Sequence[Any], kwargs: dict[str, Any], argnums: Any) -> Explanation:
    kinds = types_for(f, args, kwargs)
    return explanation_for(f, kinds, argnums, arguments.bound(f, args, kwargs))


def explanation_for(f: Any, kinds: Sequence[Type], argnums: Any, args: Sequence[Any] | None = None) -> Explanation:
    """Without `args`, saved bytes are given for each time that a line runs."""
    stages = probes.Stages()
    derivation = derive(f, kinds, argnums, Mode(watch=stages))
    primal, scalar = derivation.primal, derivation.sweeps is None
    with compiling():
        flows = Flows(stages.seen["lowered"][0], primal.root)
        inputs = [k for argument in derivation.arguments for k in primal.positions(argument)]
        active, notes = flows.active_lines(inputs, flows.outputs(inputs, scalar))
        remarks, ends = _dependence(derivation, flows)
        program, root = probes.whole(derivation, stages)
        saves = Saves(program, root)
        peaks = None if args is None else saves.peaks(derivation, args)
        notes += [*flows.rules(), *ends, *saves.notes(peaks), *reverse.loops(saves.program)]
        notes += reverse.recomputed(flows.program, saves.program)
        notes += threads.parallel_writes(stages.seen["parallel"][0] if "parallel" in stages.seen else {})
    total = None if peaks is None and saves.slots else sum((peaks or {}).values())
    wrt = quoted(primal.names[k] for k in derivation.arguments) or "nothing"
    summary = [f"The {'gradient' if scalar else 'adjoint'} of `{f.__name__}` in {wrt}", _saving(total), *remarks]
    plain = derive(f, kinds, argnums, Mode(tuned=False)).module
    return explained(f, summary, active, notes, total, plain)


def explained(
    f: Any, summary: list[str], active: Iterable[Span], notes: Iterable[Note], total: int | None, adjoint: Module
) -> Explanation:
    home, by_line = Span.of(f), defaultdict(list)
    assert home is not None
    for note in sorted(dict.fromkeys(notes), key=lambda note: KINDS.index(note.kind)):
        by_line[note.span or home].append(note)
    others = sorted({*active, *by_line}, key=lambda span: (span.file != home.file, span.file, span.line))
    origins = [site.span if site else None for site in adjoint.sites]
    summary = [*summary, "A * marks each active line."]
    shown = listings([home, *others])
    return Explanation(Content(f.__name__, summary, shown, set(active), dict(by_line), total, adjoint.text, origins))


def _saving(total: int | None) -> str:
    if total is None:
        return "How many bytes are saved depends on the arguments."
    if not total:
        return "Nothing is saved in memory: 0 bytes."
    return f"Saved for the reverse sweep: {in_bytes(total)}{f' ({total:,} bytes)' * (total >= 1000)}."


def _dependence(derivation: Derivation, flows: Flows) -> tuple[list[str], list[Note]]:
    """Of each argument that the result does not depend on, and of each rounding that passes no derivative on."""
    primal, scalar = derivation.primal, derivation.sweeps is None
    remarks, notes = [], []
    for argument in derivation.arguments:
        name, own = primal.names[argument], frozenset(primal.positions(argument))
        ends = list(dict.fromkeys(flows.ends(primal.root, own)))
        if flows.outputs(own, scalar):
            stops = (end for end in ends if any(word in end[1] for word in ("integer", "constant")))
            notes += [Note(span, "ends", f"no derivative in `{name}` passes here, as {how}") for span, how in stops]
            continue
        ends = [end for end in ends if end[1] is not SHAPE_ONLY] or ends
        notes += [Note(span, "ends", f"the dependence on `{name}` ends here: {how}") for span, how in ends]
        start = f"The result does not depend on `{name}`, so its {'gradient' if scalar else 'adjoint'} is zero"
        where = "; ".join(_places(ends, primal.function.at.span))
        remarks.append(f"{start}. The dependence ends at {where}." if ends else f"{start}: `{name}` is never used.")
    return remarks, notes


def _places(ends: list[tuple[Span | None, str]], home: Span | None) -> Iterator[str]:
    for span, how in ends[:_MOST_ENDS]:
        if span is not None:
            elsewhere = home is not None and span.file != home.file
            yield f"line {span.line}{f' of {os.path.basename(span.file)}' * elsewhere}, where {how}"
    if len(ends) > _MOST_ENDS:
        yield f"and {len(ends) - _MOST_ENDS} more"
