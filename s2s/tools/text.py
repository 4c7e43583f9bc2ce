"""Small pieces of wording that the tools share."""

from __future__ import annotations

from collections.abc import Iterable


def printable(text: str) -> str:
    """The user's text on one line, with nothing in it that a terminal or a parser would act on."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def listed(parts: Iterable[str]) -> str:
    *rest, last = parts
    return f"{', '.join(rest)} and {last}" if rest else last


def in_bytes(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}" if count != 1 or unit != "bytes" else "1 byte"
        count /= 1000
    return f"{count:,.1f} TB"
