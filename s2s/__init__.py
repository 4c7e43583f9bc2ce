"""Automatic differentiation for Numba. The names listed here are public; every submodule is private."""

from s2s.api.gradients import grad, value_and_grad
from s2s.api.source import source
from s2s.errors import Error

__all__ = ["Error", "grad", "source", "value_and_grad"]
