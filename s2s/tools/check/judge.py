"""Decides whether a check passes, and if not, what is to blame."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
from typing import Any

import numpy as np

from s2s import device_arrays
from s2s.api.arguments import by_position, check_callable, chosen
from s2s.api.derivation import DEFAULT
from s2s.api.kernel_derivation import configured
from s2s.compiler import arguments, portable
from s2s.errors import Error, Span
from s2s.host import trees
from s2s.host.origin import name_of
from s2s.numba_internals import is_jitted
from s2s.rules.custom import RULES
from s2s.tools.check import report
from s2s.tools.check.comparison import Comparison, Finding, Verdict, scale_of
from s2s.tools.check.host_origins import host_origin
from s2s.tools.check.objective import Objective, Point, leaves
from s2s.tools.check.origins import Origin, compiled_origin
from s2s.tools.check.report import Mismatch, Report
from s2s.tools.effects import with_effects
from s2s.tools.kernels import is_launchable, python_of

_REPORT_IT = "If the function uses no custom rule and no stop_gradient, this is a fault of s2s: please report it."


def judged(f: Any, args: tuple[Any, ...], kwargs: Any, argnums: Any, rtol: float | None, options: Any) -> Report:
    check_callable(f)
    name, span = name_of(python_of(f)), Span.of(python_of(f))
    if rtol is not None and not (isinstance(rtol, (int, float)) and 0 <= rtol < math.inf):
        raise Error(f"rtol={rtol!r} is no tolerance", "Give a small positive number, such as 1e-4.", span)
    f, kwargs = configured(f, kwargs)
    args, kwargs = by_position(python_of(f), args, kwargs) if kwargs else (args, kwargs)
    if is_launchable(f) and not isinstance(f, portable.Launch):  # a CUDA launch takes host arrays too
        args = trees.mapped(lambda leaf: device_arrays.on_host(leaf) if device_arrays.is_device(leaf) else leaf, args)
    if any(map(device_arrays.is_device, trees.leaves(args))):
        raise Error(
            "finite differences are taken on the host", "Pass host arrays, and move them in the function.", span
        )
    names = _names(f, len(args))

    def active(scalar: bool, held: list[int]) -> tuple[int, ...]:
        everything = argnums is None or (argnums is DEFAULT and not scalar)
        return tuple(held) if everything else chosen(f, args, int(argnums) if argnums is DEFAULT else argnums)

    objective = Objective(functools.partial(f, **kwargs) if kwargs else f, args, names, active, options)
    point, plain = objective.start, objective.value(objective.start)
    value, gradient = objective.gradient(point)
    if not any(numbers.size for numbers in point.values()):
        raise Error("the chosen arguments hold no floats, so there is nothing to check", "Pass floats.", span)
    _refuse_non_finite(objective, value, gradient, name)
    slack = (1e-3 if objective.single else 1e-8) * (abs(plain) + sum(_reach(gradient, point)))
    if not abs(objective.value(point) - plain) <= slack:
        raise Mismatch(
            f"two calls of `{name}` on the same arguments give different values, so it has no differences to take",
            "Pass any state that it changes as an argument. Inside a `prange`, take random draws from an array.",
            span,
        )
    if not abs(value - plain) <= slack:
        raise Mismatch(f"a plain call of `{name}` gives {plain!r}, but its derivative {value!r}", _REPORT_IT, span)
    findings = list(Comparison(objective, point, gradient, rtol).findings())
    verdicts = {finding.verdict for finding in findings}
    nearby = _nearby(objective, rtol) if max(verdicts) >= Verdict.KINK else findings
    wrong_nearby = any(finding.verdict is Verdict.DIFFERS for finding in nearby)
    if wrong_nearby or Verdict.DIFFERS in verdicts:
        shown = (
            report.worst(findings) if Verdict.DIFFERS in verdicts else f"Close to this point: {report.worst(nearby)}"
        )
        why = (
            f"It differs at a point nearby too, so a rule is wrong. {_REPORT_IT}"
            if wrong_nearby
            else "At a point nearby it agrees, so look for a branch that only these exact values take, as in "
            "`if x == 0: return 0.0`. The derivative is that of the branch that ran."
        )
        raise Mismatch(f"the gradient of `{name}` differs from finite differences", f"{shown}\n{why}", span)
    if verdicts == {Verdict.UNRESOLVED}:
        cause = f"finite differences of `{name}` are too noisy here to check its gradient"
        raise Mismatch(cause, "Check at another point, in float64, or on a smaller problem.", span)
    return Report(name, tuple(names[k] for k in objective.active), tuple(findings))


def _reach(gradient: Point, point: Point) -> list[float]:
    return [float(np.abs(gradient[keys]) @ scale_of(numbers)) for keys, numbers in point.items()]


def _names(f: Any, count: int) -> list[str]:
    try:
        params = inspect.signature(python_of(f)).parameters.values()
    except (TypeError, ValueError):
        params = {}.values()
    known = [param.name for param in params if param.kind < param.VAR_POSITIONAL]
    return [known[k] if k < len(known) else f"args[{k}]" for k in range(count)]


def _nearby(objective: Objective, rtol: float | None) -> list[Finding]:
    """A wrong rule is still wrong a little way off. A kink is gone there."""
    rng = np.random.default_rng(2)
    for distance in (1e-3, -1e-3, 1e-6, -1e-6):
        point = {
            keys: objective.rounded(keys, numbers + distance * scale_of(numbers) * rng.uniform(0.1, 1, numbers.size))
            for keys, numbers in objective.start.items()
        }
        if math.isfinite(objective.value_or_nan(point)):
            gradient = objective.gradient(point)[1]
            if all(np.isfinite(numbers).all() for numbers in gradient.values()):
                return list(Comparison(objective, point, gradient, rtol).findings())
    cause = f"`{name_of(objective.f)}` is not smooth at this point, and not finite at any point near it"
    raise Mismatch(cause, "Check at another point.", Span.of(objective.f))


def _refuse_non_finite(objective: Objective, value: float, gradient: Point, name: str) -> None:
    bad = [(leaf, np.flatnonzero(~np.isfinite(gradient[leaf.keys]))) for leaf in objective.leaves]
    bad = [(leaf, places) for leaf, places in bad if places.size]
    if not bad and math.isfinite(value):
        return
    what = f"the value of `{name}` is {value}"
    if bad:
        (leaf, places), count = bad[0], sum(places.size for _, places in bad)
        more = f" (and is not finite at {count - 1} more)" * (count > 1)
        what = f"the gradient of `{name}` is {gradient[leaf.keys][places[0]]} at {leaf.entry(int(places[0]))}{more}"
    names = _names(objective.f, len(objective.args))
    given = [leaf for arg, label in zip(objective.args, names, strict=True) for leaf in leaves(arg, label)]
    unusual = next((leaf.name for leaf in given if not np.isfinite(leaf.like).all()), None)
    remedy = f"The argument {unusual} already holds such a value. " if unusual else ""
    remedy += "Keep the operands away from the singular point or the overflow, or guard the line with a branch."
    origin = _origin(objective)
    if origin is None or origin.span is None:
        raise Mismatch(what, remedy, Span.of(objective.f))
    raise Mismatch(f"{what}. It first arose here: {origin.cause}", remedy, origin.span)


def _origin(objective: Objective) -> Origin | None:
    f, args = objective.f, objective.args
    with contextlib.suppress(Error):
        if is_jitted(f) and id(f) not in RULES:
            return compiled_origin(f, arguments.bound(f, args, {}), objective.active)
        return host_origin(f if objective.weights is None else with_effects(f, objective.held), args, objective.active)
    return None
