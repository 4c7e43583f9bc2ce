"""Automatic differentiation for Numba. The names listed here are public; every submodule is private."""

from s2s.api.activities import Active, Const, Duplicated, Forward, Reverse
from s2s.api.gradients import grad, value_and_grad
from s2s.api.in_place import autodiff
from s2s.api.jacobians import hessian, jacobian
from s2s.api.products import hvp, jvp, vjp
from s2s.api.rules import defjvp, defvjp, stop_gradient
from s2s.api.source import source
from s2s.api.zeros import make_zero
from s2s.errors import Error

__all__ = [
    "Active",
    "Const",
    "Duplicated",
    "Error",
    "Forward",
    "Reverse",
    "autodiff",
    "defjvp",
    "defvjp",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "make_zero",
    "source",
    "stop_gradient",
    "value_and_grad",
    "vjp",
]
