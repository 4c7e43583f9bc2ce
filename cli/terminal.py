"""Output: coloured on a terminal, and plain in a pipe or under NO_COLOR. Rich is imported only for colour."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

_PATIENCE = 1.0  # seconds of work before progress shows
_STYLES = {"active": "green", "saved": "yellow", "recomputed": "cyan", "parallel": "magenta", "ends": "red"}


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _console(stream: TextIO) -> Any:
    from rich.console import Console

    return Console(file=stream, force_terminal=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def _harmless(text: str) -> str:
    """The user's text may hold escape sequences, or letters that the terminal's encoding lacks."""
    return "".join(letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in text)


def say(text: str, style: str = "", stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    text = _harmless(text).encode(encoding, "backslashreplace").decode(encoding)
    if style and has_colour(stream):
        _console(stream).print(text, style=style)
    else:
        print(text, file=stream, flush=True)


def note(text: str) -> None:
    say(text, stream=sys.stderr)


def error(text: str) -> None:
    first, _, rest = text.partition("\n")
    say(f"error: {first}", "red", sys.stderr)
    if rest:
        note(rest)


def _highlighted(source: str) -> Any:
    from rich.syntax import Syntax

    text = Syntax("", "python", theme="ansi_dark", background_color="default").highlight(source)
    text.rstrip()
    return text


def code(source: str) -> None:
    """In a pipe, source is UTF-8 whatever the locale, as Python will read it."""
    if has_colour(sys.stdout):
        _console(sys.stdout).print(_highlighted(source))
    elif sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        say(source.removesuffix("\n"))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(source.encode())
        sys.stdout.buffer.flush()


def rows(lines: Iterable[tuple[str, str, str]]) -> None:
    """The rows of an explanation: each a kind, a margin and a text."""
    if not has_colour(sys.stdout):
        return say("\n".join((margin + text).rstrip() for _, margin, text in lines))
    from rich.text import Text

    console = _console(sys.stdout)
    for kind, margin, text in lines:
        style = "bold" if kind == "title" else _STYLES.get(kind, "")
        console.print(Text(margin, "dim") + (_highlighted(text) if kind == "source" else Text(text, style)))


@contextlib.contextmanager
def progress(doing: str) -> Iterator[None]:
    """On a terminal, says what is going on once it has taken a second. Prints go to stderr meanwhile."""
    shown = contextlib.ExitStack()

    def show() -> None:
        if not has_colour(sys.stderr):
            return note(f"{doing} ...")
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        columns = SpinnerColumn("line"), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
        options: Any = {"transient": True, "redirect_stdout": False, "redirect_stderr": False}
        shown.enter_context(Progress(*columns, console=_console(sys.stderr), **options)).add_task(_harmless(doing))

    timer = threading.Timer(_PATIENCE, show)
    if sys.stderr.isatty():
        timer.start()
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        shown.close()
