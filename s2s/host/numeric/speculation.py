"""Runs the compiled form of a plain function in its place, and falls back if it raises."""

from __future__ import annotations

import hashlib
import inspect
import linecache
import math
import re
from types import FunctionType
from typing import Any

import numpy as np
from numba import njit

from s2s.host import arrays
from s2s.host.calls import COMMUNICATES, SHORTCUTS
from s2s.host.level import Level
from s2s.host.memory import overlap
from s2s.host.numeric import kinds
from s2s.host.numeric.guards import GUARDS
from s2s.host.numeric.kinds import Kind, Number
from s2s.host.numeric.translations import Translation, translation_of
from s2s.host.numeric.worth import is_worth_compiling
from s2s.host.reach import reachable, touches
from s2s.host.table import Args, Kwargs

WORTH_COMPILING = 10_000  # turns of its loops, over all calls: recording them takes about as long as compiling


def _shortcut(level: Level, function: FunctionType, args: Args, kwargs: Kwargs) -> tuple[Any] | None:
    """The result of a call that need not be recorded, since it can reach nothing active or can be compiled."""
    if not level.entered and not touches(level, (function, *args), kwargs, patience=1000):
        if not (COMMUNICATES and COMMUNICATES[0](function, args, kwargs)):
            return (level.lower(function, *args, **kwargs),)
    if kwargs:
        bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
        bound.apply_defaults()
        args, kwargs = bound.args, bound.kwargs
    return None if kwargs else attempt(level, function, args)


SHORTCUTS.append(_shortcut)


def attempt(level: Level, function: FunctionType, args: Args) -> tuple[Any] | None:
    """The result of the call, if its compiled form can stand for it."""
    sort = function.__code__, *map(type, args)
    translation = None if sort in level.untranslated else translation_of(function, args)
    if translation is None:
        level.untranslated.add(sort)
        return None
    levels, constants = _chain(level), tuple(translation.outsiders.values())
    if constants and any(each.follows_calls or touches(each, constants) for each in levels):
        return None
    inputs = [kinds.follow(path, function, args) for path in translation.inputs]
    inputs = [level.call(np.array, list(value)) if type(value) is kinds.Listed else value for value in inputs]
    if not may_run(translation, inputs):
        return None
    if translation.compiled is None and not is_worth_compiling(translation, inputs, WORTH_COMPILING):
        return None
    values = [level.call(value.copy, "K") if k in translation.written else value for k, value in enumerate(inputs)]
    refusals = [(each.refusal, each.doubt) for each in levels]
    try:
        result = level.call(compiled(translation), *values)
    except Exception as error:
        if not isinstance(error, (ArithmeticError, LookupError, ValueError)) and level.below is None:
            translation.text = ""  # the compiler cannot take it
        for each, refusal in zip(levels, refusals, strict=True):
            each.refusal, each.doubt = refusal
        return None
    for k in translation.written:
        arrays.setitem(level, inputs[k], ..., values[k])
    return (as_in_python(level.call, result, translation.result),)


def may_run(translation: Translation, inputs: list[Any]) -> bool:
    """Whether NumPy raises no floating-point error, and what is written can be, and has no other name."""
    constants = list(reachable(translation.outsiders.values())) if translation.written else []
    for k in translation.written:
        others = [other for j, other in enumerate(inputs + constants) if j != k and isinstance(other, np.ndarray)]
        if not inputs[k].flags.writeable or any(overlap(inputs[k], other) for other in others):
            return False
    return {"warn", "ignore"}.issuperset(np.geterr().values())


def _chain(level: Level | None) -> list[Level]:
    return [] if level is None else [level, *_chain(level.below)]


def as_in_python(call: Any, value: Any, kind: Kind) -> Any:
    if isinstance(kind, tuple):
        return tuple(as_in_python(call, *pair) for pair in zip(value, kind, strict=True)) if kind else None
    if isinstance(kind, Number) and not kind.ndim:
        return call(kinds.DTYPES[kind.base] if kind.numpy else {"f": float, "i": int, "b": bool}[kind.base], value)
    return value


def compiled(translation: Translation) -> Any:
    if translation.compiled is not None:
        return translation.compiled
    text = re.sub(r"^( *)tick\(\)$", r"\1pass", translation.text, flags=re.MULTILINE)
    file = f"<s2s translation {hashlib.sha256(text.encode()).hexdigest()[:16]}>"
    space = module_of(text, file, {"np": np, "math": math, **GUARDS, **translation.outsiders})
    for name in [name for name in space if name == "entry" or name.startswith("function_")]:
        space[name] = njit(boundscheck=not translation.launches)(space[name])
    translation.compiled = space["entry"]
    return translation.compiled


def module_of(text: str, file: str, names: dict[str, Any]) -> dict[str, Any]:
    """Run generated source, and keep it where the front end will look for it."""
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    space = {"__name__": __name__, **names}
    exec(compile(text, file, "exec", dont_inherit=True), space)
    return space
