"""The translations of each plain function, one for each set of types that it has met."""

from __future__ import annotations

import ast
import functools
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from numba import NumbaError

from s2s.errors import Error
from s2s.host.numeric import kinds
from s2s.host.numeric.kinds import Kind, Number, Path, Untranslatable
from s2s.host.numeric.program import Program
from s2s.host.searches.brackets import steered_in
from s2s.host.table import Args

_MOST_TRANSLATIONS = 8


@dataclass(eq=False)
class Translation:
    """Its `text` is empty if the function must be recorded. The fields before that are as in `Program`."""

    assumed: dict[Path, Any]
    inputs: list[Path]
    written: set[int]
    outsiders: dict[str, Any]
    holds: set[Callable[[], bool]]
    uses_results: bool = False
    launches: bool = False
    text: str = ""
    result: Kind = ()
    turns: int = 0  # of its loops, over all calls
    trials: dict[Hashable, int] = field(default_factory=dict)  # the turns of one call, by its sizes
    compiled: Any = None

    @functools.cached_property
    def steered(self) -> set[str]:
        """The variables that a search may be moving."""
        return steered_in(ast.parse(self.text))

    def fits(self, function: FunctionType, args: Args) -> bool:
        try:
            alike = all(kinds.signature(kinds.follow(p, function, args)) == s for p, s in self.assumed.items())
        except Untranslatable:
            return False
        return alike and all(hold() for hold in self.holds)


_translations: dict[int, list[Translation]] = {}


def translation_of(function: FunctionType, args: Args) -> Translation | None:
    code = function.__code__
    if id(code) not in _translations:
        weakref.finalize(code, _translations.pop, id(code), None)
    known = _translations.setdefault(id(code), [])
    for translation in known:
        if sum(path[0] == "argument" for path in translation.assumed) == len(args) and translation.fits(function, args):
            return translation if translation.text else None
    if len(known) >= _MOST_TRANSLATIONS:
        return None
    program = Program(function, args)
    translation = Translation(program.assumed, program.inputs, program.written, program.outsiders, program.holds)
    try:
        translation.result = program.translate()
        translation.uses_results, translation.launches = program.uses_results, program.launches
        kinds.require(not _roots(translation.result))  # a view of a copy would not be a view of the argument
        translation.text = "\n\n\n".join(map(ast.unparse, program.definitions.values())) + "\n"
    except (Untranslatable, Error, NumbaError):
        pass
    known.append(translation)
    return translation if translation.text else None


def _roots(kind: Kind) -> bool:
    return any(map(_roots, kind)) if isinstance(kind, tuple) else not isinstance(kind, Number) or bool(kind.roots)
