"""`jacobian` and `hessian`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from s2s.api import argnums as positions
from s2s.api import dense, sparse
from s2s.api.arguments import by_position, check_callable, chosen, declared
from s2s.api.direct import direct
from s2s.api.gradients import Derivative, grad
from s2s.api.in_compiled_code import Compilable, compilable, makes_matrix
from s2s.api.layouts import layout_of
from s2s.api.linear_maps import Compiled, Recorded
from s2s.api.patterns import Pattern
from s2s.api.repeats import Repeat
from s2s.compiler.recipes import JacobianRecipe
from s2s.errors import Error
from s2s.host.derivatives import is_nested
from s2s.host.level import current
from s2s.host.origin import located
from s2s.host.table import starts_level, transparent
from s2s.numba_internals import is_jitted


class Jacobian(Compilable):
    """A function's Jacobian. It can be called from several threads, and pickled."""

    def __init__(self, function: Any, argnums: Any, sparsity: Any) -> None:
        check_callable(function)
        self._function, self._argnums = function, positions.checked(argnums, function)
        self.__name__ = f"jacobian_{getattr(function, '__name__', type(function).__name__)}"
        self._repeat: Repeat | None = None
        self._pattern = None if sparsity is None else Pattern(sparsity)

    @starts_level
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        found = self._again(self._repeat, args) if self._repeat and not kwargs else None
        return self._afresh(args, kwargs) if found is None else found

    def _again(self, repeat: Repeat, args: tuple[Any, ...]) -> Any:
        if (rows := repeat(args)) is None:
            return None
        outputs = layout_of(rows[0])
        rows = rows.reshape(len(rows), outputs.size)
        if self._pattern is None:
            return dense.in_blocks(rows.T, repeat.inputs, outputs, isinstance(self._argnums, int))
        return sparse.from_one_sweep(rows, self._pattern, repeat.inputs, outputs)

    def _afresh(self, given: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        f, args, listed = self._function, given, positions.listed(self._argnums)
        inner = f.of_jitted()[0] if isinstance(f, Derivative) else f
        if kwargs and is_jitted(inner):  # count as `grad` does
            listed = tuple(k + len(args) + len(kwargs) if -len(args) - len(kwargs) <= k < 0 else k for k in listed)
        if max(listed, default=-1) >= len(args):
            args, kwargs = by_position(f, args, kwargs)
        active, outer, one = chosen(f, args, listed), current(), isinstance(self._argnums, int)
        if outer is not None and is_nested((f, *args), kwargs):
            if self._pattern is None:
                return outer.call(dense.nested_jacobian, f, args, kwargs, active, one)
            raise located(Error("a sparse Jacobian cannot be differentiated again", "Use s2s.jvp, or omit sparsity=."))
        call = direct(f, args, kwargs, active)
        compiled, record = call and Compiled(call), functools.partial(Recorded, f, args, kwargs, active)
        if self._pattern is None:
            found = dense.dense_jacobian(f, compiled, record, one)
        else:
            found = sparse.sparse_jacobian(
                f, layout_of(tuple(args[k] for k in active)), compiled, record, self._pattern
            )
        if compiled and compiled.again and compiled.call.function is inner and compiled.call.args is given:
            self._repeat = Repeat(f, compiled)
        return found

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_repeat": None}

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
