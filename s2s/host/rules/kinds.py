"""The two usual kinds of rule: a primitive gives linear maps, and a composite is the function written in others."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from s2s.host import arrays
from s2s.host.arithmetic import is_float, same
from s2s.host.calls import no_rule, run
from s2s.host.level import Level
from s2s.host.reach import touches
from s2s.host.table import Args, F, Kwargs, handles


class Term(NamedTuple):
    """How a result depends on an operand: `push(tangent, *saved)`, and its transpose `pull(adjoint, *saved)`.

    Both are plain NumPy, and get every array that they read through `saved`. `pull` may leave broadcast axes unsummed.
    """

    operand: Any
    push: Callable[..., Any] = same
    pull: Callable[..., Any] = same
    saved: tuple[Any, ...] = ()
    result: int | None = None  # which, if the function gives several


def ignored(operand: Any) -> Term:
    """The result is piecewise constant in this operand."""
    return Term(operand, result=-1)


class Unsupported(Exception):
    """A rule does not cover the way that its function is called."""


class _Parameters:
    """The parameters of a rule, which are the options of its function that it covers."""

    def __init__(self, rule: Callable[..., Any], skip: int) -> None:
        parameters = list(inspect.signature(rule).parameters.values())[skip:]
        self.positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self.names = {p.name for p in parameters}
        self.any_number = any(p.kind is p.VAR_POSITIONAL for p in parameters)
        self.any_name = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self.out = self.positional.index("out") if "out" in self.positional else None
        self.plain = len(self.positional) if self.out is None else self.out  # so many arguments need no `split`

    def split(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs, Any]:
        """The arguments without `out`, and `out`."""
        out = None
        if kwargs:
            kwargs = {name: value for name, value in kwargs.items() if value is not np._NoValue}
            out = kwargs.pop("out", None)
            if kwargs.get("where") is True:
                del kwargs["where"]
            if not self.any_name and not kwargs.keys() <= self.names:
                raise Unsupported(f"the option `{min(kwargs.keys() - self.names)}`")
        if len(args) > len(self.positional) and not self.any_number:
            raise Unsupported(f"{len(args)} positional arguments")
        if self.out is not None and len(args) > self.out:
            args, out = (*args[: self.out], None, *args[self.out + 1 :]), args[self.out]
        return args, kwargs, out[0] if isinstance(out, tuple) else out


def deliver(level: Level, result: Any, out: Any) -> Any:
    if out is None:
        return result
    if out is ...:
        return level.call(np.asarray, result)
    if np.ndim(result) and out.shape != np.shape(result):
        raise ValueError(f"the output array has shape {out.shape}, but the result has shape {np.shape(result)}")
    arrays.setitem(level, out, ..., result)
    return out


def _handler(rule: Callable[..., Any], skip: int, operands: str, apply: Callable[..., Any]) -> Callable[..., Any]:
    parameters, names = _Parameters(rule, skip), operands.split()
    positions = [index for index, name in enumerate(parameters.positional) if name in names]

    def handle(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
        try:
            out = None
            if kwargs or len(args) > parameters.plain:
                args, kwargs, out = parameters.split(args, kwargs)
            for index in positions:
                if index < len(args) and type(args[index]) is not np.ndarray:
                    args = (*args[:index], arrays.as_array(level, args[index]), *args[index + 1 :])
                    arrays.check_plain(level, function, args)
                    if positions[0] == 0 and arrays.bare(args[index]) is not args[index]:
                        result = handle(level, function, tuple(map(arrays.bare, args)), kwargs)
                        return deliver(level, arrays.dressed(level, function(*args, **kwargs), result), out)
            if kwargs:
                kwargs = {k: arrays.as_array(level, v) if k in names else v for k, v in kwargs.items()}
            result = apply(level, function, args, kwargs)
            return result if out is None else deliver(level, result, out)
        except Unsupported as detail:
            raise no_rule(level, function, f"whose rule does not cover {detail}") from None

    return handle


def primitive(*functions: Any, operands: str = "a") -> Callable[[F], F]:
    """The rule takes the result, then the function's arguments, and gives a list of `Term`."""

    def enter(rule: F) -> F:
        def apply(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
            result = level.lower(function, *args, **kwargs)
            if type(result) is np.float64:
                for value in args:
                    result = arrays.unshared(level, result, args) if value is result else result
            elif not isinstance(result, tuple):
                if isinstance(result, np.ndarray) and result.dtype.kind in "OSU":
                    raise Unsupported(f"a result of dtype {result.dtype}")
                if not is_float(result) or level.memory.is_view(result):
                    return result
                result = arrays.unshared(level, result, args)
            links: dict[int | None, list[Any]] = {}
            covered = set()
            for operand, push, pull, saved, index in rule(result, *args, **kwargs):
                covered.add(id(operand))
                shadow = None if type(operand) is int else level.find(operand)
                if shadow is not None and index != -1:
                    links.setdefault(index, []).append((shadow, push, pull, saved))
            for value in (*args, *kwargs.values()) if kwargs else args:
                if id(value) not in covered and touches(level, (value,)):
                    raise Unsupported("an active value for one of its options")
            for index, group in links.items():
                level.define(result if index is None else result[index], group)
            return result

        handles(*functions)(_handler(rule, 1, operands, apply))
        return rule

    return enter


def composite(*functions: Any, operands: str = "") -> Callable[[F], F]:
    """The rule is the function, written with others that have rules. It runs in the function's place."""

    def enter(rule: F) -> F:
        handles(*functions)(_handler(rule, 0, operands, lambda level, _, args, kwargs: run(level, rule, args, kwargs)))
        return rule

    return enter


def constant(*functions: Any) -> None:
    """These read active data, and give results that do not vary smoothly with it."""

    def handle(level: Level, function: Any, args: Args, kwargs: Kwargs) -> Any:
        result = function(*args, **kwargs)
        if isinstance(result, np.ndarray) and id(result) in map(id, (*args[1:], *kwargs.values())):  # it was `out`
            arrays.setitem(level, result, ..., result.copy())
        return result

    handles(*functions)(handle)


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None or not ndim:
        return tuple(range(ndim))
    return tuple(sorted(int(k) % ndim for k in axis)) if isinstance(axis, (tuple, list)) else (int(axis) % ndim,)
