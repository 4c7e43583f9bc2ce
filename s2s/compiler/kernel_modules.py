"""The derivative of a kernel as one module to read, in which each kernel says how to launch it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from s2s.backends import cuda
from s2s.backends.cpu.grids import as_function
from s2s.compiler.pipeline import Mode, finish
from s2s.differentiate.kernel_adjoint import KernelPair, kernel_pair
from s2s.differentiate.kernel_tangent import kernel_tangent
from s2s.emit.kernels import emit_kernels
from s2s.emit.module import Module, emit
from s2s.ir import kernels
from s2s.ir.kernels import Kernel
from s2s.ir.nodes import Symbol
from s2s.ir.types import is_array, numpy_class


def adjoint_module(
    kernel: Kernel, inputs: Collection[int], mode: Mode, on_gpu: bool, options: Mapping[str, Any]
) -> tuple[Module, KernelPair]:
    """Its entries are the forward and the reverse kernel, and then any counting one."""
    pair = kernel_pair(kernel, inputs, may_allocate=not on_gpu)
    axes = ", ".join("xyz"[axis] for axis in reversed(range(kernel.rank)))
    forward = [f"Does what `{kernel.name}` does."]
    for array, counter in pair.saved:
        shape = f"({axes})" if counter is None else f"(lengths[{counter}], {axes})"
        forward.append(f"{array.name}: {np.dtype(numpy_class(array.type.dtype))} of shape {shape}.")
    if pair.saved:
        forward.append(f"Here {axes} counts the threads of the whole grid along that axis.")
    if pair.racy:
        forward.append("If it raises `lengths`, it has not saved everything: undo it, and launch it with more room.")
    reverse = ["Turns each shadow from the adjoint of its array after the forward launch into that before it."]
    reverse += ["Other arrays must be as that launch left them, and the grid the same."]
    scalars = [f"d_{kernel.given[k].name}" for k in pair.active if not is_array(kernel.given[k].type)]
    reverse += [f"{name}: one element, to which the adjoint is added." for name in scalars]
    parts = [(pair.forward, forward), (pair.reverse, reverse)]
    if pair.count is not None:
        parts.append((pair.count, ["Launch this first, on copies, with `lengths` zero. It sizes the saved arrays."]))
    return _module(parts, mode, on_gpu, options, () if mode.tuned else pair.reverse.given[: len(pair.active)]), pair


def tangent_module(
    kernel: Kernel, inputs: Collection[int], mode: Mode, on_gpu: bool, options: Mapping[str, Any]
) -> Module:
    doc = [f"Does what `{kernel.name}` does, and leaves in each shadow the tangent of its array."]
    return _module([(kernel_tangent(kernel, inputs)[0], doc)], mode, on_gpu, options)


def _module(
    parts: list[tuple[Kernel, list[str]]], mode: Mode, on_gpu: bool, options: Mapping[str, Any], trusted: Any = ()
) -> Module:
    if on_gpu:
        scheduled = [
            _documented(cuda.schedule(part, mode.tuned, trusted), lines + _grid(part)) for part, lines in parts
        ]
        return emit_kernels(scheduled, mode.tuned, options)
    grid = ["The last parameters are the grid, with x as the last index of `ndrange`."]
    program = {Symbol(part.name): as_function(_documented(part, lines + grid), mode.tuned) for part, lines in parts}
    roots, program = list(program), finish(program, list(program), (), mode, trusted)
    for root, (part, _) in zip(roots, parts, strict=True):
        used = {*part.given, *kernels.used_in(program[root].body)}
        program[root] = replace(program[root], params=tuple(param for param in program[root].params if param in used))
    return emit(program, roots, mode.tuned)


def _grid(kernel: Kernel) -> list[str]:
    sizes = {kernels.THREAD: "blockDim", kernels.BLOCK: "gridDim"}
    wide = [
        f"{size}.{'xyz'[axis]}" for axis in range(3) for level, size in sizes.items() if (level, axis) in kernel.spread
    ]
    banks = [f"It needs {kernel.banks} times the dynamic shared memory, each rounded up to 16 bytes."]
    return [
        f"Only these may exceed 1: {', '.join(wide)}." if wide else "It is for one thread.",
        *banks * (kernel.banks > 1),
    ]


def _documented(kernel: Kernel, lines: list[str]) -> Kernel:
    for param, role in kernel.supplied.items():
        match role:
            case kernels.Bound(axis):
                lines.append(f"{param.name}: ndrange[{-1 - axis}].")
            case kernels.Status():
                lines.append(f"{param.name}: one int64 that is zero, and stays so unless threads skip a barrier.")
            case kernels.Best(array, start, shared):
                each = " for each block" * bool(shared)
                lines.append(f"{param.name}: an array like {array.name}{each}, full of {start} before the rehearsal.")
            case kernels.Rehearsing():
                lines.append(f"{param.name}: true in a first launch on copies, and false in the real one.")
    doc = lines[0] + "\n\n" + "".join(f"    {line}\n" for line in lines[1:]) + "    "
    return replace(kernel, function=replace(kernel.function, doc=doc))
