"""`check_grad`: a gradient against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from s2s.api.arguments import Size, ceiling
from s2s.api.derivation import DEFAULT

if TYPE_CHECKING:
    from s2s.tools.check.report import Report


def check_grad(
    f: Callable[..., Any],
    *args: Any,
    argnums: int | Sequence[int] | None = DEFAULT,
    rtol: float | None = None,
    memory: Size = None,
    **kwargs: Any,
) -> Report:
    """Compare the gradient of `f` at these arguments with finite differences, and raise `s2s.Error` if they differ.

    `f` is called many times, each time on copies of the arguments and with the same random draws. The step is chosen
    for each comparison. `rtol` is 1e-6 by default, or 1e-3 where an argument is float32. A kink at this very point
    is reported, and passes. `memory` is the gradient's ceiling, as for `grad`.
    Where the gradient is not finite, the error names the line where that first arose.

    If `f` returns no real scalar, its results and the arguments that it overwrites are summed with random weights,
    and `argnums` is by default every argument that holds floats.
    """
    from s2s.tools.check.judge import judged

    return judged(f, args, kwargs, argnums, rtol, {} if memory is None else {"memory": ceiling(memory)})
