"""What a second run of some code would show to the world outside."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from numba import types

from s2s.ir import ops
from s2s.ir.nodes import Apply, For, Form, Function, Program, Stmt, Symbol
from s2s.ir.walk import reachable, rewrite, walk

_HARMLESS = ("numba", "scipy", "s2s")  # what compiled code can call in these only computes


@dataclass(frozen=True)
class Visible:
    prints: bool = False
    draws: bool = False  # from a global stream
    unknown: Stmt | None = None  # an operation that may do anything

    @property
    def culprit(self) -> str:
        target = ops.applied(self.unknown).op.target  # type: ignore[arg-type, union-attr]
        return f".{target}" if isinstance(target, str) else getattr(target, "__name__", type(target).__name__)


def visible(program: Program, root: Symbol) -> Visible:
    found = Visible()
    for function in reachable(program, [root]).values():
        for statement in walk(function.body):
            kind = _kind(ops.applied(statement))
            if kind == "unknown":
                found = replace(found, unknown=found.unknown or statement)
            elif kind:
                found = replace(found, **{kind: True})  # type: ignore[arg-type]
    return found


def _kind(applied: Apply | None) -> str:
    if applied is None or not applied.op.external or applied.op in (ops.THREAD_ID, ops.THREAD_COUNT):
        return ""
    target = applied.op.target
    if applied.op.form is Form.METHOD:  # a generator's state is in the generator
        return "" if isinstance(applied.args[0].type, types.NumPyRandomGeneratorType) else "unknown"
    if target is print:
        return "prints"
    module = getattr(target, "__module__", None) or type(getattr(target, "__self__", None)).__module__
    if module in ("random", "_random") or module.startswith("numpy.random"):
        return "draws"
    return "" if module.partition(".")[0] in _HARMLESS and not hasattr(target, "py_func") else "unknown"


def with_ordered_draws(program: Program) -> dict[Symbol, Function]:
    """A parallel loop that draws runs on one thread, since only the caller's stream can be put back."""
    drawing = {symbol for symbol in program if visible(program, symbol).draws}

    def draws(statement: Stmt) -> bool:
        return _kind(ops.applied(statement)) == "draws" or getattr(statement, "function", None) in drawing

    def change(loop: Any) -> list[Stmt] | None:
        parallel = isinstance(loop, For) and loop.parallel
        return [replace(loop, parallel=False)] if parallel and any(map(draws, walk(loop.body))) else None

    return {s: replace(f, body=rewrite(f.body, change)) if s in drawing else f for s, f in program.items()}
