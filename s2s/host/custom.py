"""Calls of functions that the user has given a rule."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any

import numpy as np

from s2s.errors import Error, Span
from s2s.host import arithmetic, calls, trees, twins
from s2s.host.arithmetic import is_float
from s2s.host.boundary import mirrored
from s2s.host.forward import Forward
from s2s.host.level import Level
from s2s.host.linear import Linear
from s2s.host.memory import overlap, same_bits
from s2s.host.origin import name_of
from s2s.host.reach import captured, touches
from s2s.host.reverse import Reverse
from s2s.host.table import Args, Kwargs
from s2s.rules.custom import RULES, CustomRule


def _call(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
    rule = RULES[id(function)]
    try:
        args = _positional(function, args, kwargs)
        _check_inputs(level, rule, args)
        if isinstance(level, Linear) and rule.tangent is not None and not rule.writes:
            return twins.of_rule(
                level, rule, args, partial(_record, level, rule, args), partial(_tangents, level, rule)
            )
        if isinstance(level, Reverse):
            return _record(level, rule, args)
        assert isinstance(level, Forward)
        return _push(level, rule, args)
    except Error as error:
        raise level.refuse(error) from None


calls.CUSTOM.append(_call)


def _positional(function: Any, args: Args, kwargs: Kwargs) -> Args:
    """Every parameter in order, with defaults filled in. A function that is not Python's gets what was passed."""
    source = getattr(function, "py_func", function)
    if not kwargs and not inspect.isfunction(source):
        return args
    try:
        bound = inspect.signature(source).bind(*args, **kwargs)
    except ValueError:
        raise Error(f"`{name_of(function)}` has a rule, and takes keywords", "Pass them by position.") from None
    given = dict(bound.kwargs)
    bound.apply_defaults()
    if given.keys() & bound.kwargs.keys():
        raise Error(
            f"`{name_of(function)}` has a rule, which cannot be given the keyword `{min(bound.kwargs)}`",
            "Give the rule to a function of yours that takes everything by position.",
        )
    return bound.args


def _check_inputs(level: Level, rule: CustomRule, args: Args) -> None:
    name = name_of(rule.function)
    hidden = [leaf for leaf in trees.leaves(args) if not is_float(leaf)]
    hidden += [
        part for f in (rule.function, rule.forward, rule.tangent) if inspect.isfunction(f) for part in captured(f)
    ]
    if touches(level, tuple(hidden)):
        raise Error(
            f"`{name}` has a rule, but can reach active data that is not among the floats and arrays of its arguments",
            "A rule gives derivatives only for its arguments. Pass that data as one.",
        )
    for k in rule.writes:
        others = [leaf for j, arg in enumerate(args) if j != k for leaf in _arrays(arg)]
        if any(overlap(written, other) for written in _arrays(args[k]) for other in others):
            raise Error(
                f"`{name}` has a rule, and overwrites argument {k}, which shares memory with another",
                "Pass a copy of one of them.",
            )


def _arrays(tree: Any) -> list[np.ndarray]:
    return [leaf for leaf in trees.leaves(tree) if isinstance(leaf, np.ndarray) and is_float(leaf)]


def _floats(tree: Any) -> list[Any]:
    return [leaf for leaf in trees.leaves(tree) if is_float(leaf)]


def _run(level: Level, rule: CustomRule, part: Any, args: Args, *given: Any) -> tuple[Any, Any]:
    """Call the part of a rule that does the function's work, and see that it writes only what it declares."""
    read = [(k, a, a.copy("K")) for k, arg in enumerate(args) if k not in rule.writes for a in _arrays(arg)]
    result = level.lower(part, *given)
    for k, array, before in read:
        if not same_bits(array, before):
            raise _fault(rule, part, f"overwrites argument {k}", f"Say so when you give the rule, with writes=({k},).")
    if not isinstance(result, tuple) or len(result) != 2:
        second = "tangent" if part is rule.tangent else "saved"
        raise _fault(rule, part, f"returns {trees.describe(result)}", f"It must return a pair: (value, {second}).")
    return trees.mapped(lambda leaf: _own(level, leaf), result[0]), result[1]


def _own(level: Level, leaf: Any) -> Any:
    """A copy that can be made active, whatever else holds the original."""
    if not is_float(leaf):
        return leaf
    return level.lower(arithmetic.copy if isinstance(leaf, np.ndarray) else arithmetic.fresh, leaf)


def _fault(rule: CustomRule, part: Any, what: str, remedy: str) -> Error:
    return Error(f"{_title(rule, part)} {what}", remedy, Span.of(part))


def _title(rule: CustomRule, part: Any) -> str:
    role = "tangent" if part is rule.tangent else "forward" if part is rule.forward else "backward"
    return f"`{name_of(part)}`, the {role} rule of `{name_of(rule.function)}`,"


def _pairs(rule: CustomRule, part: Any, primal: Any, given: Any, what: str) -> list[tuple[Any, Any]]:
    try:
        return list(trees.pairs(primal, given, f"{what} from {_title(rule, part)}", loose=True))
    except Error as error:
        raise error.called_from(Span.of(part)) from None


def _missing(rule: CustomRule, mode: str, way: str) -> Error:
    name = name_of(rule.function)
    return Error(f"`{name}` has a custom rule, but none for {mode} mode", f"Give it one with s2s.{way.format(name)}.")


def _record(level: Reverse, rule: CustomRule, args: Args) -> Any:
    if rule.forward is None:
        raise _missing(rule, "reverse", "defvjp({}, forward, backward)")
    inputs = [level.find(leaf) for leaf in _floats(args)]
    value, saved = _run(level, rule, rule.forward, args, *args)
    written = [[level.activate(array, written=True) for array in _arrays(args[k])] for k in rule.writes]
    outputs = [level.new_shadow(leaf) for leaf in _floats(value)]
    outlines = trees.mapped(trees.outline, (args, value))
    level.record(_pull, rule, trees.mapped(level.save, saved), *outlines, inputs, outputs, written)
    return value


def _pull(level: Reverse, rule: CustomRule, saved: Any, args: Args, value: Any, *shadows: Any) -> None:
    inputs, outputs, written = shadows
    after = []
    for k, arrays in zip(rule.writes, written, strict=True):
        remaining = iter(arrays)
        parts = [next(remaining) if isinstance(leaf, np.ndarray) else None for leaf in _floats(args[k])]
        after.append(mirrored(level, args[k], parts))
        for shadow in arrays:
            level.lower(arithmetic.store, shadow, ..., 0)
    saved = trees.mapped(lambda leaf: _own(level, leaf), saved)  # the rule may overwrite what it is given
    adjoints = level.lower(rule.backward, saved, mirrored(level, value, outputs), *after)
    if not isinstance(adjoints, tuple) or len(adjoints) != len(args):
        remedy = f"It must return a tuple of {len(args)}: one adjoint for each argument, or None for zero."
        raise _fault(rule, rule.backward, f"returns {trees.describe(adjoints)}", remedy)
    pairs = [
        pair
        for k, (arg, adjoint) in enumerate(zip(args, adjoints, strict=True))
        for pair in _pairs(rule, rule.backward, arg, adjoint, f"the adjoint of argument {k}")
    ]
    for shadow, (_, adjoint) in zip(inputs, pairs, strict=True):
        if shadow is not None and adjoint is not None:
            level.accumulate(shadow, adjoint)


def _push(level: Forward, rule: CustomRule, args: Args) -> Any:
    if rule.tangent is None:
        raise _missing(rule, "forward", "defjvp({}, rule)")
    tangents = mirrored(level, args, [level.find(leaf) for leaf in _floats(args)])
    value, tangent = _run(level, rule, rule.tangent, args, args, tangents)
    for k in rule.writes:
        for array, after in zip(_arrays(args[k]), _arrays(tangents[k]), strict=True):
            level.lower(arithmetic.store, level.activate(array, written=True), ..., after)
    for leaf, part in _pairs(rule, rule.tangent, value, tangent, "the tangent"):
        if part is not None:
            level.assign(leaf, part)
    return value


def _tangents(level: Level, rule: CustomRule, args: Args, tangents: Args) -> tuple[Any, list[Any]]:
    value, tangent = _run(level, rule, rule.tangent, args, args, tangents)
    return value, [part for _, part in _pairs(rule, rule.tangent, value, tangent, "the tangent")]
