"""Imports point one way: a package imports only those that stand before it."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1] / "s2s"
LAYERS = [
    "errors", "settings", "collector", "limits", "numba_internals", "cuda_adapter", "device_arrays", "runtime",
    "checkpoint", "ir", "rules", "frontend", "analysis", "optimize", "differentiate", "emit",
    "backends", "compiler", "host", "api", "tools", "interop", "derived", "_public", "__init__",
]  # fmt: skip


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    wrong = []
    for path in ROOT.rglob("*.py"):
        own = LAYERS.index(path.relative_to(ROOT).parts[0].removesuffix(".py"))
        for name in imports(path):
            package, layer, *_ = *name.split("."), "__init__"
            if package == "s2s_cli" or (package == "s2s" and (layer not in LAYERS or LAYERS.index(layer) > own)):
                wrong.append(f"{path.relative_to(ROOT)} imports {name}")
    assert wrong == []
