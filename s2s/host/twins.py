"""The forward twins of compiled calls and custom rules on a `Linear` tape. Each runs again on copies of its inputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from s2s.compiler import arguments, pieces
from s2s.compiler.lowered import Lowered, lowered
from s2s.host import linear, trees
from s2s.host.arithmetic import is_float
from s2s.host.boundary import mirrored
from s2s.host.linear import Linear
from s2s.host.table import Args, Shadow
from s2s.ir.types import is_array, is_number
from s2s.rules.custom import CustomRule


def of_compiled(level: Linear, function: Any, args: Args, record: Callable[[], Any]) -> Any:
    """Record a call, and give it a twin if running it again has no effect."""
    source = lowered(function, arguments.bound(function, args, {}) if arguments.is_variadic(function) else args)
    flat = arguments.leaves(args)
    values = [flat[place] for place in source.places]
    written = [values[k] for k in source.written]
    clash = any(sum(arguments.share_memory(array, value) for value in values) > 1 for array in written)
    if clash or not (source.repeatable and source.has_rules(forward=True)):
        return record()
    if not all(isinstance(array, np.ndarray) for array in written):
        return record()
    saved, active = list(map(level.save, values)), [level.find(value) is not None for value in values]
    if source.has_rules(forward=False) or source.has_containers:
        result = record()
    else:
        result = _without_reverse(level, source, values)
    outputs = [level.find(leaf) if is_float(leaf) else None for leaf in arguments.leaves((result,))]
    inputs = frozenset(k for k, flag in enumerate(active) if flag)
    level.twin(_push_compiled, source, saved, inputs, list(map(level.find, values)), outputs)
    return result


def _without_reverse(level: Linear, source: Lowered, values: list[Any]) -> Any:
    result = pieces.result_of(source.primal.result, iter(enumerate(source.routine(*values))))[0]
    for k in source.written:
        if is_float(values[k]):
            level.activate(values[k], written=True)
    for leaf in filter(is_float, arguments.leaves((result,))):
        level.activate(leaf) if isinstance(leaf, np.ndarray) else level.track(leaf)
    _only_forward(level)
    return result


def _only_forward(level: Linear) -> None:
    level.lacks_reverse = True
    level.record(lambda level: None)


def _push_compiled(
    source: Lowered, saved: list[Any], active: frozenset[int], inputs: list[Any], outputs: list[Shadow | None]
) -> None:
    tangent, function = source.routine.tangent(active, frozenset()), source.primal.function
    values = arguments.with_copies(tuple(saved), tangent.written)

    def given(k: int) -> Any:
        if is_number(function.params[k].type):
            return linear.read(inputs[k])
        return np.zeros_like(values[k]) if inputs[k] is None and is_array(function.params[k].type) else inputs[k]

    out = tangent.routine(*values, *map(given, tangent.given))
    found = dict(zip(tangent.returned, out[len(function.results) :], strict=True))
    positions = pieces.result_of(source.primal.result, iter(enumerate(out)))[1]
    for shadow, position in zip(outputs, positions, strict=True):
        if shadow is not None and position in found:
            linear.write(shadow, found[position])


def of_rule(level: Linear, rule: CustomRule, args: Args, record: Callable[[], Any], run: Callable[..., Any]) -> Any:
    """`run(args, tangents)` gives the rule's value, and a tangent or None for each of its floats."""
    saved, inputs = trees.mapped(level.save, args), [level.find(leaf) for leaf in filter(is_float, trees.leaves(args))]
    if rule.forward is not None:
        value = record()
        outputs = [level.find(leaf) for leaf in filter(is_float, trees.leaves(value))]
    else:
        value = run(args, mirrored(level, args, [None] * len(inputs)))[0]
        outputs = [level.new_shadow(leaf) for leaf in filter(is_float, trees.leaves(value))]
        _only_forward(level)

    def push() -> None:
        for shadow, tangent in zip(outputs, run(saved, mirrored(level, saved, inputs))[1], strict=True):
            if shadow is not None and tangent is not None:
                linear.write(shadow, tangent)

    level.twin(push)
    return value
