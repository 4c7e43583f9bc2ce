"""The values that `--inputs` names: what a function of the user's returns, or the arrays of an .npz file."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from . import targets
from .failures import BadUsage, reported


class Inputs(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]  # for the parameters that take no position


def read(text: str, target: targets.Target) -> Inputs:
    given = _archive(text) if text.lower().endswith(".npz") else _made(text)
    signature = target.signature
    names = set(signature.parameters)
    try:
        if isinstance(given, _Named) or (isinstance(given, Mapping) and (len(names) > 1 or set(given) == names)):
            bound = signature.bind(**given)
        else:
            bound = signature.bind(*(given if type(given) in (tuple, list) else (given,)))
    except TypeError as error:
        raise BadUsage(f"--inputs {text} does not fit `{target.name}{signature}`: {error}.") from None
    named = set(bound.arguments)
    bound.apply_defaults()
    return Inputs(
        bound.args, {name: value for name, value in bound.kwargs.items() if name in named or name not in names}
    )


def _made(text: str) -> Any:
    if ":" not in text:
        raise BadUsage(f"--inputs {text} is neither an .npz file nor a function, such as model.py:inputs.")
    make = targets.find(text)
    required = [p for p in make.signature.parameters.values() if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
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
