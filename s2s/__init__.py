"""Automatic differentiation for Numba. The names listed here are public; every submodule is private."""

from s2s.api.activities import Active, Const, Duplicated, Forward, Reverse
from s2s.api.gradients import grad, value_and_grad
from s2s.api.in_place import autodiff
from s2s.api.jacobians import hessian, jacobian
from s2s.api.products import hvp, jvp, vjp
from s2s.api.rules import defjvp, defvjp, stop_gradient
from s2s.api.source import source
from s2s.api.zeros import make_zero
from s2s.compiler.portable import kernel
from s2s.errors import Error
from s2s.interop.scipy import hessp, jacobian_operator
from s2s.interop.wrappers import to_jax, to_torch
from s2s.runtime.portable import (
    atomic,
    barrier,
    global_index,
    group_index,
    group_size,
    local_array,
    local_index,
    shared_array,
)
from s2s.tools.check import check_grad
from s2s.tools.explain import explain

__all__ = [
    "Active",
    "Const",
    "Duplicated",
    "Error",
    "Forward",
    "Reverse",
    "atomic",
    "autodiff",
    "barrier",
    "check_grad",
    "defjvp",
    "defvjp",
    "explain",
    "global_index",
    "grad",
    "group_index",
    "group_size",
    "hessian",
    "hessp",
    "hvp",
    "jacobian",
    "jacobian_operator",
    "jvp",
    "kernel",
    "local_array",
    "local_index",
    "make_zero",
    "shared_array",
    "source",
    "stop_gradient",
    "to_jax",
    "to_torch",
    "value_and_grad",
    "vjp",
]
