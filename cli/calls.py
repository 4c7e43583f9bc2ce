"""What the options say of the call to differentiate: its arguments, their types, and which are active."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numba

from s2s.api.derivation import DEFAULT, check_compiled, types_for
from s2s.api.kernel_derivation import is_kernel
from s2s.errors import Error
from s2s.tools.kernels import Typed, is_launchable, python_of

from . import targets
from .failures import BadUsage, suggestion
from .inputs import Inputs, read
from .notation import BadType, parse_type, parse_types

_EXAMPLE = 'Write them as Numba does, as in --types "float64[:], float64[:, ::1], int64".'


@dataclass(frozen=True)
class Call:
    target: targets.Target
    argnums: Any
    typed: Sequence[tuple[Any, ...]]  # from --types
    inputs: Sequence[Inputs]
    function: Any  # the target's, and for a kernel configured by any --launch

    def signatures(self) -> list[tuple[Any, ...]]:
        if is_kernel(self.function):
            found = [Typed.called(self.function, *given).kinds for given in self.inputs]
        else:
            check_compiled(self.function)
            found = [types_for(self.function, *given) for given in self.inputs]
        return list(dict.fromkeys(self.typed or found or _declared(self.target)))


def calls(
    names: Sequence[str], types: Sequence[str], inputs: Sequence[str], wrt: Sequence[str], launch: Sequence[str]
) -> list[Call]:
    """With several targets, an option is given once for all or once for each. One target takes every value."""

    def share(values: Sequence[str], option: str, k: int) -> Sequence[str]:
        if len(names) > 1 and len(values) not in (0, 1, len(names)):
            raise BadUsage(f"there are {len(names)} targets, so give {option} once for all, or once for each.")
        return values if len(names) == 1 or len(values) < 2 else [values[k]]

    return [
        Call(
            target,
            _argnums(",".join(share(wrt, "--wrt", k)), target) if wrt else DEFAULT,
            [_types(text, target) for text in share(types, "--types", k)],
            [read(text, target) for text in share(inputs, "--inputs", k)],
            _configured(share(launch, "--launch", k), target),
        )
        for k, target in enumerate(map(targets.find, names))
    ]


def _configured(texts: Sequence[str], target: targets.Target) -> Any:
    function = target.function
    if not texts or not is_launchable(function):
        return function
    is_cuda = getattr(function, "is_cuda", True)
    try:
        sizes = ast.literal_eval(texts[-1].strip())
        return function[sizes] if is_cuda and len(sizes) > 1 else function.configure(ndrange=sizes)
    except (ValueError, TypeError, SyntaxError, AttributeError, Error):
        form = '"4, 128" or "(2, 2), (16, 16)"' if is_cuda else '1000 or "64, 64"'
        raise BadUsage(f"--launch {texts[-1]} is no launch of `{target.name}`. Write it as in {form}.") from None


def _argnums(text: str, target: targets.Target) -> Any:
    names, found = list(target.signature.parameters), []
    for word in text.replace(",", " ").split() or [text]:
        numbered = word.removeprefix("-").isdecimal() and -len(names) <= int(word) < len(names)
        if not numbered and word not in names:
            cause = f"--wrt {word}: the parameters of `{target.name}` are {', '.join(names)}, counted from 0."
            raise BadUsage(cause + suggestion(word, names))
        found.append(int(word) % len(names) if numbered else names.index(word))
    if len(set(found)) < len(found):
        raise BadUsage(f"--wrt {text} names a parameter twice.")
    return found[0] if len(found) == 1 else tuple(found)


def _types(text: str, target: targets.Target) -> tuple[Any, ...]:
    try:
        kinds = parse_types(text, vars(target.module))
    except BadType as error:
        raise BadUsage(f'--types "{text}": {error}\n{_EXAMPLE}') from None
    params = list(target.signature.parameters.values())
    if params and params[-1].kind is params[-1].VAR_POSITIONAL and len(kinds) >= len(params) - 1:
        return *kinds[: len(params) - 1], numba.types.Tuple(kinds[len(params) - 1 :])
    if len(kinds) > len(params) or any(param.default is param.empty for param in params[len(kinds) :]):
        names = ", ".join(param.name for param in params)
        raise BadUsage(f"--types has {len(kinds)} types, but `{target.name}` takes {len(params)} arguments: {names}.")
    return *kinds, *(numba.typeof(param.default) for param in params[len(kinds) :])


def _declared(target: targets.Target) -> list[tuple[Any, ...]]:
    """From the function's signatures, or else its annotations."""
    function, omitted = target.function, numba.types.Omitted
    if known := getattr(function, "signatures", ()):
        return [tuple(numba.typeof(k.value) if isinstance(k, omitted) else k for k in kinds) for kinds in known]
    return [tuple(_annotated(param, target) for param in target.signature.parameters.values())]


def _annotated(param: inspect.Parameter, target: targets.Target) -> Any:
    note = param.annotation
    if isinstance(note, numba.types.Type):
        return note
    if note is param.empty and param.default is not param.empty:
        return numba.typeof(param.default)
    scope = python_of(target.function).__globals__
    if isinstance(note, str) and isinstance(scope.get(note), numba.types.Type):
        return scope[note]
    try:
        return parse_type(note if isinstance(note, str) else getattr(note, "__name__", repr(note)), scope)
    except BadType:
        why = "has no signature or annotation that gives the type" if note is param.empty else "has no exact type for"
        cause = f"`{target.name}` {why}{' of' * (note is param.empty)} `{param.name}`. Give --types or --inputs."
        raise BadUsage(f"{cause}\n{_EXAMPLE}") from None
