"""Scheduling for GPUs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from s2s.analysis.ownership import owned
from s2s.backends.cuda.arrays import with_declared_arrays
from s2s.backends.cuda.sums import summed_by_block
from s2s.ir.kernels import Kernel
from s2s.ir.nodes import Var
from s2s.optimize.atomics import without_atomics
from s2s.optimize.kernels import simplified
from s2s.optimize.zeros import lower_scales


def schedule(kernel: Kernel, by_block: bool, trusted: Collection[Var] = ()) -> Kernel:
    """The kernel as it is emitted: no shared array is a parameter any more. `by_block` may use more shared memory."""
    kernel = simplified(kernel.with_body(without_atomics(kernel.function.body, owned(kernel))))
    kernel = simplified(replace(kernel, function=lower_scales(kernel.function, trusted)))
    return with_declared_arrays(summed_by_block(kernel) if by_block else kernel)
