"""What the array functions can ask of the front end. Each is decided or expanded while lowering, and never runs."""

from __future__ import annotations

from typing import Any


class Unrolled(tuple[Any, ...]):
    """The class of a tuple over which a loop is written out once for each item."""


def unrolled(items: Any) -> Any:
    """The tuple as an `Unrolled`. Its items then need no common type, and do not come to alias each other."""


def fortran(*arrays: Any) -> Any:
    """Whether the type of every array says Fortran order."""


def is_constant(value: Any) -> Any:
    """Whether it is known while compiling."""


def empty_in_order(shape: Any, dtype: Any, is_fortran: bool) -> Any:
    """`np.empty`, in C or in Fortran order."""


def sequence(count: Any, item: Any) -> Any:
    """What Numba gives as the list `[item(k) for k in range(count)]`. It can be indexed, unpacked and looped over."""


def native(function: Any, *args: Any) -> Any:
    """Numba's own call of a function that only reads its arguments, and gives new arrays."""
