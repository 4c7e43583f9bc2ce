"""What `@vectorize`, `@guvectorize` and `@stencil` have made of a function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.stencils.stencil import StencilFunc

VECTORIZED, GUVECTORIZED, STENCIL = DUFunc, GUFunc, StencilFunc
Cores = list[tuple[str, ...]]


def kernel_of(made: Any) -> Any:
    """The Python function that was decorated."""
    if isinstance(made, STENCIL):
        return made.kernel_ir.func_id.func
    return made.gufunc_builder.py_func if isinstance(made, GUFunc) else made._dispatcher.py_func


def stencil_options(stencil: Any) -> Mapping[str, Any]:
    return stencil.options


def loop_signature(ufunc: Any, dtypes: tuple[Any, ...]) -> Any:
    """The kernel's signature for these dtypes, if it has one yet."""
    return ufunc.find_ewise_function(dtypes)[0]


def has_fixed_loops(ufunc: Any) -> bool:
    return bool(ufunc._frozen)


def core_dimensions(gufunc: Any) -> tuple[Cores, Cores]:
    """Their names, for each input and for each output."""
    return list(gufunc.gufunc_builder.sin), list(gufunc.gufunc_builder.sout)


def overwrites_inputs(gufunc: Any) -> bool:
    return bool(gufunc.gufunc_builder.writable_args)


def kernel_types(gufunc: Any) -> list[tuple[Any, ...]]:
    """The types of the kernel's parameters, for each loop that has been compiled."""
    return [version.signature.args for version in gufunc.gufunc_builder.nb_func.overloads.values()]
