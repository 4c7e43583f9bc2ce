"""Chooses which values of a block to save for its reverse, and which to recompute: a minimum cut.

a, b, c = u[i - 1], u[i], u[i + 1]      overwritten later, so not recomputable
curve = a - 2 * b + c                   saved: one value in place of three
y = k * curve                           its reverse needs curve
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from s2s.ir.nodes import Var

NEVER = math.inf
_SOURCE, _SINK = "source", "sink"


@dataclass(frozen=True)
class Costs:
    save: float
    recompute: float
    operands: tuple[Var, ...] = ()


def choose(values: Mapping[Var, Costs], needed: Iterable[Var]) -> tuple[set[Var], set[Var]]:
    """The values to save, and those to recompute from them. Operands that are not among `values` cost nothing."""
    needed = [var for var in needed if var in values]
    relevant = _upstream(values, needed, ())
    capacity: dict[Any, dict[Any, float]] = defaultdict(dict)

    def edge(a: Any, b: Any, amount: float) -> None:
        capacity[a][b] = amount
        capacity[b].setdefault(a, 0)

    for var in relevant:  # a value is two nodes, and cutting the edge between them saves it
        costs = values[var]
        edge((var,), var, costs.save)
        if costs.recompute:
            edge(_SOURCE, (var,), costs.recompute)
        for operand in costs.operands if costs.recompute < NEVER else ():
            if operand in values:
                edge(operand, (var,), NEVER)
    for var in needed:
        edge(var, _SINK, NEVER)
    reached = _saturate(capacity)
    saved = {var for var in relevant if (var,) in reached and var not in reached}
    used = _upstream(values, needed, saved)
    return saved & used.keys(), used.keys() - saved


def _upstream(values: Mapping[Var, Costs], start: Iterable[Var], stops: Any) -> dict[Var, None]:
    seen = dict.fromkeys(start)
    pending = list(seen)
    while pending:
        var = pending.pop()
        if var not in stops and values[var].recompute < NEVER:
            new = [operand for operand in values[var].operands if operand in values and operand not in seen]
            seen.update(dict.fromkeys(new))
            pending += new
    return seen


def _saturate(capacity: dict[Any, dict[Any, float]]) -> set[Any]:
    """Push a maximum flow. Gives the nodes that the source still reaches."""
    reached = {_SOURCE}
    for first in list(capacity[_SOURCE]):
        while capacity[_SOURCE][first] and first not in reached:
            before, queue = {first: _SOURCE}, deque([first])
            while queue and _SINK not in before:
                node = queue.popleft()
                for other, room in capacity[node].items():
                    if room and other not in before and other not in reached:
                        before[other] = node
                        queue.append(other)
            if _SINK not in before:  # no later path can leave this set either, so it is never searched again
                reached.update(before)
                break
            path, node = [], _SINK
            while node != _SOURCE:
                path.append((before[node], node))
                node = before[node]
            amount = min(capacity[a][b] for a, b in path)
            assert amount < NEVER, "a value can be neither saved nor recomputed"
            for a, b in path:
                capacity[a][b] -= amount
                capacity[b][a] += amount
    return reached
