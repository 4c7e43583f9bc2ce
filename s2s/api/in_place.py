"""`autodiff`: derivatives that are read from, and left in, shadows that the caller owns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from s2s.api import shadow_checks
from s2s.api.activities import Active, Const, Duplicated, Mode
from s2s.api.arguments import check_callable
from s2s.api.objects import MISSING, Place, places
from s2s.api.shadow_checks import Named
from s2s.errors import Error
from s2s.host import arithmetic, derivatives, trees, typed
from s2s.host.arithmetic import is_float
from s2s.host.boundary import Boundary, mirrored
from s2s.host.forward import Forward
from s2s.host.level import Level
from s2s.host.origin import located, name_of
from s2s.host.peers import together
from s2s.host.reverse import Reverse
from s2s.host.searches.points import require_known
from s2s.host.table import Shadow, starts_level


@dataclass(eq=False)
class _Argument:
    name: str
    given: Any
    root: Place
    leaves: list[Place] = field(default_factory=list)  # of a Duplicated: its floats on entry
    shadows: list[Shadow] = field(default_factory=list)
    outline: Any = None  # of an Active: what its adjoint looks like
    in_place: bool = False  # the function gets the caller's own arrays, and not private copies


@starts_level
def autodiff(mode: Mode, f: Any, *args: Any) -> tuple[Any, Any]:
    """Differentiate one call, as Enzyme does. Each argument is a `Duplicated`, an `Active` or a `Const`.

    `f` may be `Duplicated(f, make_zero(f))`, for the derivatives of what a closure or an object holds.

    In `Reverse` mode `f` returns a real scalar, whose adjoint is 1, or nothing. The result is its value and a tuple
    with the adjoint of each `Active` argument, and None for the others. In `Forward` mode the result is the value and
    its tangent.
    """
    try:
        arguments = _checked(mode, f, args)
    except Error as error:
        raise located(error) from None
    level = Reverse() if mode is Mode.Reverse else Forward()
    boundary = Boundary(level, arguments[0].root.primal)
    try:
        for argument in arguments:
            _admit(boundary, argument)
        boundary.function, *values = (argument.root.primal for argument in arguments)
        value = boundary.run_recorded(tuple(values), {})
        duplicated = [argument for argument in arguments if isinstance(argument.given, Duplicated)]
        if isinstance(level, Forward):
            tangent = mirrored(level, value, derivatives.shadows_of(boundary, value))
            for argument in duplicated:
                _leave_tangents(level, argument)
            return value, tangent
        _seed(boundary, level, value, duplicated)
    finally:
        level.close()
    together(level, (), level.sweep)
    return value, tuple([_leave_adjoints(level, argument) for argument in arguments][1:])


def _refuse_typed(root: Place) -> None:
    for held in (place.primal for place in places(root)):
        if typed.is_typed(held) and trees.holds_floats(held):
            cause = f"a {type(held).__name__} of Numba's holds floats, and `autodiff` can give it no shadow"
            raise Error(cause, "Use s2s.grad or s2s.vjp, or pass it on its own in `Const`.")


def _floats(root: Place) -> list[Place]:
    return [place for place in places(root) if is_float(place.primal)]


def _is_shared(place: Place) -> bool:
    """Whether a leaf lies in a container that belongs to the primal and to the shadow at once."""
    holder = place.parent
    while holder is not None and isinstance(holder.primal, tuple):
        holder = holder.parent
    return holder is not None and holder.primal is holder.shadow


def _checked(mode: Any, f: Any, args: tuple[Any, ...]) -> list[_Argument]:
    if not isinstance(mode, Mode):
        raise Error(f"the mode is {trees.describe(mode)}", "Pass s2s.Reverse or s2s.Forward first.")
    arguments = []
    for k, given in enumerate((f, *args)):
        name = f"argument {k - 1}" if k else "the function"
        if not isinstance(given, (Const, Active, Duplicated)):
            if k and _floats(Place(given, None)):
                raise Error(f"{name} holds floats and has no activity", "Wrap it in s2s.Duplicated, Active or Const.")
            given = Const(given)
        if isinstance(given, Active) and mode is Mode.Forward:
            raise Error(f"{name} is Active, and so has no tangent", "In forward mode, use Duplicated(x, tangent).")
        argument = _Argument(name, given, Place(given.value, getattr(given, "shadow", None)))
        if not isinstance(given, Const):
            argument.leaves = _floats(argument.root)
            _refuse_typed(argument.root)
            argument.in_place = not _is_tree(given.value, argument.leaves)
        if isinstance(given, Active) and argument.in_place:
            raise Error(f"{name} is Active, but is not a tree of floats", "Use Duplicated(x, s2s.make_zero(x)).")
        arguments.append(argument)
    check_callable(arguments[0].root.primal)
    _check_shadows(arguments)
    return arguments


def _is_tree(value: Any, floats: list[Place]) -> bool:
    try:
        return sum(map(is_float, trees.leaves(value))) == len(floats)
    except Error:
        return False


def _check_shadows(arguments: list[_Argument]) -> None:
    def leaves_of(chosen: list[_Argument]) -> list[Named]:
        return [(a.name, place) for a in chosen if isinstance(a.given, Duplicated) for place in a.leaves]

    for leaf in leaves_of(arguments):
        shadow_checks.check_leaf(leaf)
        if _is_shared(leaf[1]):
            raise Error(f"{shadow_checks.title(leaf)} is the primal itself", "Make the shadow with s2s.make_zero.")
    primals = [place.primal for argument in arguments for place in _floats(Place(argument.given.value, None))]
    shared = shadow_checks.shared_shadows(leaves_of(arguments), [a for a in primals if isinstance(a, np.ndarray)])
    for argument in arguments:
        argument.in_place |= argument.name in shared
    own = leaves_of([a for a in arguments if a.in_place])
    own = [leaf for leaf in own if isinstance(leaf[1].primal, np.ndarray) and leaf[1].primal.ndim]
    for i, j in shadow_checks.overlapping_pairs([place.primal for _, place in own]):
        shadow_checks.check_alike(own[i], own[j])
    for argument in arguments[1:]:  # a constant that is also reached as an active array gets a copy of its own
        if own and isinstance(argument.given, Const) and _is_tree(argument.given.value, _floats(argument.root)):
            mine = [leaf for leaf in trees.leaves(argument.given.value) if isinstance(leaf, np.ndarray)]
            pairs = shadow_checks.overlapping_pairs([*mine, *(place.primal for _, place in own)])
            argument.leaves = [argument.root] if any(i < len(mine) <= j for i, j in pairs) else []


def _admit(boundary: Boundary, argument: _Argument) -> None:
    level = boundary.level
    if argument.in_place:
        for place in argument.leaves:
            if arithmetic.is_array(place.primal):
                argument.shadows.append(level.activate(place.primal))
            else:
                place.replace("primal", level.lower(arithmetic.fresh, place.primal))
                argument.shadows.append(level.track(place.primal))
    elif argument.leaves or isinstance(argument.given, Active):
        argument.outline = trees.mapped(trees.outline, argument.root.primal)
        argument.root.primal = boundary.admit(argument.root.primal, argument.shadows)
    if isinstance(level, Forward):
        given = [place.shadow for place in argument.leaves] if isinstance(argument.given, Duplicated) else []
        for k, shadow in enumerate(argument.shadows):
            derivatives.seed(level, shadow, given[k] if given else None)


def _seed(boundary: Boundary, level: Reverse, value: Any, duplicated: list[_Argument]) -> None:
    counts = boundary.counts(value, is_loss=False)
    if value is not None and not derivatives.is_real_scalar(value):
        raise boundary.refusal(
            f"`{name_of(boundary.function)}` returns {trees.describe(value)}, which has no adjoint to start from",
            "Return a real scalar or nothing, and write other results into a Duplicated argument; or use s2s.vjp.",
        )
    after = [(argument.name, place) for argument in duplicated for place in _floats(argument.root)]
    for leaf in after:
        place = leaf[1]
        if not trees.mirrors(place.primal, place.shadow) and is_float(place.shadow) and np.any(place.shadow):
            cause = f"{shadow_checks.title(leaf)} is not zero, but the call leaves {trees.describe(place.primal)} there"
            raise boundary.refusal(cause, "Keep that part's shape, or start with a zero shadow for it.")
    if counts and (shadow := level.find(value)) is not None:
        level.accumulate(shadow, 1.0)
    for _, place in after:
        if trees.mirrors(place.primal, place.shadow) and not _is_shared(place):
            if (shadow := level.find(place.primal)) is not None:
                level.accumulate(shadow, place.shadow)
            if arithmetic.is_array(place.shadow):  # so that shadows that overlap count once
                level.lower(arithmetic.store, place.shadow, ..., 0)


def _leave_adjoints(level: Level, argument: _Argument) -> Any:
    if isinstance(argument.given, Const):
        return None
    if isinstance(argument.given, Active):
        return mirrored(level, argument.outline, argument.shadows)
    kept = [_leave(level, place, shadow) for place, shadow in zip(argument.leaves, argument.shadows, strict=True)]
    return None if all(kept) else argument.root.shadow


def _leave_tangents(level: Level, argument: _Argument) -> None:
    for place in _floats(argument.root):
        if place.shadow is not MISSING and not _is_shared(place):
            shadow = level.find(place.primal)
            require_known(level, [shadow])
            _leave(level, place, shadow)


def _leave(level: Level, place: Place, shadow: Shadow | None) -> bool:
    """Put what a shadow holds in the caller's, and tell whether the caller can see it there."""
    if arithmetic.is_array(place.shadow) and trees.mirrors(place.primal, place.shadow):
        level.lower(arithmetic.store, place.shadow, ..., 0 if shadow is None else shadow)
        return True
    return place.replace("shadow", mirrored(level, place.primal, [shadow]))
