"""A Jacobian with a known pattern: a tangent for each colour of its columns, or an adjoint for each of its rows."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from s2s.api.layouts import Layout, check_complex, dtype_of
from s2s.api.linear_maps import Compiled, Recorded
from s2s.api.patterns import KEPT_SEEDS, Blocks, Compression, Pattern, Sweeps
from s2s.errors import Error, Span
from s2s.host.origin import located, name_of


def sparse_jacobian(
    f: Any, inputs: Layout, compiled: Compiled | None, record: Callable[[], Recorded], pattern: Pattern
) -> Any:
    _check_extent(f, pattern, 1, inputs)
    can_pull = not compiled or compiled.source.has_rules(forward=False)
    by_rows = inputs.is_complex or (pattern.prefers_rows and can_pull)
    if compiled and not by_rows and compiled.can_push(pattern.columns.count):
        compression, again = pattern.columns, compiled.source.repeatable and not compiled.source.written
        sweeps: Sweeps = functools.partial(compiled.sweeps, compression.count)
        blocks = iter(sweeps(compression.seeds))
        blocks = itertools.chain([next(blocks)], blocks)  # the first sweep shows the result's layout
        outputs: Any = compiled.outputs
    else:
        tape, again = record(), True
        check_complex(f, inputs, outputs := tape.outputs)
        compression = pattern.rows if (by_rows and tape.can_pull) or not tape.can_push else pattern.columns
        sweeps = functools.partial(_from_tape, tape, compression)
        blocks = iter(sweeps(compression.seeds))
    _check_extent(f, pattern, 0, outputs)
    matrix, doubts = compression.expand(blocks, inputs.has_single or outputs.has_single)
    if doubts is not None and again:
        doubts = compression.confirmed(matrix, doubts, sweeps)
    if doubts is not None:
        cause = f"{'column' if compression.transposed else 'row'} {doubts.argmax()} of the derivative of `{name_of(f)}`"
        remedy = "Add the entry. A pattern must hold every entry that any input makes nonzero; more do no harm."
        raise located(Error(f"{cause} has an entry that the sparsity pattern lacks", remedy, Span.of(f)))
    return _with_dtype(matrix, inputs, outputs)


def from_one_sweep(rows: np.ndarray, pattern: Pattern, inputs: Layout, outputs: Layout) -> Any:
    """The matrix, or None if anything is in doubt."""
    if outputs.size != pattern.shape[0]:
        return None
    matrix, doubts = pattern.columns.expand([(0, rows)], inputs.has_single or outputs.has_single)
    return _with_dtype(matrix, inputs, outputs) if doubts is None else None


def _with_dtype(matrix: Any, inputs: Layout, outputs: Layout) -> Any:
    """SciPy has no half precision."""
    matrix.data = matrix.data.astype(np.promote_types(dtype_of(inputs, outputs), np.float32), copy=False)
    return matrix


def _from_tape(tape: Recorded, compression: Compression, seeds: Any) -> Blocks:
    for start in range(0, compression.count, KEPT_SEEDS):
        block = seeds(start, min(start + KEPT_SEEDS, compression.count), np.dtype(float))
        rows = np.empty((len(block), compression.length), dtype_of(tape.inputs, tape.outputs))
        (tape.pull if compression.transposed else tape.push)(block, rows)
        yield start, rows


def _check_extent(f: Any, pattern: Pattern, axis: int, layout: Layout) -> None:
    if layout.size != pattern.shape[axis]:
        side = "the active arguments hold" if axis else "the result holds"
        raise located(
            Error(
                f"the sparsity pattern has shape {pattern.shape}, but {side} {layout.size} floats",
                "Give it a row for each float of the result, and a column for each float of the active arguments.",
                Span.of(f),
            )
        )
