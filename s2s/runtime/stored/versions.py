"""Argument types as plain data, so that a stored module can say what it was made for, and check each call.

A tuple is a tuple, a namedtuple a dict, and anything else its name in Numba's notation: "float64[:, ::1]".
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numba
import numpy as np
from numba import types

from s2s.errors import Error
from s2s.runtime.stored.leaves import flat, paired, shares


def notation(kind: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        return dict(zip(kind.fields, map(notation, kind), strict=True))
    if isinstance(kind, types.BaseTuple):
        return tuple(map(notation, kind))
    if type(kind) is not types.Array:
        return str(kind)
    axes = [":"] * kind.ndim
    if axes and kind.layout != "A":
        axes[-1 if kind.layout == "C" else 0] = "::1"
    return f"{'' if kind.mutable else 'readonly '}{'' if kind.aligned else 'unaligned '}{kind.dtype}[{', '.join(axes)}]"


def fitted(value: Any, declared: Any) -> Any:
    """The Numba type that is spelt `declared`, if the value is of that type. Nothing is ever converted."""
    if not isinstance(declared, str):
        named = isinstance(declared, dict)
        fields = tuple(declared) if named else ()
        if not isinstance(value, tuple) or len(value) != len(declared) or getattr(value, "_fields", ()) != fields:
            return None
        items = list(map(fitted, value, declared.values() if named else declared))
        return None if None in items else types.BaseTuple.from_types(items, type(value))
    candidates = [_type_of(value)]
    if type(candidates[0]) is types.Array:
        flags = value.flags
        layouts = "A" + "C" * flags.c_contiguous + "F" * flags.f_contiguous
        candidates += [candidates[0].copy(layout=k, readonly=r) for k in layouts for r in (True, not flags.writeable)]
    return next((kind for kind in candidates if kind is not None and notation(kind) == declared), None)


def _type_of(value: Any) -> Any:
    try:
        return numba.typeof(value)
    except (ValueError, TypeError, numba.NumbaError):
        return None


def _likeness(value: Any) -> Hashable:
    """Equal for values of one Numba type, and quicker to find."""
    if type(value) is np.ndarray:
        return value.dtype, value.ndim, value.flags.num
    if isinstance(value, tuple):
        return type(value), *map(_likeness, value)
    return float if type(value) is float else int if type(value) is int and abs(value) < 2**63 else _type_of(value)


def machine_code(function: Any, kinds: Iterable[Any]) -> Callable[..., Any]:
    """Compiled for exactly these types. It checks none of them."""
    return function.compile(tuple(kinds)) if hasattr(function, "compile") else function


class Version:
    """Generated code for one list of types. `written` counts the leaves of the arguments."""

    def __init__(self, function: Any, takes: Mapping[str, Any], wrt: Sequence[str], written: Sequence[int]) -> None:
        self.function, self.takes, self.written = function, takes, written
        self.wrt = [list(takes).index(name) for name in wrt]

    def seen(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments as the checks are to see them."""
        return args

    def leaves_of(self, shadows: Mapping[str, Any], args: tuple[Any, ...]) -> list[Any]:
        """For each leaf of the arguments, its part of the shadows, which are given by the argument's name."""
        pairs = zip(self.takes, args, strict=True)
        return [leaf for name, arg in pairs for leaf in paired(arg, shadows.get(name), f"d_{name}")]

    def refuse_overlap(self, args: tuple[Any, ...]) -> None:
        leaves = flat(args) if self.written else []
        for k in self.written:
            for j, other in enumerate(leaves):
                if j != k and shares(leaves[k], other):
                    names = [name for name, arg in zip(self.takes, args, strict=True) for _ in flat(arg)]
                    raise Error(
                        f"`{names[k]}` is overwritten and shares memory with `{names[j]}`, "
                        "but this derivative was generated for arguments that lie apart. Pass a copy."
                    )


class Versions:
    """Chooses among the versions of one derivative."""

    def __init__(self, name: str, *versions: Any) -> None:
        self.name, self.versions = name, versions
        self._chosen: dict[Hashable, Any] = {}

    def __call__(self, *args: Any, **more: Any) -> Any:
        seen = self.versions[0].seen(args)
        key = _likeness(seen)
        if key not in self._chosen:
            self._chosen[key] = self._choose(seen)
        version, code = self._chosen[key]
        version.refuse_overlap(seen)
        return version.run(code, args, **more)

    def _choose(self, args: tuple[Any, ...]) -> Any:
        for version in self.versions:
            kinds = list(map(fitted, args, version.takes.values()))
            if None not in kinds:
                return version, version.compile(kinds)
        made = " or ".join(_spelt(version.takes) for version in self.versions)
        found = [notation(_type_of(arg)) if _type_of(arg) is not None else type(arg).__name__ for arg in args]
        raise Error(
            f"the derivative of `{self.name}` was generated for {made}, not for {_spelt(tuple(found))}. "
            "Pass those types, or run `s2s gen` again with these."
        )


def _spelt(declared: Any) -> str:
    if isinstance(declared, dict):
        return f"({', '.join(f'{name}: {_spelt(item)}' for name, item in declared.items())})"
    return declared if isinstance(declared, str) else f"({', '.join(map(_spelt, declared))})"
