"""Nested tuples as flat lists, and the checks of the shadows that go with them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from s2s.errors import Error


def flat(value: Any) -> list[Any]:
    """The leaves of nested tuples, depth first."""
    return [leaf for item in value for leaf in flat(item)] if isinstance(value, tuple) else [value]


def mirrored(value: Any, leaves: Iterator[Any]) -> Any:
    """The same tuples round other leaves."""
    if not isinstance(value, tuple):
        return next(leaves)
    items = [mirrored(item, leaves) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else tuple(items)


def paired(primal: Any, other: Any, name: str) -> list[Any]:
    """What stands in `other` for each leaf of `primal`."""
    if not isinstance(primal, tuple):
        return [other]
    if other is not None and not (isinstance(other, (tuple, list)) and len(other) == len(primal)):
        raise Error(f"`{name}` must be a tuple of {len(primal)}, as its primal is")
    return [leaf for k, item in enumerate(primal) for leaf in paired(item, other and other[k], name)]


def several(returned: Any, count: int) -> list[Any]:
    return [returned] if count == 1 else list(returned or ())


def like(derivative: Any, primal: Any) -> Any:
    """Numba hands a float32 to Python as a float."""
    return type(primal)(derivative) if derivative is not None and isinstance(primal, np.inexact) else derivative


def shares(a: Any, b: Any) -> bool:
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return a is b and hasattr(a, "__len__") and not isinstance(a, (str, bytes))
    try:
        return np.shares_memory(a, b, max_work=10_000)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def zeros(primal: Any, kind: Any) -> Any:
    return np.zeros(primal.shape, primal.dtype, "F" if kind.layout == "F" else "C")


def check_shadow(shadow: Any, primal: Any) -> None:
    if not isinstance(shadow, np.ndarray) or (shadow.shape, shadow.dtype) != (primal.shape, primal.dtype):
        raise Error(f"a shadow or a tangent must be an array like its primal: {primal.dtype} with shape {primal.shape}")


def check_shadows(shadows: Mapping[int, Any], leaves: Sequence[Any]) -> None:
    """`shadows` are about to be written. None stands for one that the caller does not want."""
    given = {k: shadow for k, shadow in shadows.items() if shadow is not None}
    for k, shadow in given.items():
        check_shadow(shadow, leaves[k])
        if not shadow.flags.writeable:
            raise Error("a shadow must be writable")
    pairs = itertools.chain(itertools.combinations(given.values(), 2), itertools.product(given.values(), leaves))
    if any(itertools.starmap(shares, pairs)):
        raise Error("a shadow shares memory with an argument or with another shadow. Give each its own array.")


def usable(shadow: Any, primal: Any, kind: Any, own: Any = None) -> Any:
    """The caller's shadow, or one that holds the same and suits the generated code."""
    if own is None and shadow is not None and shadow.flags.aligned and shadow.flags["F" if kind.layout == "F" else "C"]:
        return shadow
    own = zeros(primal, kind) if own is None else own
    own[...] = 0 if shadow is None else shadow
    return own


def hand_back(used: Mapping[int, Any], shadows: Mapping[int, Any]) -> None:
    for k, shadow in shadows.items():
        if shadow is not None and used[k] is not shadow:
            shadow[...] = used[k]
