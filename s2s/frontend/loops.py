"""Loops. The names that a loop carries become cells, and its body is lowered until their types settle."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import gast

from s2s.frontend import generators, iteration, reductions
from s2s.frontend.branches import Path, choose, common, follow
from s2s.frontend.context import Frame, Lowerer, lowers
from s2s.frontend.expressions import condition
from s2s.frontend.jumps import ITEMS
from s2s.frontend.statements import bind
from s2s.frontend.templates import fill, signature, template
from s2s.frontend.values import Iteration, Poison, Tuple, Value
from s2s.ir.builder import FALSE, TRUE
from s2s.ir.nodes import Atom, Block, For, Var, While
from s2s.ir.types import BOOL, INT

_MOST_PASSES = 20
_RESIZERS = {"append", "extend", "insert", "pop"}


@lowers(gast.For)
def _for(cx: Lowerer, node: Any) -> None:
    if (generator := generators.called_by(cx, node)) is not None:
        generators.loop_over(cx, node, generator)
        return
    over = iteration.over(cx, iteration.displayed(cx, node.iter))
    if isinstance(over, Tuple):
        _unroll(cx, node, over)
    elif over.parallel and cx.options.parallel and not _has_second_exit(node):
        options, cx.options = cx.options, replace(cx.options, lenient=True)
        in_order = options.threaded or _resizes(cx, node)
        with contextlib.nullcontext() if in_order else reductions.array_reductions(cx, node) as enter:
            _counted(cx, node, over, enter)
        cx.options = options
    else:
        _counted(cx, node, over, None)


def _has_second_exit(loop: Any) -> bool:
    """Numba takes such a `prange` for a `range`."""
    nodes = (node for statement in loop.body for node in gast.walk(statement))
    return bool(loop.proceed) or any(isinstance(node, (gast.Raise, gast.Assert)) for node in nodes)


def _resizes(cx: Lowerer, loop: Any) -> bool:
    """Whether a container from outside the loop changes size in it, which threads would race to do."""
    nodes = [node for statement in loop.body for node in gast.walk(statement)]
    own = {node.id for node in nodes if isinstance(node, gast.Name) and isinstance(node.ctx, gast.Store)}
    resized = [node.value for node in nodes if isinstance(node, gast.Attribute) and node.attr in _RESIZERS]
    lists = {node.id for node in resized if isinstance(node, gast.Name)} - own
    return ITEMS in cx.frame.names or any(cx.frame.owner_of(name) for name in lists)


def _counted(cx: Lowerer, node: Any, over: Iteration, enter_parallel: Callable[[], None] | None) -> None:
    is_name = isinstance(node.target, gast.Name) and over.is_range and cx.frame.file is not None
    names = [node.target.id] if is_name else ["ijklm"[axis % 5] for axis in range(len(over.ranges))]
    indices = [Var(name, INT, not is_name) for name in names]
    proceed = Var("more", BOOL) if node.proceed or over.more else None

    def iterate() -> Atom:
        if enter_parallel is not None:
            cx.options = replace(cx.options, threaded=True)
            enter_parallel()
        if node.proceed:
            cx.frame.names[node.proceed] = TRUE
        bind(cx, node.target, over.item(indices))
        cx.block(node.body)
        stays, more = cx.frame.names[node.proceed] if node.proceed else TRUE, over.more
        return stays if more is None or cx.dead else choose(cx, stays, lambda: more(indices), lambda: FALSE)

    def build(body: Block) -> None:
        for index, bounds in reversed(list(zip(indices, over.ranges, strict=True))):
            body = (For(index, *bounds, body, cx.at, proceed, parallel=enter_parallel is not None),)
        cx.statements += body

    if proceed is not None:
        cx.assign(proceed, TRUE)
    _repeat(cx, cx.frame.body.carried[node], iterate, proceed, build)


@lowers(gast.While)
def _while(cx: Lowerer, node: Any) -> None:
    first = condition(cx, node.test)
    if first == FALSE:
        return
    proceed = cx.assign(Var("more", BOOL), first)

    def iterate() -> Atom:
        at = cx.at
        if node.proceed:
            cx.frame.names[node.proceed] = TRUE
        cx.block(node.body)
        cx.at = at
        stays = cx.frame.names[node.proceed] if node.proceed else TRUE
        return FALSE if cx.dead else choose(cx, stays, lambda: condition(cx, node.test), lambda: FALSE)

    _repeat(cx, cx.frame.body.carried[node], iterate, proceed, lambda body: cx.add(While(proceed, body, cx.at)))


def _unroll(cx: Lowerer, node: Any, over: Tuple) -> None:
    def iterate(item: Value) -> None:
        bind(cx, node.target, item)
        cx.block(node.body)

    for item in over.items:
        if not cx.dead:
            stays = cx.frame.names[node.proceed] if node.proceed else TRUE
            choose(cx, stays, lambda item=item: iterate(item), lambda: None, cx.frame.body.carried[node])  # type: ignore[misc]


def _carried(frame: Frame, names: Iterable[str]) -> list[tuple[Frame, str]]:
    """Each name with its owner. A generator's loop also carries what its consumer's does."""
    own, consumer = [(frame.owner_of(name) or frame, name) for name in names], frame.consumer
    return own + (_carried(consumer.frame, consumer.frame.body.carried[consumer.loop]) if consumer else [])


def _repeat(
    cx: Lowerer,
    carried: Iterable[str],
    iterate: Callable[[], Atom],
    proceed: Var | None,
    build: Callable[[Block], None],
) -> None:
    frames = {(id(frame), name): frame for frame, name in _carried(cx.frame, carried)}
    patterns = {key: template(frame.names[key[1]], key[1]) for key, frame in frames.items() if key[1] in frame.names}

    def body() -> Atom:
        for (owner, name), pattern in patterns.items():
            frames[owner, name].names[name] = current = template(pattern, name)
            fill(cx, current, pattern)
        return iterate()

    def settled(path: Path) -> bool:
        before = {key: signature(pattern) for key, pattern in patterns.items()}
        for key in frames:
            value = None if path.dead else path.names[key[0]].get(key[1])
            if value is not None:
                wider = common(patterns.get(key, value), value, key[1])
                if key not in patterns or signature(wider) != before[key]:
                    patterns[key] = wider
        return before == {key: signature(pattern) for key, pattern in patterns.items()}

    speculating, skipped = cx.speculating, cx.skipped
    guessing = len(patterns) < len(frames)
    for _ in range(_MOST_PASSES):
        cx.speculating, cx.skipped = speculating or guessing, skipped
        try:
            path = follow(cx, body)
        finally:
            cx.speculating = speculating
        if settled(path):
            if not guessing or cx.skipped == skipped:
                break
            guessing = False
    else:
        cx.refuse("the types of the variables in this loop never settle", "Give each variable one type.")
    for (owner, name), pattern in patterns.items():
        fill(cx, pattern, None if isinstance(pattern, Poison) else frames[owner, name].names.get(name))
        if not path.dead:
            with cx.nested(path.statements):
                fill(cx, pattern, path.names[owner][name])
        frames[owner, name].names[name] = pattern
    if proceed is not None and not path.dead:
        with cx.nested(path.statements):
            cx.assign(proceed, path.value)
    build(tuple(path.statements))
