"""`source`: the adjoint as Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from s2s.api import activities
from s2s.api.arguments import Size, ceiling
from s2s.api.derivation import DEFAULT, check_ceiling_shows, derive, derive_tangent, types_for
from s2s.api.host_source import host_source
from s2s.api.kernel_derivation import is_kernel, kernel_source
from s2s.compiler.pipeline import Mode
from s2s.numba_internals import is_jitted
from s2s.rules.custom import RULES
from s2s.runtime.captures import capture


class Source(str):
    """A string that IPython and Jupyter show as code."""

    __slots__ = ()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from pygments import formatters, highlight, lexers

        return highlight(self, lexers.PythonLexer(), formatters.HtmlFormatter(noclasses=True, prestyles="color: #000"))


def source(
    f: Callable[..., Any],
    *args: Any,
    argnums: int | Sequence[int] | None = DEFAULT,
    tuned: bool = False,
    memory: Size = None,
    **kwargs: Any,
) -> str:
    """The adjoint of a jitted function, for arguments of these types, as a module that runs. `f` is not called.

    If `f` returns a real scalar, the module defines `value_and_grad_NAME`. Otherwise it defines `NAME_forward` and
    `NAME_reverse`, in every argument that holds floats unless `argnums` says otherwise. `tuned` gives the form after
    scheduling, which is the one that runs. `memory` gives the gradient that meets this ceiling by checkpointing.

    A plain function that only computes with numbers is shown in the same way. Any other is called once, on copies of
    the arguments, and the result lists its compiled calls in order, with the adjoint of each.

    With `mode=s2s.Forward` the module defines `jvp_NAME`, which takes the arguments and then their tangents.
    """
    forward = isinstance(kwargs.get("mode"), activities.Mode) and kwargs.pop("mode") is activities.Forward
    check_ceiling_shows(f, memory)
    if is_kernel(f):
        module = kernel_source(f, args, kwargs, argnums, Mode(tuned), forward)
    elif not is_jitted(f) and id(f) not in RULES and not forward:
        return Source(host_source(f, args, kwargs, argnums, Mode(tuned)))
    else:
        make: Any = derive_tangent if forward else functools.partial(derive, memory=ceiling(memory))
        module = make(f, types_for(f, args, kwargs), argnums, Mode(tuned)).module
    for key, value in module.captured.items():
        capture(key, value)
    return Source(module.text)
