"""The generated kernels of a kernel's derivative, and what `runtime.stored.Launches` must know of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from s2s import cuda_adapter
from s2s.api.kernel_derivation import source_of
from s2s.compiler import arguments
from s2s.compiler.kernel_routines import KernelRoutine
from s2s.compiler.pipeline import Mode, compiling
from s2s.differentiate.statements import has_derivative
from s2s.errors import Error, Span
from s2s.ir import kernels
from s2s.ir.types import is_array, numpy_class
from s2s.runtime import stored
from s2s.runtime.stored.versions import notation
from s2s.tools.kernels import Typed
from s2s.tools.stored.tables import Code, Global, Made


@dataclass(frozen=True)
class StoredKernel:
    names: tuple[str, ...]
    wrt: list[str]
    shadowed: list[str]
    table: Made


def stored_kernel(typed: Typed, argnums: Any, forward: bool) -> StoredKernel:
    source, kinds, on_gpu = source_of(typed.launch), typed.kinds, typed.on_gpu
    if cuda_adapter.is_device_function(source):
        cause = f"`{source.py_func.__name__}` is a device function, which Python cannot launch"
        raise Error(cause, "Name a kernel that calls it, or use `s2s show`.", Span.of(source))
    derivation = typed.derive(argnums, Mode(), forward)
    routine = KernelRoutine(derivation.kernel, on_gpu, cuda_adapter.options_of(source))
    names, places = typed.names, arguments.dynamic_leaves(kinds)
    chosen = (k for k, owner in enumerate(typed.owners) if owner in derivation.arguments)
    inputs = frozenset(k for k in chosen if has_derivative(routine.given[k].type))
    sizes = {kernels.THREAD: "blockDim", kernels.BLOCK: "gridDim"}
    facts: dict[str, Any] = {
        "takes": dict(zip(names, map(notation, kinds), strict=True)),
        "wrt": [names[k] for k in derivation.arguments],
        "written": sorted(places[k] for k in routine.written),
        "cuda": Global("numba", "cuda") if on_gpu else None,
        "rank": None if cuda_adapter.is_kernel(source) else derivation.kernel.rank,
        "wide": sorted(f"{sizes[level]}.{'xyz'[axis]}" for level, axis in derivation.kernel.spread),
        "axes": derivation.kernel.rank,
        "given": places,
    }
    with compiling():
        if forward:
            first, active = routine.tangent(inputs)
        else:
            adjoint = routine.adjoint(inputs)
            pair, first, active = adjoint.pair, adjoint.forward, adjoint.pair.active
            facts |= {"reverse": _stage(adjoint.reverse), "count": adjoint.count and _stage(adjoint.count)}
            facts |= {"kept": [places[k] for k in pair.kept], "racy": pair.racy}
            facts["saves"] = [(_dtype(array), counter) for array, counter in pair.saved]
        table = Made(stored.Launches, [_stage(first)], facts | {"active": [places[k] for k in active]})
    passed = {typed.owners[k] for k in active if forward or is_array(routine.given[k].type)}
    return StoredKernel(names, facts["wrt"], [names[k] for k in sorted(passed)], table)


def _dtype(array: Any) -> str:
    return np.dtype(numpy_class(array.type.dtype)).name


def _stage(routine: KernelRoutine) -> Made:
    module, params, supplied = routine.module()
    facts = {
        "takes": [param.type for param in (routine.given if routine.on_gpu else params)],
        "writes": sorted(routine.written),
        "supplied": [_role(param, role, routine) for param, role in supplied.items()],
        "banks": routine.kernel.banks,
    }
    return Made(stored.Stage, [Code(module, 0)], facts)


def _role(param: Any, role: kernels.Role, routine: KernelRoutine) -> tuple[Any, ...]:
    match role:
        case kernels.Bound(axis):
            return "bound", axis
        case kernels.Best(array, start, shared):
            return "best", _dtype(param), str(start), shared.shape if shared else routine.given.index(array)
    return ({kernels.DynamicBytes: "bytes", kernels.Status: "status", kernels.Rehearsing: "rehearsing"}[type(role)],)
