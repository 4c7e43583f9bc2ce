"""The rules that users give their own functions, for both tiers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class CustomRule:
    """A direction that the user gave no rule for is None. `writes` lists the arguments that are overwritten."""

    function: Any
    forward: Callable[..., Any] | None = None
    backward: Callable[..., Any] | None = None
    tangent: Callable[..., Any] | None = None
    writes: tuple[int, ...] = ()


RULES: dict[int, CustomRule] = {}  # by the identity of the function, which its rule keeps alive
