"""A dense Jacobian: by columns or by rows, whichever are fewer, and then cut into a block for each pair of leaves."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from s2s.api.layouts import Layout, check_complex, dtype_of
from s2s.api.linear_maps import Compiled, Recorded
from s2s.api.products import vjp
from s2s.errors import Error, Span
from s2s.host import trees
from s2s.host.arithmetic import is_float
from s2s.host.origin import located, name_of
from s2s.runtime.system import memory_limit

_COLUMNS_FOR_A_ROW = 3  # a compiled sweep shares its primal between several columns, and saves nothing
_SURELY_FITS = 1 << 27


def dense_jacobian(f: Any, compiled: Compiled | None, record: Callable[[], Recorded], one: bool) -> Any:
    """With `one`, there is one active argument, which stands in no tuple."""
    if compiled and _goes_forward(f, compiled):
        return in_blocks(_by_sweeps(f, compiled), compiled.inputs, compiled.outputs, one)
    tape = record()
    return in_blocks(_from_tape(f, tape), tape.inputs, tape.outputs, one)


def in_blocks(matrix: np.ndarray, inputs: Layout, outputs: Any, one: bool) -> Any:
    def blocks(out: Any, rows: slice) -> Any:
        tree = inputs.filled([_block(matrix[rows, inputs.spans[k]], out, wrt) for k, wrt in enumerate(inputs.leaves)])
        return tree[0] if one else tree

    return outputs.filled(list(map(blocks, outputs.leaves, outputs.spans)))


def _goes_forward(f: Any, compiled: Compiled) -> bool:
    inputs, source = compiled.inputs, compiled.source
    if inputs.is_complex or not compiled.can_push(inputs.size):
        return False
    if inputs.size <= source.width and not source.gives_one_number:
        return True
    size = 1 if source.gives_one_number else compiled.result_size()
    if size is not None:
        _check_size(f, size, inputs.size, inputs.dtype)
    return size is None or inputs.size <= _COLUMNS_FOR_A_ROW * size or not source.has_rules(forward=False)


def _by_sweeps(f: Any, compiled: Compiled) -> np.ndarray:
    count, columns = compiled.inputs.size, np.empty(0)
    for start, rows in compiled.sweeps(count):
        if len(rows) == count:
            return rows.T
        if not start:
            columns = _new(f, compiled.inputs, compiled.outputs, "F").T  # type: ignore[arg-type]
        columns[start : start + len(rows)] = rows
    return columns.T


def _from_tape(f: Any, tape: Recorded) -> np.ndarray:
    inputs, outputs = tape.inputs, tape.outputs
    check_complex(f, inputs, outputs)
    forward = tape.can_push and not inputs.is_complex and (inputs.size < outputs.size or not tape.can_pull)
    if not forward and not tape.can_pull:
        raise located(Error("a Jacobian in complex arguments needs reverse mode", "Give each custom rule s2s.defvjp."))
    matrix = _new(f, inputs, outputs, "F" if forward else "C")
    lines, apply = (matrix.T, tape.push) if forward else (matrix, tape.pull)
    for k in range(len(lines) if matrix.size else 0):
        apply(np.eye(1, len(lines), k), lines[k : k + 1])
    return matrix


def _new(f: Any, inputs: Layout, outputs: Layout, order: Any) -> np.ndarray:
    _check_size(f, outputs.size, inputs.size, dtype_of(inputs, outputs))
    return np.empty((outputs.size, inputs.size), dtype_of(inputs, outputs), order)


def _block(part: np.ndarray, out: Any, wrt: Any) -> Any:
    dtype = np.result_type(wrt, *[np.complex64] * np.iscomplexobj(out))
    block = (part if dtype.kind == "c" else part.real).reshape(np.shape(out) + np.shape(wrt))
    if not (isinstance(out, np.ndarray) or isinstance(wrt, np.ndarray)):
        return dtype.type(block) if isinstance(wrt, np.generic) else block.item()
    return block.astype(dtype, "K" if block.flags.forc else "C", copy=False)


def _check_size(f: Any, rows: int, columns: int, dtype: np.dtype[Any]) -> None:
    size = rows * columns * dtype.itemsize
    if size > _SURELY_FITS and size > (limit := memory_limit()):
        cause = f"a dense matrix of {rows:,} by {columns:,} derivatives of `{name_of(f)}` takes {size / 1e9:,.1f} GB"
        remedy = "Pass the pattern of its nonzeros as sparsity=, or take products with s2s.jvp, s2s.vjp or s2s.hvp."
        raise located(Error(f"{cause}, and this process may use {limit / 1e9:,.1f} GB", remedy, Span.of(f)))


def nested_jacobian(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any], positions: Sequence[int], one: bool) -> Any:
    """By rows, in plain NumPy, which the derivative that is in progress round this one then follows."""
    value, pullback = vjp(functools.partial(f, **kwargs), *args, argnums=positions)
    inputs, outputs = Layout(tuple(args[k] for k in positions)), Layout(value)
    check_complex(f, inputs, outputs)
    _check_size(f, outputs.size, inputs.size, dtype_of(inputs, outputs))

    def row(seed: np.ndarray) -> list[Any]:
        return [leaf for leaf in trees.leaves(pullback(outputs.filled(outputs.split(seed)))) if is_float(leaf)]

    found = []
    for out, span in zip(outputs.leaves, outputs.spans, strict=True):
        units = [np.eye(1, outputs.size, k)[0] for k in range(span.start, span.stop)]
        rows = [row(unit) for unit in units]
        if np.iscomplexobj(out):
            rows = [[a + 1j * b for a, b in zip(rows[k], row(1j * u), strict=True)] for k, u in enumerate(units)]
        blocks = [
            np.reshape(np.array([own[k] for own in rows]), np.shape(out) + np.shape(wrt))[()]
            for k, wrt in enumerate(inputs.leaves)
        ]
        found.append(inputs.filled(blocks)[0] if one else inputs.filled(blocks))
    return outputs.filled(found)
