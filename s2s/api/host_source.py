"""What `source` shows for a function that Numba does not compile."""

from __future__ import annotations

import contextlib
import copy
import dis
import itertools
from types import FunctionType
from typing import Any

import numba

from s2s.api.arguments import by_position, check_callable, chosen
from s2s.api.derivation import DEFAULT, derive, types_for
from s2s.compiler.pipeline import Mode
from s2s.emit.module import Module
from s2s.errors import Error
from s2s.host import derivatives
from s2s.host.numeric.speculation import WORTH_COMPILING
from s2s.host.numeric.translations import translation_of
from s2s.host.origin import name_of
from s2s.host.reach import captured
from s2s.numba_internals import is_jitted
from s2s.runtime.captures import capture


def host_source(f: Any, args: tuple[Any, ...], kwargs: dict[str, Any], argnums: Any, mode: Mode) -> str:
    check_callable(f)
    args, kwargs = by_position(f, args, kwargs)
    translation = translation_of(f, args) if type(f) is FunctionType and not kwargs else None
    translation = None if translation is None or translation.outsiders else translation
    if "np.copy(" not in translation.text if translation else _only_computes(f):
        with contextlib.suppress(Error, numba.NumbaError):
            twin = numba.njit(f)
            return _text(derive(twin, types_for(twin, args, kwargs), argnums, mode).module)
    active = chosen(f, args, int(argnums) if argnums is DEFAULT else argnums)
    if translation is not None:
        translation.turns = WORTH_COMPILING
    calls = derivatives.compiled_calls(f, copy.deepcopy(args), kwargs, active)
    lines = [f"`{name_of(f)}` is plain Python. Its operations are recorded as they run, and then reversed."]
    lines += ["It makes these compiled calls with active data. Their adjoints run last to first."] * bool(calls)
    numbers: dict[tuple[Any, ...], int] = {}
    for (span, *piece), run in itertools.groupby(calls):
        count, number = len(list(run)), numbers.setdefault(tuple(piece), len(numbers) + 1)
        times, place = f", {count} times" * (count > 1), f", at {span.file}:{span.line}: {span.text}" if span else ""
        lines.append(f"  piece {number}, {name_of(piece[0])}{times}{place}")
    parts = ["".join(f"# {line}\n" for line in "\n".join(lines).splitlines())]
    for (function, kinds, varied), number in numbers.items():
        parts.append(f"# Piece {number}\n{_text(derive(function, kinds, varied, mode, apart=True).module)}")
    return "\n\n".join(parts)


def _only_computes(f: Any) -> bool:
    """Whether a function stores nothing and calls no kernel. Python and Numba part where a store overlaps a read."""
    if type(f) is not FunctionType or any(is_jitted(getattr(part, "cell_contents", part)) for part in captured(f)):
        return False
    stores = ("STORE_SUBSCR", "STORE_SLICE")
    return not any(
        s.opname in stores or (s.opname == "BINARY_OP" and "=" in s.argrepr) for s in dis.get_instructions(f)
    )


def _text(module: Module) -> str:
    for key, value in module.captured.items():
        capture(key, value)
    return module.text
