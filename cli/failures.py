"""Short messages for what goes wrong, with the exit status that each deserves."""

from __future__ import annotations

import contextlib
import difflib
import os
import traceback
from collections.abc import Iterable, Iterator
from typing import IO, Any

import click

from . import terminal


class Failure(click.ClickException):
    """A failed check or a refusal."""

    exit_code = 1

    def show(self, file: IO[Any] | None = None) -> None:
        terminal.error(self.message)


class BadUsage(Failure):
    exit_code = 2


def suggestion(name: str, known: Iterable[str]) -> str:
    near = difflib.get_close_matches(name, list(known), 3)
    return f" Did you mean {' or '.join(near)}?" if near else ""


def described(error: BaseException) -> str:
    """An exception with the last line of the user's that it passed through."""
    from s2s.host.origin import package_of

    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        file, line, text, message = error.filename, error.lineno, error.text, error.msg
    else:
        frames = traceback.extract_tb(error.__traceback__)
        foreign = [f for f in frames if package_of(f.filename) not in ("", "click", "s2s_cli")]
        users = [f for f in foreign if os.path.dirname(f.filename) != os.path.dirname(__file__)]
        message = "\n".join(str(error).strip().splitlines()[:12])
        if not users:
            return f"{type(error).__name__}: {message}"
        file, line, text = users[-1].filename, users[-1].lineno or 0, users[-1].line
    return f"{file}:{line}: {type(error).__name__}: {message}" + (f"\n    {text.strip()}" if text else "")


@contextlib.contextmanager
def reported(doing: str = "") -> Iterator[None]:
    """Turns whatever is raised into a `Failure`, unless `S2S_TRACEBACK` asks for the whole story."""
    try:
        yield
    except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
        raise
    except (Exception, SystemExit) as error:
        if os.environ.get("S2S_TRACEBACK", "0") not in ("", "0"):
            raise
        from s2s.errors import Error

        text = str(error) if isinstance(error, Error) else described(error)
        raise Failure(f"{doing}\n{text}" if doing else text) from None
