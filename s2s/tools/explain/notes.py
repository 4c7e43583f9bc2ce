"""What each part of `explain` gives, and the words for values: only names that the user wrote."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from s2s.errors import Span
from s2s.ir import ops
from s2s.ir.nodes import Apply, Form, Var
from s2s.tools.explain.listing import words


@dataclass(frozen=True)
class Note:
    span: Span | None
    kind: str  # "active", "saved", "recomputed", "loop", "parallel" or "ends"
    text: str


def _is_written(name: str, span: Span | None, whole_file: bool = False) -> bool:
    """Whether the user wrote a name at this line, or the tuple whose field it is.

    Our array functions are inlined with the line of their call, so a variable of theirs looks like one of the user's.
    """
    if span is None or not name.isidentifier():
        return False
    written = words(span, whole_file)
    return written is None or any(name[:k] in written for k, letter in enumerate(f"{name}_") if letter == "_")


def is_users(value: Any, span: Span | None) -> bool:
    """Whether it is a variable with a name that the user gave, where a statement at this line sets or reads it."""
    return isinstance(value, Var) and not value.temporary and _is_written(value.name, span)


def array_name(array: Any, span: Span | None) -> str:
    """Empty if it is none of the user's. In an inlined function, an array has the name that the caller gave it."""
    return array.name if _is_written(array.name, span, whole_file=True) else ""


def call_name(applied: Any, span: Span | None) -> str:
    """The function that the user's source calls for an operation. Empty if the source spells it in another way."""
    return applied.op.target.__name__ if is_call(applied) and _is_written(applied.op.target.__name__, span) else ""


def is_call(applied: Any) -> bool:
    if not (isinstance(applied, Apply) and applied.op.form is Form.CALL and hasattr(applied.op.target, "__name__")):
        return False
    home = str(getattr(applied.op.target, "__module__", None) or "numpy")
    return home.partition(".")[0] not in ("_operator", "operator", "s2s")


def described(value: Any, defined: dict[Var, Any], span: Span | None) -> str:
    """A value as its user would know it."""
    if is_users(value, span):
        return f"`{value.name}`"
    source: Any = defined.get(value)
    if ops.is_op(source, ops.LOAD) and (name := array_name(source.args[0], span)):
        return f"an element of `{name}`"
    return f"the result of `{name}`" if (name := call_name(source, span)) else "an intermediate value"
