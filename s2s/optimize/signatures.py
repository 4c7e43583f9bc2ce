"""Drops the parameters that a function does not read, and the results that no caller does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from s2s.ir.nodes import Call, Function, Program, Symbol, Var
from s2s.ir.walk import reachable, rewrite, used_variables, walk
from s2s.optimize.simplify import tidy

_MOST_ROUNDS = 8


def prune_signatures(program: Program, roots: Collection[Symbol]) -> dict[Symbol, Function]:
    pruned = reachable(program, roots)
    for _ in range(_MOST_ROUNDS):
        params: dict[Symbol, set[int]] = {}
        results: dict[Symbol, set[int]] = defaultdict(set)
        for symbol, function in pruned.items():
            used = used_variables(function)
            params[symbol] = {k for k, param in enumerate(function.params) if param in used or symbol in roots}
            for call in walk(function.body):
                if isinstance(call, Call):
                    results[call.function].update(k for k, target in enumerate(call.targets) if target in used)
        results.update({root: set(range(len(pruned[root].results))) for root in roots})
        if all((len(params[s]), len(results[s])) == (len(f.params), len(f.results)) for s, f in pruned.items()):
            break
        pruned = reachable(tidy({s: _narrowed(s, f, params, results) for s, f in pruned.items()}), roots)
    return pruned


def _only(items: Sequence[Any], kept: set[int]) -> tuple[Any, ...]:
    return tuple(item for k, item in enumerate(items) if k in kept)


def _narrowed(
    symbol: Symbol, function: Function, params: dict[Symbol, set[int]], results: dict[Symbol, set[int]]
) -> Function:
    def narrow(call: Any) -> list[Call] | None:
        if not isinstance(call, Call):
            return None
        callee = call.function
        return [Call(_only(call.targets, results[callee]), callee, _only(call.args, params[callee]), call.at)]

    kept: tuple[Var, ...] = _only(function.params, params[symbol])
    overlaps = function.overlaps and tuple(group & set(kept) for group in function.overlaps)
    body, returned = rewrite(function.body, narrow), _only(function.results, results[symbol])
    return replace(function, params=kept, body=body, results=returned, overlaps=overlaps)
