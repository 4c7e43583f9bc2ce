"""A checkpointed gradient as one module that runs: the sweeps of every loop, and a table that describes them."""

from __future__ import annotations

import dataclasses
import os
from typing import Any

from s2s.compiler.checkpointed import Checkpointed, checkpointed
from s2s.compiler.gradients import Argnums, Gradient, gradient_module
from s2s.compiler.pipeline import Mode, Primal
from s2s.compiler.spelling import spelt_type
from s2s.emit.module import Module, emit
from s2s.errors import Error, Span
from s2s.ir.nodes import Function, Symbol
from s2s.ir.walk import rewrite

_MADE_ON_LOADING = ("span", "refusal", "interpreted", "steps")


def bounded_module(primal: Primal, argnums: Argnums, ordinary: Gradient, mode: Mode, memory: int) -> Module:
    adjoints = checkpointed(ordinary.adjoints, primal.root, mode, False)
    gradient = gradient_module(primal, argnums, False, mode, adjoints)
    if not adjoints.loops:
        return ordinary.module
    program, entry = dict(gradient.program), list(gradient.program)[-1]
    roots, tables = [entry], list[tuple[Any, list[Any]]]()

    def gather(owner: Checkpointed) -> list[int]:
        """Adds an adjoint's loops to the tables, inner ones first, and gives their places there."""
        places = []
        for versions in owner.versions:
            made = []
            for split in (False, True)[: 1 + versions.splits]:
                functions, pair, kinds, inner = versions.finished(split)
                own = _apart(functions)
                program.update({own[symbol]: _calling(function, own) for symbol, function in functions.items()})
                roots.extend((own[pair.forward], own[pair.reverse]))
                made.append((len(roots) - 2, pair.kept, kinds, gather(inner) if inner else []))
            places.append(len(tables))
            tables.append((versions.loop, made))
        return places

    outermost = gather(adjoints)
    module = emit(program, roots, mode.tuned)
    text = module.text.replace(f"def {module.entries[0]}(", f"def {module.entries[0]}_sweeps(")
    lines = [line for k, table in enumerate(tables) for line in _table(k, *table, module.entries)]
    listed = ", ".join(f"LOOP_{k}" for k in outermost)
    lines.append(f"{module.entries[0]} = under_ceiling({memory:_}, {module.entries[0]}_sweeps, [{listed}])")
    text = _importing(_importing(text, "numba", "types"), "s2s.runtime", "described_loop", "under_ceiling")
    text = _importing(text, "s2s.runtime", *["TAPE"] * any("TAPE" in line for line in lines))
    text += "\n\n" + "\n".join(lines) + "\n"
    return dataclasses.replace(module, text=text, entries=module.entries[:1], sites=())


def _importing(text: str, module: str, *names: str) -> str:
    """The text, with more names in its import from a module."""
    start = f"from {module} import "
    line = next(line for line in text.splitlines() if line.startswith(start))
    return text.replace(line, start + ", ".join(sorted({*line.removeprefix(start).split(", "), *names})), 1)


def _apart(functions: dict[Symbol, Function]) -> dict[Symbol, Symbol]:
    """Two loops may have pruned one callee in different ways."""
    return {symbol: Symbol(symbol.name) for symbol in functions}


def _calling(function: Function, own: dict[Symbol, Symbol]) -> Function:
    def change(statement: Any) -> list[Any] | None:
        callee = getattr(statement, "function", None)
        return None if callee is None else [dataclasses.replace(statement, function=own[callee])]

    return dataclasses.replace(function, body=rewrite(function.body, change))


def _table(number: int, loop: Any, made: list[Any], names: tuple[str, ...]) -> list[str]:
    lines = [f"LOOP_{number} = described_loop(", f"    place={_place(loop.span)!r},"]
    if (refusal := loop.refusal) is not None:
        lines.append(f"    refusal={(refusal.cause, refusal.remedy, _place(refusal.span))!r},")
    fields = (field.name for field in dataclasses.fields(loop) if field.name not in _MADE_ON_LOADING)
    lines += [f"    {name}={getattr(loop, name)!r}," for name in fields]
    lines.append("    versions=[  # the sweeps, their types, what the reverse keeps, and the loops within")
    for first, kept, kinds, inner in made:
        lines += ["        (", f"            ({names[first]}, {names[first + 1]}),"]
        lines += [f"            [{', '.join(_spelt(kind, loop.span) for kind in given)}]," for given in kinds]
        lines += [f"            {kept!r},", f"            [{', '.join(f'LOOP_{k}' for k in inner)}],", "        ),"]
    return [*lines, "    ],", ")"]


def _place(span: Span | None) -> tuple[str, int]:
    return ("", 0) if span is None else (os.path.basename(span.file), span.line)


def _spelt(kind: Any, span: Span | None) -> str:
    try:
        return spelt_type(kind)
    except Error as error:
        raise Error(f"{error.cause}, which this loop uses", "Use s2s.grad with memory=.", span) from None
