"""What the caller of `autodiff` says of each argument."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any


class Mode(enum.Enum):
    """The direction in which `autodiff` carries derivatives."""

    Reverse = enum.auto()
    Forward = enum.auto()

    def __repr__(self) -> str:
        return f"s2s.{self.name}"


Reverse, Forward = Mode.Reverse, Mode.Forward


@dataclass(frozen=True, eq=False)
class Const:
    """An argument with no derivative. If active values are stored in it, it gets a hidden shadow."""

    value: Any


@dataclass(frozen=True, eq=False)
class Active:
    """An argument whose adjoint `autodiff` returns."""

    value: Any


@dataclass(frozen=True, eq=False)
class Duplicated:
    """An argument with a shadow that the caller owns, such as `make_zero(value)`.

    In reverse mode the shadow holds, on entry, the adjoint of what the value holds after the call, and on return the
    adjoint of what it held before. In forward mode it holds the value's tangent throughout.
    """

    value: Any
    shadow: Any
