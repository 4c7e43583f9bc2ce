"""What the options say of the call to differentiate: its arguments, their types, and which are active."""

from __future__ import annotations

import ast
import inspect
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from s2s.api.derivation import DEFAULT, check_compiled, types_for
from s2s.api.kernel_derivation import is_kernel
from s2s.errors import Error
from s2s.tools.kernels import Typed, is_launchable, python_of

from . import targets
from .failures import BadUsage, reported, suggestion
from .notation import BadType, parse_type, parse_types

_EXAMPLE = 'Write them as Numba does, as in --types "float64[:], float64[:, ::1], int64".'


@dataclass(frozen=True)
class Call:
    target: targets.Target
    argnums: Any
    typed: Sequence[tuple[Any, ...]]  # from --types
    inputs: Sequence[tuple[Any, ...]]  # from --inputs
    function: Any  # the target's, and for a kernel configured by any --launch

    def signatures(self) -> list[tuple[Any, ...]]:
        if is_kernel(self.function):
            found = [Typed.called(self.function, args, {}).kinds for args in self.inputs]
        else:
            check_compiled(self.function)
            found = [types_for(self.function, args, {}) for args in self.inputs]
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
            [_inputs(text, target) for text in share(inputs, "--inputs", k)],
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


def _signature(target: targets.Target) -> inspect.Signature:
    return inspect.signature(python_of(target.function))


def _argnums(text: str, target: targets.Target) -> Any:
    names, found = list(_signature(target).parameters), []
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
    params = list(_signature(target).parameters.values())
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
    return [tuple(_annotated(param, target) for param in _signature(target).parameters.values())]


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


def _inputs(text: str, target: targets.Target) -> tuple[Any, ...]:
    given = _archive(text) if text.lower().endswith(".npz") else _made(text)
    signature = _signature(target)
    try:
        by_name = isinstance(given, Mapping) and (
            len(signature.parameters) > 1 or set(given) == set(signature.parameters)
        )
        if by_name or isinstance(given, _Named):
            bound = signature.bind(**given)
        else:
            bound = signature.bind(*(given if type(given) in (tuple, list) else (given,)))
    except TypeError as error:
        raise BadUsage(f"--inputs {text} does not fit `{target.name}{signature}`: {error}.") from None
    bound.apply_defaults()
    return bound.args


def _made(text: str) -> Any:
    if ":" not in text:
        raise BadUsage(f"--inputs {text} is neither an .npz file nor a function, such as model.py:inputs.")
    make = targets.find(text)
    required = [p for p in _signature(make).parameters.values() if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    if len(required) > 1:
        raise BadUsage(f"--inputs {text} must take no argument, or only a NumPy random generator.")
    with reported(f"--inputs {text} failed."):
        return make.function(*[np.random.default_rng(0)] * len(required))


def _archive(path: str) -> Any:
    """Arrays by parameter name, or in order if `np.savez` named them. One without axes stands for a scalar."""
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not an .npz archive")
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                arrays = {name: archive[name] for name in archive.files}
    except Exception as error:  # a damaged archive raises many kinds
        raise BadUsage(f"--inputs {path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise BadUsage(f"--inputs {path} holds something other than arrays.")
    values = {name: _native(array) for name, array in arrays.items()}
    numbered = [f"arr_{k}" for k in range(len(values))]
    return tuple(values[name] for name in numbered) if set(values) == set(numbered) else _Named(values)


class _Named(dict[str, Any]):
    """Arguments by name, and never one argument that is a dict."""


def _native(array: np.ndarray) -> Any:
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return array if array.ndim else array.item() if array.dtype.kind == "U" else array[()]
