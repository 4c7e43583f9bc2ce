"""A Jacobian with a known pattern: a tangent for each colour of its columns, or an adjoint for each of its rows."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from s2s.api.layouts import Layout, check_complex, dtype_of
from s2s.api.linear_maps import Compiled, Recorded
from s2s.api.patterns import KEPT_SEEDS, Blocks, Compression, Pattern
from s2s.errors import Error, Span
from s2s.host.origin import located, name_of


def sparse_jacobian(
    f: Any, inputs: Layout, compiled: Compiled | None, record: Callable[[], Recorded], pattern: Pattern
) -> Any:
    _check_extent(f, pattern, 1, inputs)
    can_pull = not compiled or compiled.source.has_rules(forward=False)
    by_rows = inputs.is_complex or (pattern.prefers_rows and can_pull)
    if compiled and not by_rows and compiled.can_push(pattern.columns.count):
        blocks = compiled.sweeps(pattern.columns.count, pattern.columns.seeds)
        blocks = itertools.chain([next(blocks)], blocks)  # the first sweep shows the result's layout
        return expanded(f, blocks, pattern.columns, inputs, compiled.outputs)
    tape = record()
    check_complex(f, inputs, tape.outputs)
    compression = pattern.rows if (by_rows and tape.can_pull) or not tape.can_push else pattern.columns
    return expanded(f, _from_tape(tape, compression), compression, inputs, tape.outputs)


def expanded(f: Any, blocks: Blocks, compression: Compression, inputs: Layout, outputs: Any) -> Any:
    _check_extent(f, compression.pattern, 0, outputs)
    matrix, wrong = compression.expand(blocks, inputs.has_single or outputs.has_single)
    if wrong is not None:
        cause = f"{'column' if compression.transposed else 'row'} {wrong} of the derivative of `{name_of(f)}`"
        remedy = "Add the entry. A pattern must hold every entry that any input makes nonzero; more do no harm."
        raise located(Error(f"{cause} has an entry that the sparsity pattern lacks", remedy, Span.of(f)))
    matrix.data = matrix.data.astype(dtype_of(inputs, outputs), copy=False)
    return matrix


def _from_tape(tape: Recorded, compression: Compression) -> Blocks:
    for start in range(0, compression.count, KEPT_SEEDS):
        seeds = compression.seeds(start, min(start + KEPT_SEEDS, compression.count), np.dtype(float))
        rows = np.empty((len(seeds), compression.length), dtype_of(tape.inputs, tape.outputs))
        (tape.pull if compression.transposed else tape.push)(seeds, rows)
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
