"""`explain`: what the adjoint does for each line of the user's source, and why."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from s2s.api.arguments import Size, ceiling
from s2s.api.derivation import DEFAULT

if TYPE_CHECKING:
    from s2s.tools.explain.explanation import Explanation


def explain(
    f: Callable[..., Any], *args: Any, argnums: int | Sequence[int] | None = DEFAULT, memory: Size = None, **kwargs: Any
) -> Explanation:
    """The source of a compiled function, with what is active, saved and recomputed on each line, and why.

    The result is a string. Jupyter shows it beside the adjoint, and `.html()` gives that as a page. To count the saved
    bytes, as much of `f` as decides the length of its loops is run on copies of the arguments. With `memory`,
    the whole derivative is taken on copies too, to show what that ceiling saves and costs.
    """
    from s2s.tools.explain.gather import explanation_of

    return explanation_of(f, args, kwargs, argnums, ceiling(memory))
