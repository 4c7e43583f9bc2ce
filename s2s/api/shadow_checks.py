"""Checks of the shadows that the caller of `autodiff` owns."""

from __future__ import annotations

import itertools

import numpy as np

from s2s.api.objects import MISSING, Place
from s2s.api.zeros import overlapping_groups
from s2s.device_arrays import is_device
from s2s.device_arrays import overlap as overlap_on_device
from s2s.errors import Error
from s2s.host import trees
from s2s.host.memory import address, overlap
from s2s.runtime import repeats_elements

Named = tuple[str, Place]  # a float leaf, and the argument that it belongs to


def title(leaf: Named) -> str:
    name, place = leaf
    return f"the shadow of {name}{place.path and ' at ' + place.path}"


def check_leaf(leaf: Named) -> None:
    primal, shadow = leaf[1].primal, leaf[1].shadow
    remedy = "s2s.make_zero(x) makes a right one for any x."
    if shadow is MISSING:
        raise Error(f"{title(leaf)} is missing", remedy)
    if isinstance(primal, np.ndarray) != isinstance(shadow, np.ndarray) or not trees.mirrors(primal, shadow):
        raise Error(f"{title(leaf)} is {trees.describe(shadow)}, but should be {trees.describe(primal)}", remedy)
    if is_device(primal) != is_device(shadow) or (is_device(primal) and overlap_on_device(primal, shadow)):
        raise Error(f"{title(leaf)} must be another array on the same device", remedy)
    if isinstance(shadow, np.ndarray) and (not shadow.flags.writeable or repeats_elements(shadow)):
        fault = "repeats its elements" if shadow.flags.writeable else "is read-only"
        raise Error(f"{title(leaf)} {fault}", remedy)


def shared_shadows(leaves: list[Named], primals: list[np.ndarray]) -> set[str]:
    """The arguments whose shadows overlap others. Refuses those that overlap a primal, or unlike their primals."""
    leaves = [leaf for leaf in leaves if isinstance(leaf[1].shadow, np.ndarray) and leaf[1].shadow.size]
    arrays = [place.shadow for _, place in leaves] + [array for array in primals if array.size]
    shared = set()
    for i, j in overlapping_pairs(arrays):
        if i < len(leaves) <= j:
            raise Error(f"{title(leaves[i])} overlaps a primal", "Give it memory of its own, as s2s.make_zero does.")
        if j < len(leaves):
            check_alike(leaves[i], leaves[j])
            shared |= {leaves[i][0], leaves[j][0]}
    return shared


def overlapping_pairs(arrays: list[np.ndarray]) -> list[tuple[int, int]]:
    candidates = (pair for group in overlapping_groups(arrays) for pair in itertools.combinations(sorted(group), 2))
    return [(i, j) for i, j in candidates if overlap(arrays[i], arrays[j])]


def check_alike(first: Named, second: Named) -> None:
    a, b = first[1], second[1]
    same_view = (address(a.primal), a.primal.strides) == (address(b.primal), b.primal.strides)
    if same_view and (address(a.shadow), a.shadow.strides) == (address(b.shadow), b.shadow.strides):
        return
    same_gap = address(a.primal) - address(b.primal) == address(a.shadow) - address(b.shadow)
    if not (same_gap and a.primal.strides == a.shadow.strides and b.primal.strides == b.shadow.strides):
        raise Error(
            f"{title(first)} and {title(second)} do not overlap as their primals do",
            "Make all the shadows with one call: dx, dy = s2s.make_zero((x, y)).",
        )
