"""Where each public name comes from. `s2s` imports this when the first of them is used."""

# ruff: noqa: F401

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
