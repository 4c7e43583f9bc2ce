"""The public functions of a generated module, as source."""

from __future__ import annotations

import ast
import inspect
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from s2s.api.derivation import Derivation
from s2s.emit.syntax import unused
from s2s.frontend.functions import signature_of
from s2s.frontend.values import is_none
from s2s.tools.kernels import python_of
from s2s.tools.stored import tables
from s2s.tools.stored.kernels import StoredKernel
from s2s.tools.text import quoted

_GRADIENT = '''
def value_and_grad_{name}({params}):
    """The value of `{name}`, and its gradient in {wrt}."""
    return {table}({args})


def grad_{name}({params}):
    """The gradient of `{name}` in {wrt}."""
    return {table}({args})[1]


def vjp_{name}({params}):
    """The value of `{name}`, and a pullback that gives a tuple of the adjoints of {wrt}."""
    {value}, {gradient} = {table}({args})
    return {value}, {pullback}({gradients})
'''
_SWEEPS = '''
def {name}_forward({params}):
    """Does what `{name}` does, and returns {returned}."""
    return {table}({args})


def {name}_reverse({reverse_params}):
    """Turns each shadow from the adjoint of its array after the call into that before it.

    Returns the adjoints of any scalars among {wrt}.
    """
    return reverse({table}, saved, {{{shadows}}}{cotangent})
'''
_JVP = '''
def jvp_{name}(args, tangents):
    """The value of `{name}({args})`, and its tangent. `tangents` has one entry for each of {wrt}."""
    return push_forward({table}, args, tangents)
'''
_TANGENT = '''
def {name}_tangent({plain_params}):
    """Does what `{name}` does, and leaves in each shadow the tangent of its array after the call.

    Returns the value and its tangent.
    """
    return {table}({args}, tangents=({shadows},), in_place=True)
'''
_LAUNCHES = '''
@launched
def {name}_forward({grid}, {params}):
    """Launch it as `{name}` is launched. Does what that does, and returns what the reverse launch needs."""
    return {table}({args}, grid={grid})


def {name}_reverse({reverse_params}):
    """Launches the reverse on the same grid and stream. It turns each shadow from the adjoint of its array after the
    forward launch into that before it.

    Returns the adjoints of any scalars among {wrt}.
    """
    return reverse({table}, saved, {{{shadows}}})
'''
_TANGENT_LAUNCH = '''
@launched
def {name}_tangent({grid}, {plain_params}):
    """Launch it as `{name}` is launched. Does what that does, and leaves in each shadow the tangent of its array."""
    {table}({args}, grid={grid}, tangents={{{shadows}}})
'''


def kernel_functions(name: str, function: Any, kernel: StoredKernel, table: str, forward: bool) -> str:
    shadows = _shadow_names(kernel.shadowed, kernel.names)
    return (_TANGENT_LAUNCH if forward else _LAUNCHES).format(
        **_words(name, function, kernel.wrt, table),
        grid=unused("grid", kernel.names),
        plain_params=", ".join([*kernel.names, *shadows.values()]),
        reverse_params=", ".join([*shadows.values(), "saved"]),
        shadows=", ".join(f"{argument!r}: {shadow}" for argument, shadow in shadows.items()),
    )


def _shadow_names(shadowed: Sequence[str], taken: Sequence[str]) -> dict[str, str]:
    shadows: dict[str, str] = {}
    for argument in shadowed:
        shadows[argument] = unused(f"d_{argument}", {*taken, *shadows.values()})
    return shadows


def functions(name: str, function: Any, derivation: Derivation, table: str, forward: bool) -> str:
    primal = derivation.primal
    words = _words(name, function, [primal.names[k] for k in derivation.arguments], table)
    if derivation.sweeps is None and not forward:
        value, gradient, pullback = (unused(word, primal.names) for word in ("value", "gradient", "pullback"))
        gradients = gradient if len(derivation.arguments) > 1 else f"({gradient},)"
        text = _GRADIENT.format(**words, value=value, gradient=gradient, pullback=pullback, gradients=gradients)
        return f"from s2s.runtime.stored import pullback as {pullback}\n{text}"
    shadows = _shadow_names(tables.shadowed(derivation), primal.names)
    words["shadows"] = ", ".join(shadow if forward else f"{name!r}: {shadow}" for name, shadow in shadows.items())
    returns = bool(primal.function.results) or not is_none(primal.result)
    if forward:
        in_place = _TANGENT.format(**words, plain_params=", ".join([*primal.names, *shadows.values()]))
        return _JVP.format(**words) * returns + in_place * (bool(derivation.written) or not returns)
    cotangent = [unused("d_result", shadows.values())] * returns
    return _SWEEPS.format(
        **words,
        returned="its result and what the reverse sweep needs" if returns else "what the reverse sweep needs",
        reverse_params=", ".join([*shadows.values(), *cotangent, "saved"]),
        cotangent="".join(f", {word}" for word in cotangent),
    )


def _words(name: str, function: Any, wrt: Sequence[str], table: str) -> dict[str, str]:
    params = list(signature_of(python_of(function)).parameters.values())
    plain = max(
        (k for k, p in enumerate(params) if p.default is not p.empty and _default(p.default) is None), default=-1
    )
    params = [  # a default that cannot be spelt is left out, and so must those before it be
        p.replace(annotation=p.empty, default=p.empty if k <= plain or p.default is p.empty else _default(p.default))
        for k, p in enumerate(params)
    ]
    return {
        "name": name,
        "table": table,
        "params": str(inspect.Signature(params))[1:-1],
        "args": ", ".join(p.name for p in params),
        "wrt": quoted(wrt),
    }


class _Spelt(str):
    __repr__ = str.__str__


def _default(value: Any) -> _Spelt | None:
    if type(value) in (float, np.float64):
        return _Spelt(repr(float(value)) if math.isfinite(value) else f"float('{value}')")
    try:
        again = ast.literal_eval(repr(value))
    except (ValueError, SyntaxError):
        return None
    return _Spelt(repr(value)) if type(again) is type(value) else None
