"""Which parts of our runtime a generated module may import, and the source of those that it must copy."""

from __future__ import annotations

import ast
import hashlib
import importlib
import importlib.util
from pathlib import Path
from typing import Any

from s2s.runtime import stored
from s2s.tools.stored.units import Imported

KEPT = {
    "s2s": ("Error",),
    "s2s.runtime.stored": tuple(stored.__all__),
    "s2s.runtime": (
        "TAPE", "add_any_order", "atomic_add", "atomic_take", "check_extent", "chunk_start", "common_extent",
        "convert", "cos", "exp", "lane", "log", "new_lanes", "new_tape", "nonzero", "open_lane", "overlap",
        "placeholder", "pop", "push", "rewind", "run_chunks", "scale", "scratch", "scratch_zeros", "select", "sin",
        "tanh", "thread_count", "unsigned", "described_loop", "reverse_loop", "run_loop", "under_ceiling",
    ),
}  # fmt: skip
"""Committed modules import these, so every later release must keep them. Any other helper is copied in."""

_PLAIN = {
    ("s2s.errors", "Error"): Imported("builtins", "TypeError"),
    ("s2s.runtime.pool", "scratch"): Imported("numpy", "empty"),  # a library should not hold on to idle memory
    ("s2s.runtime.pool", "scratch_zeros"): Imported("numpy", "zeros"),
}


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == "s2s"


def import_for(module: str, member: str, standalone: bool) -> Imported | None:
    """What a generated module imports for one of our names. None if it needs a copy."""
    if standalone:
        return _PLAIN.get((module, member))
    for home, names in KEPT.items():
        if member in names and _value(home, member) is _value(module, member):
            return Imported(home, member)
    return None


def _value(module: str, member: str) -> Any:
    return getattr(importlib.import_module(module), member, None)


def source_of(module: str) -> str:
    spec = importlib.util.find_spec(module)
    assert spec is not None and spec.origin is not None
    text = Path(spec.origin).read_text(encoding="utf-8")
    return ast.unparse(ast.fix_missing_locations(_Bare(text).visit(ast.parse(text))))


class _Bare(ast.NodeTransformer):
    """Drops docstrings and annotations, and keeps the copy's native symbols apart from those of any other release."""

    def __init__(self, text: str) -> None:
        self.suffix = hashlib.sha256(text.encode()).hexdigest()[:8]

    def generic_visit(self, node: Any) -> Any:
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        if isinstance(node, ast.arg):
            node.annotation = None
        if isinstance(node, ast.ClassDef):  # a dataclass needs its fields declared
            for field in (s for s in node.body if isinstance(s, ast.AnnAssign)):
                field.annotation, field.simple = ast.Name("object", ast.Load()), 2
        super().generic_visit(node)
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)) and not node.body:
            node.body = [ast.Pass()]
        return node

    def visit_Expr(self, node: ast.Expr) -> Any:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        self.generic_visit(node)
        return node if node.simple == 2 else ast.Assign([node.target], node.value) if node.value else None

    def visit_Constant(self, node: ast.Constant) -> Any:
        is_symbol = isinstance(node.value, str) and node.value.startswith("s2s_")
        return ast.Constant(f"s2s_{self.suffix}{node.value[3:]!s}") if is_symbol else node  # type: ignore[index]
