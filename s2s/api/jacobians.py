"""`jacobian` and `hessian`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from s2s.api import argnums as positions
from s2s.api import dense
from s2s.api.arguments import by_position, check_callable, chosen, declared
from s2s.api.gradients import Derivative, grad
from s2s.api.in_compiled_code import Compilable, compilable, makes_matrix
from s2s.compiler.recipes import JacobianRecipe
from s2s.errors import Error
from s2s.host.level import current
from s2s.host.origin import located
from s2s.host.reach import touches
from s2s.host.table import starts_level, transparent
from s2s.numba_internals import is_jitted


class Jacobian(Compilable):
    """A function's Jacobian. It can be called from several threads, and pickled."""

    def __init__(self, function: Any, argnums: Any, sparsity: Any) -> None:
        check_callable(function)
        self._function, self._argnums, self._pattern = function, positions.checked(argnums, function), None
        self.__name__ = f"jacobian_{getattr(function, '__name__', type(function).__name__)}"
        if sparsity is not None:
            from s2s.api.sparse import Pattern  # SciPy is slow to import

            self._pattern = Pattern(sparsity)

    @starts_level
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        f, listed = self._function, positions.listed(self._argnums)
        if kwargs and is_jitted(f.of_jitted()[0] if isinstance(f, Derivative) else f):  # count as `grad` does
            listed = tuple(k + len(args) + len(kwargs) if -len(args) - len(kwargs) <= k < 0 else k for k in listed)
        if max(listed, default=-1) >= len(args):
            args, kwargs = by_position(f, args, kwargs)
        active = chosen(f, args, listed)
        outer, one = current(), isinstance(self._argnums, int)
        level = outer
        while level is not None and not touches(level, (f, *args), kwargs):
            level = level.below
        if self._pattern is None:
            if outer is None or level is None:
                return dense.dense_jacobian(f, args, kwargs, active, one)
            return outer.call(dense.nested_jacobian, f, args, kwargs, active, one)
        if level is not None:
            raise located(Error("a sparse Jacobian cannot be differentiated again", "Use s2s.jvp, or omit sparsity=."))
        from s2s.api.sparse import sparse_jacobian

        return sparse_jacobian(f, args, kwargs, active, self._pattern)

    @property
    def __signature__(self) -> inspect.Signature | None:
        return declared(self._function)

    def recipe(self) -> JacobianRecipe:
        if self._pattern is not None:
            raise located(Error("compiled code cannot hold a sparse matrix", "Call s2s.jvp there, or omit sparsity=."))
        return JacobianRecipe(compilable(self._function), self._argnums)

    def __repr__(self) -> str:
        return f"<s2s derivative {self.__name__}>"


def jacobian(f: Callable[..., Any], argnums: int | Sequence[int] = 0, sparsity: Any = None) -> Callable[..., Any]:
    """The Jacobian of `f`, as a function of the same arguments. A call has the effects of one plain call.

    The result is a tree like that of `f`, whose leaves are trees like the argument, or tuples of them for a tuple of
    `argnums`. The block for an output `y` and an input `x` has the shape `y.shape + x.shape`.

    With `sparsity`, a SciPy sparse matrix that holds every entry that may be nonzero, the result is one CSR matrix,
    with the floats of the result as rows and those of the arguments as columns.
    """
    return Jacobian(f, argnums, sparsity)


def hessian(f: Callable[..., Any], argnums: int | Sequence[int] = 0, sparsity: Any = None) -> Callable[..., Any]:
    """The Hessian of `f`, which must return a real scalar: the `jacobian` of its gradient."""
    return Jacobian(grad(f, argnums), argnums, sparsity)


transparent(jacobian, hessian)
makes_matrix(jacobian)
makes_matrix(hessian)
