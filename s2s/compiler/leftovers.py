"""Numba releases nothing when it raises, so a derivative that fails would keep its saved values for good."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from s2s.analysis.visible import visible
from s2s.checkpoint.allowance import tidily
from s2s.compiler.pipeline import Primal
from s2s.emit.module import Module
from s2s.ir.nodes import Raise
from s2s.ir.walk import walk

_SAVING = frozenset({"new_tape", "new_lanes", "scratch"})


def needs_tidying(primal: Primal, module: Module) -> bool:
    """A call that saves nothing and has no `raise` of its own is spared the cost."""
    raises = any(isinstance(s, Raise) for function in primal.program.values() for s in walk(function.body))
    saves = not _SAVING.isdisjoint(module.globals)
    return (raises or saves) and visible(primal.program, primal.root).unknown is None


def tidied(entry: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: tidily(entry, args)
