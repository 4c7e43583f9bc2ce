"""The two forms of a derivative that SciPy asks for and that no other function of s2s has.

Both run the function on a copy of the point, which belongs to the solver.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from s2s.api.arguments import check_callable, chosen
from s2s.api.layouts import dtype_of
from s2s.api.linear_maps import Recorded
from s2s.api.products import hvp
from s2s.errors import Error, Span
from s2s.host import trees
from s2s.host.origin import located, name_of
from s2s.interop.calls import own


def hessp(f: Callable[..., Any]) -> Callable[..., np.ndarray]:
    """The function `(x, p, *args)` that gives the Hessian of `f(x, *args)` times `p`, for `minimize(hessp=...)`."""
    check_callable(f)

    def product(x: Any, p: Any, *args: Any) -> np.ndarray:
        point = np.array(x, np.result_type(np.asarray(x), 1.0))
        if np.size(p) != point.size:
            cause = f"the vector has {np.size(p)} entries, and the point {point.size}"
            raise located(Error(cause, "Call it as hessp(x, p, *args).", Span.of(f)))
        return hvp(f, (point, *args), (np.array(p, point.dtype).reshape(point.shape),), 0)[0]

    return product


def jacobian_operator(f: Callable[..., Any], argnums: int | tuple[int, ...] = 0) -> Callable[..., Any]:
    """The Jacobian of `f` as a function of the same arguments, which gives a SciPy `LinearOperator`.

    No matrix is formed. `f` runs once for each operator, however often that is applied or transposed. The rows are the
    floats of the result and the columns those of the arguments, flattened in order.
    """
    check_callable(f)

    def at(*args: Any, **kwargs: Any) -> Any:
        positions = chosen(f, args, argnums)
        copies = tuple(trees.mapped(own, arg) if k in positions else arg for k, arg in enumerate(args))
        return _operator(f, Recorded(f, copies, kwargs, positions))

    return at


def _operator(f: Any, tape: Recorded) -> Any:
    from scipy.sparse.linalg import LinearOperator

    def refusal(cause: str, remedy: str) -> Error:
        return located(Error(f"`{name_of(f)}` {cause}", remedy, Span.of(f)))

    if tape.inputs.is_complex or tape.outputs.is_complex:
        raise refusal("takes or gives complex numbers", "Pass and return real and imaginary parts, or use s2s.vjp.")
    if not tape.inputs.leaves:
        raise refusal("gets no floats in these arguments", "Pass floats, or choose another argument with `argnums`.")
    dtype, lock = dtype_of(tape.inputs, tape.outputs), threading.Lock()

    def product(sweep: Callable[..., None], size: int, possible: bool, rule: str) -> Callable[[Any], np.ndarray]:
        def times(vectors: Any) -> np.ndarray:
            if not possible:
                raise refusal("calls a custom rule that lacks this direction", f"Give that function s2s.{rule} too.")
            if np.iscomplexobj(vectors):
                return times(vectors.real) + 1j * times(vectors.imag)
            seeds = np.asarray(vectors).reshape(len(vectors), -1).T
            rows = np.empty((len(seeds), size), dtype)
            with lock:
                sweep(np.array(seeds, order="C"), rows)
            return rows.T

        return times

    forward = product(tape.push, tape.outputs.size, tape.can_push, "defjvp")
    back = product(tape.pull, tape.inputs.size, tape.can_pull, "defvjp")
    return LinearOperator((tape.outputs.size, tape.inputs.size), forward, back, forward, dtype, back)
