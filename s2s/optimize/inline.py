"""Replaces calls of small functions, and of those that are called from one place, by their bodies."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import replace
from typing import Any

from s2s.analysis.aliases import Aliases, references
from s2s.analysis.effects import Effects
from s2s.ir import ops
from s2s.ir.nodes import Assign, Block, Call, For, Function, If, Program, Stmt, Symbol
from s2s.ir.walk import assignments, blocks, callees, reachable, recursive, rename, rewrite, substitute, walk
from s2s.optimize.simplify import size

_SMALL = 60
_DEEPEST = 48  # Python allows 20 loops and 100 indents, and the adjoint adds some of its own
_LARGEST_CALLER = 1500  # Numba's time grows faster than the length of a function


def inline(program: Program, *roots: Symbol, everything: bool = False) -> dict[Symbol, Function]:
    done = reachable(program, roots)
    uses = Counter([*roots, *(callee for function in done.values() for callee in callees(function))])
    kept, effects = recursive(done), Effects(done)
    sizes: dict[Symbol, int] = {}
    for symbol, caller in done.items():
        sizes[symbol] = size(caller)
        if not callees(caller):
            continue
        aliases = effects.apart(caller) if caller.overlaps is None else effects.aliases(caller)
        depth = _depth(caller.body)

        def expand(call: Any, symbol: Symbol = symbol, aliases: Aliases = aliases, depth: int = depth) -> Any:
            if not isinstance(call, Call) or call.function in kept or call.chunks:
                return None
            callee, cost = done[call.function], sizes[call.function]
            worthwhile = (cost <= _SMALL or uses[call.function] == 1) and sizes[symbol] + cost <= _LARGEST_CALLER
            worthwhile = worthwhile and (own := _depth(callee.body)) + depth * (own > 0) <= _DEEPEST
            special = callee.native is not None or callee.rule or callee.boundscheck != aliases.function.boundscheck
            if callee.rule if everything else not worthwhile or special or _knows_more_apart(callee, call, aliases):
                return None
            sizes[symbol] += cost
            return _expanded(call, callee)

        done[symbol] = replace(caller, body=rewrite(caller.body, expand))
    return reachable(done, roots)


def _depth(block: Block) -> int:
    """How deep it nests, where a loop counts as four branches."""
    inner = ((1 if isinstance(s, If) else 4) + _depth(part) for s in block for part in blocks(s))
    return max(inner, default=0)


def _knows_more_apart(callee: Function, call: Call, aliases: Aliases) -> bool:
    """Buffers that swap names are one alias class in the caller, but a callee's loops can be told that they differ."""
    if not any(isinstance(statement, For) for statement in walk(callee.body)):
        return False
    if callee.overlaps is None:
        return any(map(aliases.flows, references(call.args)))
    memory = [(param, arg) for param, arg in zip(callee.params, call.args, strict=True) if references([arg])]
    return any(
        aliases.may_alias(a, b) and not any({p, q} <= group for group in callee.overlaps)
        for (p, a), (q, b) in itertools.combinations(memory, 2)
    )


def _called_from(statement: Any, call: Call) -> list[Stmt] | None:
    """A refusal keeps the chain of calls that leads to it."""
    applied = ops.applied(statement)
    if applied is None or applied.op.refusal is None:
        return None
    op = replace(applied.op, refusal=applied.op.refusal.called_from(call.at.span))
    return [replace(statement, value=replace(applied, op=op))]


def _expanded(call: Call, callee: Function) -> list[Stmt]:
    names = {var: var.fresh() for var in (*callee.params, *assignments(callee.body))}
    body = rewrite(rename(callee.body, names), lambda statement: _called_from(statement, call))
    if callee.at.span is None:  # one of ours, whose statements take the line of the call
        body = rewrite(body, lambda s: [replace(s, at=replace(s.at, span=call.at.span))])
    return [
        *(Assign(names[param], arg, call.at) for param, arg in zip(callee.params, call.args, strict=True)),
        *body,
        *(Assign(t, substitute(r, names), call.at) for t, r in zip(call.targets, callee.results, strict=True)),
    ]
