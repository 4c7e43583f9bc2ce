"""What each part of `explain` gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from s2s.errors import Span
from s2s.ir import ops
from s2s.ir.nodes import Apply, Form, Var


@dataclass(frozen=True)
class Note:
    span: Span | None
    kind: str  # "active", "saved", "recomputed", "loop", "parallel" or "ends"
    text: str


def is_users(value: Any) -> bool:
    """Whether it is a variable with a name that the user gave. The front end puts a # in those that it makes up."""
    return isinstance(value, Var) and value.name.isidentifier() and not value.temporary


def described(value: Any, defined: dict[Var, Any]) -> str:
    """A value as its user would know it."""
    if is_users(value):
        return f"`{value.name}`"
    source = defined.get(value)
    if ops.is_op(source, ops.LOAD) and source.args[0].name:  # type: ignore[union-attr]
        return f"an element of `{source.args[0].name}`"  # type: ignore[union-attr]
    if isinstance(source, Apply) and is_named_call(source):
        return f"the result of `{source.op.target.__name__}`"
    return "an intermediate value"


def is_named_call(applied: Apply) -> bool:
    """Whether the user's source spells the operation as a call."""
    home = str(getattr(applied.op.target, "__module__", None) or "numpy")
    named = applied.op.form is Form.CALL and hasattr(applied.op.target, "__name__")
    return named and home.partition(".")[0] not in ("_operator", "operator", "s2s")
