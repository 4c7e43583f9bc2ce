"""Short ways to build gast nodes."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import gast

Node = Any

_LOAD = gast.Load()


def name(text: str) -> Node:
    return gast.Name(text, _LOAD, None, None)


def attribute(owner: Node, *members: str) -> Node:
    for member in members:
        owner = gast.Attribute(owner, member, _LOAD)
    return owner


def call(function: Node, *args: Node, **keywords: Node) -> Node:
    return gast.Call(function, list(args), [gast.keyword(key, value) for key, value in keywords.items()])


def literal(value: Any) -> Node:
    """A negative number is a negation, or `(-2) ** x` would print as `-2 ** x`."""
    if type(value) in (int, float) and str(value).startswith("-"):
        return gast.UnaryOp(gast.USub(), literal(-value))
    return gast.Constant(value, None)


def tuple_of(items: Iterable[Node]) -> Node:
    return gast.Tuple(list(items), _LOAD)


def one_or_tuple(items: Iterable[Node]) -> Node:
    items = list(items)
    return items[0] if len(items) == 1 else tuple_of(items)


def subscript(owner: Node, index: Node) -> Node:
    return gast.Subscript(owner, index, _LOAD)


def assign(target: Node, value: Node) -> Node:
    return gast.Assign([target], value, None)


def identifier(hint: str, fallback: str) -> str:
    """A hint as a name that Python accepts."""
    text = unicodedata.normalize("NFKC", hint)
    if not text.isidentifier():
        text = "".join(letter for letter in re.sub(r"#\d*", "", text) if f"_{letter}".isidentifier()) or fallback
    return text if text.isidentifier() and not keyword.iskeyword(text) else f"_{text}"


def unused(wanted: str, taken: Any, tried: dict[str, int] | None = None) -> str:
    """`tried` remembers how far the count has come for each name, where many want the same."""
    tried = {} if tried is None else tried
    candidate, count = wanted, tried.get(wanted, 1)
    while candidate in taken:
        count += 1
        candidate = f"{wanted}_{count}"
    tried[wanted] = count
    return candidate
