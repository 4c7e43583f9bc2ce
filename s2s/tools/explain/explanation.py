"""An explanation, and its form as text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from s2s.emit.module import Module
from s2s.errors import Span
from s2s.tools.explain.listing import Listing, listings
from s2s.tools.explain.notes import Note
from s2s.tools.text import printable

KINDS = ("active", "ends", "loop", "saved", "recomputed", "parallel")


@dataclass(frozen=True)
class Content:
    name: str
    summary: Sequence[str]
    listings: Sequence[Listing]
    active: Collection[Span]
    notes: dict[Span, list[Note]]
    saved_bytes: int | None
    adjoint: str
    origins: Sequence[Span | None]  # for each line of the adjoint
    bounded_bytes: int | None = None  # the most that is saved at once under `memory=`
    recomputation: float = 1.0

    def rows(self) -> Iterator[tuple[str, str, str]]:
        """Each is a kind, a margin and a text."""
        for k, line in enumerate(self.summary):
            yield "" if k else "title", "", printable(line)
        width = max(len(str(listing.first + len(listing.lines))) for listing in self.listings) + 1
        for listing in self.listings:
            yield "", "", ""
            yield "title", "", printable(f"{listing.title}:{listing.first}")
            for span, line in zip(listing.spans, listing.lines, strict=True):
                yield "source", f"{span.line:{width}} {'*' if span in self.active else ' '} ", printable(line)
                margin = " " * (width + 3 + len(line) - len(line.lstrip())) + "^ "
                yield from ((n.kind, margin, printable(f"{n.kind}: {n.text}")) for n in self.notes.get(span, ()))


class Explanation(str):
    """The text of an explanation. `saved_bytes` is what the forward sweep keeps for the reverse one."""

    content: Content

    def __new__(cls, content: Content) -> Explanation:
        self = super().__new__(cls, "\n".join((margin + text).rstrip() for _, margin, text in content.rows()))
        self.content = content
        return self

    @property
    def saved_bytes(self) -> int | None:
        return self.content.saved_bytes

    @property
    def bounded_bytes(self) -> int | None:
        return self.content.bounded_bytes

    @property
    def recomputation(self) -> float:
        return self.content.recomputation

    def html(self) -> str:
        """A page that needs no other file, with the primal and the adjoint side by side."""
        from s2s.tools.explain import page

        return page.document([self.content])

    def __reduce__(self) -> tuple[Any, ...]:
        return Explanation, (self.content,)

    def __repr__(self) -> str:
        return str(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from s2s.tools.explain import page

        return page.fragment(self.content)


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
