"""Numba's reading of Python's bytecode."""

from __future__ import annotations

from typing import Any

from numba.core import analysis, bytecode, interpreter, ir

BYTECODE_IR = ir


def bytecode_blocks(function: Any) -> tuple[dict[int, Any], Any]:
    """A Python function's bytecode as blocks of `BYTECODE_IR`, by label, and the graph of the jumps between them."""
    identity = bytecode.FunctionIdentity.from_function(function)
    blocks = interpreter.Interpreter(identity).interpret(bytecode.ByteCode(identity)).blocks
    graph = analysis.compute_cfg_from_blocks(blocks)
    blocks = {label: blocks[label] for label in graph.nodes()}
    for label in sorted(blocks, reverse=True):  # a long jump lands on a block of mere copies, which joins the next
        if label not in blocks:
            continue
        *body, end = blocks[label].body
        copies = isinstance(end, ir.Jump) and all(isinstance(getattr(s, "value", None), ir.Var) for s in body)
        if copies and end is not None and end.target != label and len(list(graph.predecessors(end.target))) == 1:
            blocks[label].body[-1:] = blocks.pop(end.target).body
    return blocks, analysis.compute_cfg_from_blocks(blocks)
