"""Automatic differentiation for Numba. The names listed here are public; every submodule is private."""

from s2s.errors import Error

__all__ = ["Error"]
