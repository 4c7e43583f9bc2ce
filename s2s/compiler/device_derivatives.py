"""A derivative that a kernel calls, as a device function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from s2s.backends import cuda
from s2s.backends.cuda.loader import load_kernels
from s2s.compiler.boundary import filling, rebuilt, with_signature
from s2s.compiler.kernel_lowering import flattened
from s2s.compiler.pipeline import Primal, compiling
from s2s.emit.kernels import emit_kernels
from s2s.emit.module import Module
from s2s.ir.builder import Builder
from s2s.ir.kernels import Kernel
from s2s.ir.nodes import Atom
from s2s.optimize.kernels import simplified, with_shared_parameters


def device_module(primal: Primal, name: str, tuned: bool) -> Module:
    def results(b: Builder, atoms: Sequence[Atom]) -> list[Atom]:
        return [rebuilt(b, primal.result, filling(iter(atoms)))]

    with compiling():
        kernel = simplified(Kernel(name, flattened(primal.program, primal.root)))
        kernel = cuda.schedule(with_shared_parameters(kernel, zeroed=False), by_block=False)
        kernel = replace(kernel, function=with_signature(kernel.function, primal, results))
        return emit_kernels([kernel], tuned, {"device": True})


def device_function(primal: Primal, name: str) -> Any:
    return load_kernels(device_module(primal, name, tuned=True))[0]
