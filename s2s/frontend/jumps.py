"""Turns `break`, `continue` and `return` into structure, so that every block runs to its end.

    if x < 0:                if x < 0:
        return 0.0    =>         RESULT = 0.0
    return sqrt(x)           else:
                                 RESULT = sqrt(x)

Where no branch always jumps, flags guard what follows. Their names are no identifiers, so none is the user's.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import gast

RESULT, RUNNING = "result#", "running#"
ITEMS = "items#"  # what a comprehension fills
_DEEPEST = 24  # Python allows 100 levels of indentation, so past this depth guards follow each other and do not nest
_LONGEST_CHAIN = 12


@dataclass(frozen=True)
class _Loop:
    proceed: str  # false once the loop has been left
    live: str  # false once this iteration has been left


def structured(body: Sequence[Any]) -> list[Any]:
    """The body without jumps. Each loop gains `proceed`: the name of its flag, or None if nothing leaves it."""
    falls_off = gast.copy_location(gast.Return(None), body[-1])
    return [_set(RUNNING, True, body[0]), *_block([*body, falls_off], (), 0, itertools.count())]


def load(name: str, where: Any) -> Any:
    return gast.copy_location(gast.Name(name, gast.Load(), None, None), where)


def assignment(name: str, value: Any, where: Any) -> Any:
    return gast.copy_location(gast.Assign([gast.Name(name, gast.Store(), None, None)], value, None), where)


def _set(name: str, value: Any, where: Any) -> Any:
    return assignment(name, gast.copy_location(gast.Constant(value, None), where), where)


def _if(test: Any, body: list[Any], orelse: list[Any], where: Any) -> Any:
    return gast.copy_location(gast.If(test, body, orelse), where)


def _jumps(statements: Sequence[Any]) -> set[type]:
    """The kinds of jump that can leave these statements."""
    found: set[type] = set()
    for node in statements:
        if isinstance(node, (gast.Return, gast.Break, gast.Continue)):
            found.add(type(node))
        elif isinstance(node, gast.If):
            found |= _jumps(node.body) | _jumps(node.orelse)
        elif isinstance(node, (gast.For, gast.While)):
            found |= (_jumps(node.body) & {gast.Return}) | _jumps(node.orelse)
    return found


def leaves_early(node: Any) -> bool:
    """Whether a jump can leave a `try` or a `with`."""
    parts = [getattr(node, name, []) for name in ("body", "orelse", "finalbody")]
    return any(map(_jumps, [*parts, *(handler.body for handler in getattr(node, "handlers", ()))]))


def _sets_chunk_size(node: Any) -> bool:
    called = getattr(node.items[0].context_expr, "func", None)
    return "parallel_chunksize" in (getattr(called, "id", None), getattr(called, "attr", None))


def _never_ends(node: Any) -> bool:
    if isinstance(node, gast.If):
        return any(map(_never_ends, node.body)) and any(map(_never_ends, node.orelse))
    if isinstance(node, (gast.For, gast.While)):
        endless = isinstance(getattr(node, "test", None), gast.Constant) and node.test.value
        return gast.Break not in _jumps(node.body) and bool(endless or any(map(_never_ends, node.orelse)))
    return isinstance(node, (gast.Return, gast.Break, gast.Continue, gast.Raise))


def _unchained(node: Any, count: Iterator[int]) -> list[Any]:
    """A long chain of `elif`s as short ones in a row, each under a flag that the one before it sets in its `else`."""
    links = [node] if isinstance(node, gast.If) else []
    while links and len(links[-1].orelse) == 1 and isinstance(links[-1].orelse[0], gast.If):
        links.append(links[-1].orelse[0])
    if len(links) <= _LONGEST_CHAIN + 1:
        return [node]
    flag, out = f"undecided#{next(count)}", []
    for start in range(0, len(links), _LONGEST_CHAIN):
        is_last = start + _LONGEST_CHAIN >= len(links)
        chain = links[-1].orelse if is_last else [_set(flag, True, node)]
        for link in reversed(links[start : start + _LONGEST_CHAIN]):
            chain = [_if(link.test, link.body, chain, link)]
        chain = [_set(flag, False, node), *chain]
        out += [_if(load(flag, node), chain, [], links[start])] if start else chain
    unreachable = gast.Assert(gast.Constant(False, None), None)
    return out + [gast.fix_missing_locations(gast.copy_location(unreachable, node))] * _never_ends(node)


def _block(statements: Sequence[Any], loops: tuple[_Loop, ...], depth: int, count: Iterator[int]) -> list[Any]:
    statements = [part for node in statements for part in _unchained(node, count)]
    out: list[Any] = []
    current = out
    for position, node in enumerate(statements):
        jumps = bool(_jumps([node]))
        if jumps and isinstance(node, gast.If) and depth < _DEEPEST:
            ends = [any(map(_never_ends, branch)) for branch in (node.body, node.orelse)]
            if any(ends):
                rest = statements[position + 1 :]
                then, orelse = (
                    _block(branch if end else [*branch, *rest], loops, depth + 1, count)
                    for branch, end in zip((node.body, node.orelse), ends, strict=True)
                )
                current.append(_if(node.test, then, orelse, node))
                break
        current += _statement(node, loops, depth, count)
        if _never_ends(node):
            break
        if jumps and position + 1 < len(statements):
            guard = _if(load(loops[-1].live if loops else RUNNING, node), [], [], statements[position + 1])
            if depth < _DEEPEST:
                guard.body = _block(statements[position + 1 :], loops, depth + 1, count)
                current.append(guard)
                break
            out.append(guard)
            current = guard.body
    return out


def _statement(node: Any, loops: tuple[_Loop, ...], depth: int, count: Iterator[int]) -> list[Any]:
    def clear(*names: str) -> list[Any]:
        return [_set(name, False, node) for name in names]

    match node:
        case gast.Return():
            result = assignment(RESULT, node.value, node) if node.value else _set(RESULT, None, node)
            return [result, *clear(RUNNING, *(name for loop in loops for name in (loop.proceed, loop.live)))]
        case gast.Break():
            return clear(loops[-1].proceed, loops[-1].live)
        case gast.Continue():
            return clear(loops[-1].live)
        case gast.If():
            then, orelse = (_block(branch, loops, depth + 1, count) for branch in (node.body, node.orelse))
            return [_if(node.test, then, orelse, node)]
        case gast.With() if _sets_chunk_size(node):  # which changes no result
            return _block(node.body, loops, depth, count)
        case gast.For() | gast.While():
            number = next(count)
            flags = _Loop(f"more#{number}", f"live#{number}")
            body = [_set(flags.live, True, node), *_block(node.body, (*loops, flags), depth + 1, count)]
            is_for = isinstance(node, gast.For)
            loop = gast.For(node.target, node.iter, body, [], None) if is_for else gast.While(node.test, body, [])
            gast.copy_location(loop, node)
            orelse = _block(node.orelse, loops, depth + 1, count)
            loop.proceed = flags.proceed if _jumps(node.body) - {gast.Continue} else None
            if loop.proceed is None:
                return [loop, *orelse]
            after = [_if(load(flags.proceed, node), orelse, [], node)] if orelse else []
            return [_set(flags.proceed, True, node), loop, *after]
    return [node]
