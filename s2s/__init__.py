"""Automatic differentiation for Numba. The names listed here are public; every submodule is private."""

from typing import TYPE_CHECKING, Any

from s2s.errors import Error

# ruff: noqa: F405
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

if TYPE_CHECKING:
    from s2s._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """The compiler and Numba's registries take a second to load, which a mere import should not pay."""
        if name not in __all__:
            raise AttributeError(f"module 's2s' has no attribute {name!r}", name=name, obj=__import__(__name__))
        from s2s import collector

        with collector.paused():
            from s2s import _public, numba_internals

        globals().update({each: getattr(_public, each) for each in __all__})
        numba_internals.notice_new_overloads()
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
