"""The lines at the head of an explanation."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping

from s2s.errors import Span
from s2s.tools.explain.activity import SHAPE_ONLY, Flows
from s2s.tools.explain.notes import Note
from s2s.tools.text import in_bytes, quoted

_MOST_ENDS = 5


def title(name: str, wrt: Iterable[str], scalar: bool) -> str:
    return f"The {'gradient' if scalar else 'adjoint'} of `{name}` in {quoted(wrt) or 'nothing'}"


def saving(total: int | None) -> str:
    if total is None:
        return "How many bytes are saved depends on the arguments."
    if not total:
        return "Nothing is saved in memory: 0 bytes."
    return f"Saved for the reverse sweep: {in_bytes(total)}{f' ({total:,} bytes)' * (total >= 1000)}."


def dependence(arguments: Mapping[str, Collection[int]], flows: Flows, scalar: bool) -> tuple[list[str], list[Note]]:
    """Of each argument that the result does not depend on, and of each rounding that passes no derivative on."""
    remarks, notes = [], []
    for name, own in arguments.items():
        ends = list(dict.fromkeys(flows.ends(flows.root, frozenset(own))))
        if flows.outputs(own, scalar):
            stops = (end for end in ends if any(word in end[1] for word in ("integer", "constant")))
            notes += [Note(span, "ends", f"no derivative in `{name}` passes here, as {how}") for span, how in stops]
            continue
        ends = [end for end in ends if end[1] is not SHAPE_ONLY] or ends
        notes += [Note(span, "ends", f"the dependence on `{name}` ends here: {how}") for span, how in ends]
        start = f"The result does not depend on `{name}`, so its {'gradient' if scalar else 'adjoint'} is zero"
        where = "; ".join(_places(ends, flows.function.at.span))
        remarks.append(f"{start}. The dependence ends at {where}." if ends else f"{start}: `{name}` is never used.")
    return remarks, notes


def _places(ends: list[tuple[Span | None, str]], home: Span | None) -> Iterator[str]:
    for span, how in ends[:_MOST_ENDS]:
        if span is not None:
            elsewhere = home is not None and span.file != home.file
            yield f"line {span.line}{f' of {os.path.basename(span.file)}' * elsewhere}, where {how}"
    if len(ends) > _MOST_ENDS:
        yield f"and {len(ends) - _MOST_ENDS} more"
