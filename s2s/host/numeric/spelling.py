"""Keeps the user's names apart from those that a translation brings.

times = max(times, 1.0)     =>     own_times = max(finite(own_times), finite(1.0))
"""

from __future__ import annotations

import ast
from typing import Any

from s2s.host.numeric.guards import GUARDS

_OWN = "own_"
_NAMES = frozenset({*GUARDS, *"np math tick float int len abs min max range zip enumerate OverflowError".split()})
_PREFIXES = (_OWN, "input_", "function_", "outside_", "collected_")


def escaped(name: str) -> str:
    return _OWN + name if name in _NAMES or name.startswith(_PREFIXES) else name


def original(name: str) -> str:
    return name.removeprefix(_OWN)


def escaped_in(tree: Any) -> Any:
    """A function, with each name escaped in place."""
    for node in set(ast.walk(tree)):
        for kind, field in ((ast.Name, "id"), (ast.arg, "arg"), (ast.FunctionDef, "name")):
            if isinstance(node, kind):
                setattr(node, field, escaped(getattr(node, field)))
    return tree
