"""Translates a function, and the plain functions that it calls, to a module for Numba."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gast

from s2s.frontend.source import definition
from s2s.host.numeric import kinds, spelling
from s2s.host.numeric.expressions import (
    Typed,
    call,
)
from s2s.host.numeric.kinds import Kind, Number, Outside, Path, require
from s2s.host.numeric.statements import Scope

_UNUSUAL = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE


class Program:
    """A translation. Every function in it takes the outside numbers, `inputs`, after its own parameters."""

    def __init__(self, function: Any, args: tuple[Any, ...]) -> None:
        self.function, self.args = function, args
        self.assumed: dict[Path, Any] = {}
        self.inputs: list[Path] = []
        self.written: set[int] = set()
        self.names: dict[Any, str] = {}
        self.definitions: dict[str, ast.FunctionDef] = {}
        self.outsiders: dict[str, Any] = {}  # jitted functions and classes of namedtuples, by their names here
        self.holds: set[Callable[[], bool]] = set()  # whether the jitted functions are still what they were
        self.uses_results = False  # of jitted functions
        self.launches = False  # whether it launches kernels, which fuse only if Numba is not asked to check indices
        self.stores = 0  # that have been translated, to any array or list
        self.depth = 0

    def translate(self) -> Kind:
        for _ in range(2):  # the first pass finds the inputs
            self.definitions.clear()
            typed = [self.reach(("argument", None, k)) for k in range(len(self.args))]
            entry, result = self.call(("function", None, None), typed)
        self.define("entry", [], [ast.Return(entry)])
        return result

    def value(self, path: Path) -> Any:
        return kinds.follow(path, self.function, self.args)

    def outside(self, value: Any) -> str:
        known = (name for name, other in self.outsiders.items() if other is value)
        name = next(known, f"outside_{len(self.outsiders)}")
        self.outsiders[name] = value
        return name

    def reach(self, path: Path) -> Typed:
        value = self.value(path)
        self.assumed[path], kind = kinds.signature(value), kinds.number(value)
        require(self.assumed[path] is not None)
        if kind is None:
            return None, Outside(path)
        if path not in self.inputs:
            self.inputs.append(path)
        k = self.inputs.index(path)
        rooted = replace(kind, roots=frozenset([k])) if isinstance(kind, Number) and kind.ndim else kind
        return ast.Name(f"input_{k}", ast.Load()), rooted

    def call(self, path: Path, args: list[Typed]) -> Typed:
        function = self.value(path)
        code, defaults = function.__code__, function.__defaults__ or ()
        missing = code.co_argcount - len(args)
        require(0 <= missing <= len(defaults))
        require(not (code.co_flags & _UNUSUAL or code.co_kwonlyargcount))
        self.reach(path)
        args = args + [self.reach(("default", path, k)) for k in range(-missing, 0)]
        node = spelling.escaped_in(gast.gast_to_ast(definition(function)))
        statements = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
        names = tuple(map(spelling.escaped, (*code.co_varnames, *code.co_cellvars)))
        return self.instance(path, None, names, dict(zip(names, args, strict=False)), statements)

    def instance(self, path: Path, place: Any, names: Any, typed: dict[str, Typed], statements: list[Any]) -> Typed:
        """A call of the function with this body and these variables, whose globals are those of `path`."""
        require(self.depth < 8)
        args, given = typed.values(), {name: kind for name, (_, kind) in typed.items()}
        self.depth += 1
        scope = Scope(self, path, names, given)
        body = scope.translate(statements)
        self.depth -= 1
        name = self.names.setdefault((path, place, *given.values()), f"function_{len(self.names)}")
        self.define(name, [name for name, kind in given.items() if not isinstance(kind, Outside)], body)
        inputs = [ast.Name(f"input_{k}", ast.Load()) for k in range(len(self.inputs))]
        return call(name, *[code for code, kind in args if not isinstance(kind, Outside)], *inputs), scope.result or ()

    def define(self, name: str, parameters: list[str], body: list[Any]) -> None:
        names = ", ".join(parameters + [f"input_{k}" for k in range(len(self.inputs))])
        node: Any = ast.parse(f"def {name}({names}): pass").body[0]
        node.body = body
        self.definitions[name] = ast.fix_missing_locations(node)
