"""Refuses a cache of results that is written by hand, whose hit would give a constant.

if not np.array_equal(x, self.last_x):
    self.last_x, self.last_value = x.copy(), expensive(x)
return self.last_value
"""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

import numpy as np

from s2s.compiler.arguments import leaves
from s2s.errors import Error
from s2s.host.origin import located
from s2s.host.reach import touches

if TYPE_CHECKING:
    from s2s.host.level import Level


def check_comparison(level: Level, a: Any, b: Any, whole: bool) -> None:
    """Refuse a test that finds a whole argument equal to a constant. `whole` tells that it is not elementwise."""
    if touches(level, (b,)):
        a, b = b, a
    if type(b) in (tuple, list) and all(isinstance(item, float) for item in b):
        b = np.array(b) if not touches(level, (b,)) else None
    if type(b) is not np.ndarray or b.dtype.kind != "f" or not b.size or touches(level, (b,)):
        return
    if any(x.shape == b.shape and np.array_equal(x, b) for x in level.arguments) and touches(level, (a,)):
        usual = not b.any() if whole else b.min() == b.max()  # as in a test for a special case, or for a bound
        if not usual and type(a) in (np.ndarray, tuple, list) and np.shape(a) == b.shape and np.array_equal(a, b):
            _refuse(level, "an active argument")


def check_recall(level: Level, a: Any, b: Any) -> None:
    """Refuse one of the tests of `recalls_in`, if it finds active numbers equal to constants."""
    numbers = [*leaves(a), *leaves(b)]
    if all(isinstance(each, (int, float, str, np.number)) for each in numbers) and np.all(a == b):
        if touches(level, (a,)) != touches(level, (b,)):
            _refuse(level, "an active number")


def _refuse(level: Level, what: str) -> None:
    error = Error(
        f"{what} is found equal to a stored copy of it, as in a cache of results",
        "A result from an earlier call has no derivative, so skip the cache here. If this is no cache, "
        "compare s2s.stop_gradient(x).",
    )
    if (span := located(error).span) is None or not span.text.startswith("assert "):
        raise level.refuse(error)


def recalls_in(function: ast.AST) -> list[ast.AST]:
    """The tests `k == kept` and `k != kept` of a function that also assigns `kept = k`, where `kept` outlasts it."""
    nodes, kept = list(ast.walk(function)), set()
    tests = [node for node in nodes if isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.Eq, ast.NotEq))]
    outer = {name for node in nodes if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names}
    for node in (node for node in nodes if tests and isinstance(node, ast.Assign)):
        for target in node.targets:
            pairs = [(target, node.value)]
            if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                pairs += zip(target.elts, node.value.elts, strict=False)
            for place, value in pairs:
                lasts = place.id in outer if isinstance(place, ast.Name) else not isinstance(place, ast.Tuple)
                if lasts and any(isinstance(part, ast.Name) for part in ast.walk(value)):
                    kept.add(frozenset(map(_spelling, (place, value))))
    return [test for test in tests if frozenset(map(_spelling, (test.left, test.comparators[0]))) in kept]


def _spelling(node: ast.expr) -> str:
    is_cast = isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("float", "tuple") and len(node.args) == 1
    return ast.unparse(node.args[0] if is_cast else node)  # type: ignore[attr-defined]
