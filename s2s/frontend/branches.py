"""Lowers a choice between two paths, and joins the names that they assign."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from s2s.frontend.context import AwaitingRecursion, Frame, Lowerer, Unbound
from s2s.frontend.jumps import RESULT, RUNNING
from s2s.frontend.templates import fill, merged, signature, template
from s2s.frontend.values import Poison, Value, describe
from s2s.ir.builder import FALSE, NOTHING
from s2s.ir.nodes import Atom, Const, If, Stmt


@dataclass
class Path:
    statements: list[Stmt]
    names: dict[int, dict[str, Value]]  # by the identity of each frame
    value: Value
    dead: bool


def follow(cx: Lowerer, lower: Callable[[], Value]) -> Path:
    """Lower one path into a block of its own, and leave the state as it was."""
    frames, options, at = list(cx.frames), cx.options, cx.at
    before = [frame.names for frame in frames]
    for frame in frames:
        frame.names = dict(frame.names)
    value = None
    try:
        with cx.nested() as statements:
            value = lower()
    except (AwaitingRecursion, Unbound) as pending:
        if isinstance(pending, Unbound) and not cx.speculating:
            raise
        cx.skipped += isinstance(pending, Unbound)
        cx.dead = True
    finally:
        after = {id(frame): frame.names for frame in frames}
        for frame, names in zip(frames, before, strict=True):
            frame.names = names
        cx.frames, cx.frame, cx.options, cx.at = frames, frames[-1], options, at
    dead, cx.dead = cx.dead, False
    return Path(statements, after, value, dead)


def choose(
    cx: Lowerer,
    test: Atom,
    then: Callable[[], Value],
    orelse: Callable[[], Value],
    carried: Iterable[str] | None = None,
) -> Value:
    """Lower `then() if test else orelse()`. Of this frame's names, only the `carried` ones survive a difference."""
    if isinstance(test, Const):
        return then() if test.value else orelse()
    paths = follow(cx, then), follow(cx, orelse)
    alive = [path for path in paths if not path.dead]
    value = NOTHING
    if len(alive) == 2:
        for frame in cx.frames:
            _join_names(cx, frame, paths, carried if frame is cx.frame else None)
        if paths[0].value is not None:
            value = _join(cx, "choice", paths, [path.value for path in paths], temporary=True)
    cx.dead = not alive
    kept = [() if len(alive) == 1 and not path.dead else tuple(path.statements) for path in paths]
    cx.add(If(test, kept[0], kept[1], cx.at))
    if len(alive) == 1:  # the other path raises, so this one need not be nested
        cx.statements += alive[0].statements
        for frame in cx.frames:
            frame.names = alive[0].names[id(frame)]
        value = alive[0].value
    if isinstance(value, Poison):
        cx.refuse(value.cause, "Give both sides the same type.")
    return value


def _join_names(cx: Lowerer, frame: Frame, paths: tuple[Path, Path], carried: Iterable[str] | None) -> None:
    sides = [path.names[id(frame)] for path in paths]
    for name in {**sides[0], **sides[1]} if carried is None else carried:
        values = [side.get(name) for side in sides]
        if values[0] is not values[1]:
            for k in (0, 1):  # what a path holds after it has returned must not widen the type
                returned = sides[k].get(RUNNING) == FALSE and sides[1 - k].get(RUNNING) != FALSE and name != RESULT
                if returned and None not in values and len({signature(template(v, name)) for v in values}) > 1:
                    values[k] = None
            frame.names[name] = _join(cx, name, paths, values)
        elif values[0] is not None:  # both paths may have assigned it
            frame.names[name] = values[0]


def _join(cx: Lowerer, name: str, paths: tuple[Path, Path], values: list[Value], temporary: bool = False) -> Value:
    if values[0] == values[1]:
        return values[0]
    defined = [value for value in values if value is not None]
    pattern = common(defined[0], defined[-1], name)
    if temporary and hasattr(pattern, "temporary"):
        pattern = type(pattern)(name, pattern.type, True)
    for path, value in zip(paths, values, strict=True):
        with cx.nested(path.statements):
            fill(cx, pattern, value)
    return pattern


def common(a: Value, b: Value, name: str) -> Value:
    """A template for both values, or a `Poison` that says why there is none."""
    for side in (a, b):
        if isinstance(side, Poison):
            return side
    label = "the result" if name == RESULT else f"`{name}`"
    return merged(a, b, name) or Poison(f"{label} is {describe(a)} on one path and {describe(b)} on another")
