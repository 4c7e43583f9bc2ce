"""The tangent of a kernel: one kernel for the same grid, in which each shared array has a shared shadow."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from s2s.differentiate.kernel_adjoint import overlapping
from s2s.differentiate.kernel_extremes import with_decided_extremes
from s2s.differentiate.tangent import TangentRequest, Tangents
from s2s.ir.kernels import Kernel, Role
from s2s.ir.nodes import Symbol, Var
from s2s.optimize.kernels import simplified


def kernel_tangent(kernel: Kernel, inputs: Collection[int]) -> tuple[Kernel, tuple[int, ...]]:
    """A kernel that takes the given parameters and then the tangents of some, and which ones those are."""
    symbol, function = Symbol(kernel.name), kernel.function
    start = [function.params.index(kernel.given[k]) for k in inputs]
    active = [function.params[k] for k in Tangents({symbol: function}).reached(symbol, start, overlapping(function))]
    kernel = simplified(with_decided_extremes(kernel, active))
    params, tangents = kernel.function.params, Tangents({symbol: kernel.function})
    positions = [k for k, param in enumerate(params) if param in active]
    made = tangents.functions[tangents.tangent(TangentRequest(symbol, frozenset(positions)))]
    shadows = dict(zip((params[k] for k in positions), made.params[len(params) :], strict=True))
    roles: dict[Var, Role] = dict(kernel.supplied)
    for array, role in kernel.shared.items():
        if array in shadows:
            roles[shadows[array]] = replace(role, zeroed=True, bank=role.bank + kernel.banks * (role.shape is None))
    tangent = replace(kernel, name=f"{kernel.name}_tangent", function=made, supplied=roles)
    return simplified(tangent), tuple(k for k, param in enumerate(kernel.given) if param in shadows)
