"""Replaces calls of small functions, and of those that are called from one place, by their bodies."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from s2s.ir.nodes import Assign, Call, Function, Program, Stmt, Symbol
from s2s.ir.walk import assignments, callees, reachable, recursive, rename, rewrite, substitute
from s2s.optimize.simplify import size

_SMALL = 60
_LARGEST_CALLER = 1500  # Numba's time grows faster than the length of a function


def inline(program: Program, root: Symbol) -> dict[Symbol, Function]:
    done = reachable(program, [root])
    uses = Counter(callee for function in done.values() for callee in callees(function))
    kept = recursive(done)
    sizes: dict[Symbol, int] = {}
    for symbol, caller in done.items():
        sizes[symbol] = size(caller)

        def expand(call: Any, symbol: Symbol = symbol, caller: Function = caller) -> list[Stmt] | None:
            if not isinstance(call, Call) or call.function in kept:
                return None
            callee, cost = done[call.function], sizes[call.function]
            worthwhile = (cost <= _SMALL or uses[call.function] == 1) and sizes[symbol] + cost <= _LARGEST_CALLER
            if not worthwhile or callee.native is not None or callee.rule or callee.boundscheck != caller.boundscheck:
                return None
            sizes[symbol] += cost
            names = {var: var.fresh() for var in (*callee.params, *assignments(callee.body))}
            body = rename(callee.body, names)
            if callee.at.span is None:  # one of ours, whose statements take the line of the call
                body = rewrite(body, lambda statement: [replace(statement, at=call.at)])
            return [
                *(Assign(names[param], arg, call.at) for param, arg in zip(callee.params, call.args, strict=True)),
                *body,
                *(Assign(t, substitute(r, names), call.at) for t, r in zip(call.targets, callee.results, strict=True)),
            ]

        done[symbol] = replace(caller, body=rewrite(caller.body, expand))
    return reachable(done, [root])
