"""What each command does."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import click

import s2s
from s2s.api.derivation import derive, derive_tangent
from s2s.api.kernel_derivation import is_kernel
from s2s.backends import cache_folder
from s2s.checkpoint.sizes import parse_size
from s2s.compiler.pipeline import Mode
from s2s.numba_internals import is_jitted
from s2s.tools.explain import page
from s2s.tools.explain.gather import explanation_for
from s2s.tools.explain.kernels import kernel_explanation
from s2s.tools.kernels import Typed, is_launchable
from s2s.tools.stored.module import MARK, Request, foreign_imports, generate
from s2s.tools.text import in_bytes

from . import files, terminal
from .calls import Call, calls
from .failures import BadUsage, Failure, described


def _calls(targets: Any, inputs: Any, wrt: Any, launch: Any, types: Any = (), ceiling: int | None = None) -> list[Call]:
    """A `ceiling` is one that is to show in what the command writes."""
    with terminal.progress(f"Importing {', '.join(targets)}"):
        found = calls(targets, types, inputs, wrt, launch)
    for call in found:
        if ceiling is not None and not is_jitted(call.function):
            raise BadUsage(f"here --memory is for functions with @njit, and `{call.target.name}` is not one.")
    return found


def _ceiling(memory: str | None, mode: str = "reverse") -> int | None:
    if memory is not None and mode == "forward":
        raise BadUsage("forward mode saves nothing, so --memory is for reverse mode only.")
    try:
        return parse_size(memory)
    except s2s.Error as error:
        raise BadUsage(f"--memory {memory!r} is not a size. {error.remedy}") from None


def gen(
    output: Path | None, standalone: bool, check: bool, mode: str, gpu: bool, memory: str | None, **options: Any
) -> None:
    ceiling = _ceiling(memory, mode)
    if standalone and ceiling is not None:
        raise BadUsage("the schedule that meets a ceiling is part of s2s, so --memory cannot go with --standalone.")
    output = None if output == Path("-") else output
    if check and output is None:
        raise BadUsage("--check needs the file to compare with. Give it with -o.")
    before = files.existing(output, MARK) if output else None
    found = _calls(**options, ceiling=ceiling)
    with terminal.progress("Differentiating"):
        requests = [
            Request(c.target.name, c.target.origin, c.function, c.signatures(), c.argnums, gpu, ceiling) for c in found
        ]
        text = generate(requests, standalone, mode == "forward")
    if output is None:
        terminal.code(text)
    elif check and not files.is_current(before, text):
        raise Failure(f"{output} is {'stale' if before else 'missing'}. Run the same command without --check.")
    else:
        terminal.note(f"Wrote {output}" if files.write(output, text, MARK) else f"{output} is up to date.")
    if not check and (needed := foreign_imports(text)):
        terminal.note(f"It imports from {', '.join(needed)}, which must be importable where it is used.")


def show(mode: str, tuned: bool, gpu: bool, memory: str | None, **options: Any) -> None:
    texts, ceiling = [], _ceiling(memory, mode)
    for call in _calls(**options, ceiling=ceiling):
        with terminal.progress(f"Differentiating {call.target.name}"):
            texts += _sources(call, mode == "forward", Mode(tuned), gpu, ceiling)
    terminal.code("\n\n".join(texts))


def _sources(call: Call, forward: bool, mode: Mode, gpu: bool, memory: int | None) -> list[str]:
    f, argnums = call.function, call.argnums
    if is_launchable(f):
        return [Typed.of(f, kinds, gpu).derive(argnums, mode, forward).module.text for kinds in call.signatures()]
    if call.inputs and not is_jitted(f):
        direction: Any = {"mode": s2s.Forward} if forward else {}
        options = {"argnums": argnums, "tuned": mode.tuned, **direction}
        return [s2s.source(f, *args, **options, **kwargs) for args, kwargs in call.inputs]
    if is_kernel(f):
        raise BadUsage(f"`{call.target.name}` is a device function. Give its arguments with --inputs.")
    make: Any = derive_tangent if forward else functools.partial(derive, memory=memory)
    return [make(f, kinds, argnums, mode).module.text for kinds in call.signatures()]


def _explanations(call: Call, gpu: bool, memory: int | None) -> list[Any]:
    f, signatures = call.function, call.signatures()
    if is_launchable(f):
        return [kernel_explanation(Typed.of(f, kinds, gpu), call.argnums) for kinds in signatures]
    if call.inputs:
        return [s2s.explain(f, *args, argnums=call.argnums, memory=memory, **kwargs) for args, kwargs in call.inputs]
    return [explanation_for(f, kinds, call.argnums) for kinds in signatures]


def explain(html: Path | None, output: Path | None, gpu: bool, memory: str | None, **options: Any) -> None:
    found, ceiling = [], _ceiling(memory)
    if ceiling is not None and not options["inputs"]:
        raise BadUsage("what a ceiling costs depends on the values. Give --inputs with --memory.")
    for call in _calls(**options, ceiling=ceiling):
        with terminal.progress(f"Explaining {call.target.name}"):
            found += [explanation.content for explanation in _explanations(call, gpu, ceiling)]
    path = output or html
    if path is None:
        return terminal.rows([row for each in found for row in (("", "", ""), *each.rows())][1:])
    path = Path(f"{found[0].name}.html") if path == Path("") else path
    if path == Path("-"):
        return terminal.code(page.document(found))
    files.write(path, page.document(found), page.MARK)
    terminal.note(f"Wrote {path}")


def check(rtol: float | None, memory: str | None, **options: Any) -> None:
    ceiling = _ceiling(memory)
    if not options["inputs"]:
        raise BadUsage("a check needs values. Give --inputs model.py:inputs, or --inputs data.npz.")
    failed = False
    for call in _calls(**options):
        if is_launchable(call.function) and not options["launch"]:
            raise BadUsage(f"`{call.target.name}` is a kernel. Say how to launch it with --launch.")
        for args, kwargs in call.inputs:
            try:
                with terminal.progress(f"Checking {call.target.name}"):
                    report = s2s.check_grad(
                        call.function, *args, argnums=call.argnums, rtol=rtol, memory=ceiling, **kwargs
                    )
                terminal.say(str(report), "green")
            except Exception as error:  # the other targets are still checked
                failed = True
                ours = isinstance(error, s2s.Error)
                terminal.error(str(error) if ours else f"`{call.target.name}` failed.\n{described(error)}")
    if failed:
        raise click.exceptions.Exit(1)


def cache(action: str) -> None:
    found, folder = cache_folder.files(), cache_folder.location()
    size = f"{len(found)} file{'s' * (len(found) != 1)}, {in_bytes(sum(size for _, size in found))}"
    if action == "clear":
        cache_folder.clear()
        return terminal.say(f"Removed {size} from {folder}")
    terminal.say(f"folder  {folder}\nholds   {size}\nlimit   {cache_folder.MOST_BYTES >> 20} MiB")
    try:
        if folder.exists():
            cache_folder.private_folder()
    except OSError as error:
        terminal.say(f"unused  {error.strerror or error}", "red")
