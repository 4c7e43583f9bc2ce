"""What the reverse sweep computes again, and how it takes each loop."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from s2s.errors import Span
from s2s.ir import ops
from s2s.ir.nodes import Assign, Call, For, Program, While
from s2s.ir.types import is_float
from s2s.ir.walk import blocks, targets, walk
from s2s.tools.explain.notes import Note, array_name, call_name, is_users

_FUSED = "its adjoint runs in the same pass, because the adjoint of each iteration is known at once"
_REPLAYED = "each iteration runs again just before it is reversed, so that its values need not be saved"
_BACKWARDS = "it is reversed from last to first"
_ANY_ORDER = "its iterations are independent, so they are reversed in any order"


def recomputed(primal: Program, program: Program) -> list[Note]:
    """Found by comparing the statements of each line in the primal with those of its reverse."""
    own: dict[Span | None, set[str]] = defaultdict(set)
    arrays = set[str]()
    for statement in (s for function in primal.values() for s in walk(function.body)):
        own[statement.at.span].update(_labels(statement))
        arrays.update(var.name for var in targets(statement))
    arrays.update(param.name for function in primal.values() for param in function.params)
    found: dict[Span | None, dict[str, None]] = defaultdict(dict)

    def visit(block: Any, in_reverse: bool) -> None:
        for statement in block:
            if (in_reverse or statement.at.derived) and (span := statement.at.span):
                source = statement.value.args[0] if ops.is_op(ops.applied(statement), ops.LOAD) else None
                restored = (
                    source is not None and source.name not in arrays or ops.is_op(ops.applied(statement), ops.POP)
                )
                labels = [] if restored else [label for label in _labels(statement) if label in own[span]]
                found[span].update(dict.fromkeys(labels[:1]))
            for inner in blocks(statement):
                visit(inner, in_reverse or statement.at.derived)

    for function in program.values():
        visit(function.body, False)
    notes = []
    for span, labels in found.items():
        values = [label for label in labels if not label.startswith("[")]
        read = [f"`{label[1:]}`" for label in labels if label.startswith("[")]
        parts = [f"{', '.join(values)}, from what is still at hand"] * bool(values)
        parts += [f"{', '.join(read)} {'is' if len(read) == 1 else 'are'} read again, and still the same"] * bool(read)
        notes += [Note(span, "recomputed", "; ".join(parts))] * bool(parts)
    return notes


def _labels(statement: Any) -> list[str]:
    applied = ops.applied(statement)
    if not isinstance(statement, Assign) or applied is None or not is_float(statement.target.type):
        return []
    span = statement.at.span
    labels = [f"`{statement.target.name}`"] * is_users(statement.target, span)
    if applied.op is ops.LOAD and (name := array_name(applied.args[0], span)):
        return [*labels, f"[{name}"]
    return [*labels, f"`{name}(...)`"] if (name := call_name(applied, span)) else labels


def loops(program: Program) -> list[Note]:
    """Of the outermost loop that is fused or replayed, and of any other that is reversed."""
    notes: dict[Span | None, Note] = {}

    def has(loop: Any, derived: bool) -> bool:
        found = (s for s in walk(loop.body) if s.at.derived is derived and s.at.span is not None)
        return any(_adds_adjoint(s) if derived else isinstance(s, Call) or ops.applied(s) for s in found)

    def visit(block: Any, told: bool) -> None:
        for statement in block:
            text = ""
            if isinstance(statement, For) and statement.at.derived:
                replayed = not told and has(statement, False)
                text = _REPLAYED if replayed else "" if told else _BACKWARDS if statement.backwards else _ANY_ORDER
            elif isinstance(statement, (For, While)) and not told and has(statement, True):
                text = _FUSED
            if text and statement.at.span is not None:
                notes.setdefault(statement.at.span, Note(statement.at.span, "loop", text))
            for inner in blocks(statement):
                visit(inner, told or text in (_FUSED, _REPLAYED))

    for function in program.values():
        visit(function.body, False)
    return list(notes.values())


def _adds_adjoint(statement: Any) -> bool:
    if isinstance(statement, Call):
        return statement.function.name.endswith("_reverse")
    written = getattr(statement, "array", None) or getattr(statement, "target", None)
    return (
        written is not None
        and written.name.startswith("d_")
        and (hasattr(statement, "array") or is_float(written.type))
    )
