"""Translates calls of jitted functions, which stay as they are. Only their arguments and results change their types.

t = step(u, self.params)   =>   t = float(outside_0(u, outside_1(input_0, input_1)))
"""

from __future__ import annotations

import ast
import contextlib
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numba
import numpy as np
from numba import types

from s2s.analysis.effects import Effects
from s2s.analysis.visible import Visible, visible
from s2s.compiler import arguments
from s2s.compiler.lowered import lowered
from s2s.compiler.recorded import result_of
from s2s.frontend.values import Tuple, Value
from s2s.host.numeric.expressions import Typed, call, translate, unpacked
from s2s.host.numeric.kinds import BOOL, DTYPES, FLOAT, INT, Kind, Number, Outside, Path, Untranslatable, require
from s2s.host.reach import names_in
from s2s.ir.builder import NOTHING
from s2s.ir.nodes import Var
from s2s.numba_internals import compiled_for, is_jitted

if TYPE_CHECKING:
    from s2s.host.numeric.program import Program
    from s2s.host.numeric.statements import Scope

# From Python a function gets the layout that an array has. In compiled code it gets the one that can be proved.
_SEE_LAYOUT = frozenset("ravel ascontiguousarray asfortranarray flags strides ctypes data view".split())
_RETURNED = {types.float64: "f", types.float32: "s", types.int64: "i", types.int32: "i", types.boolean: "b"}


def translate_call(scope: Scope, path: Path, args: list[ast.expr], keywords: dict[Any, ast.expr]) -> Typed:
    program = scope.program
    function = program.assumed[path]
    require(not arguments.is_variadic(function) and not function.py_func.__code__.co_kwonlyargcount)
    try:
        given = arguments.bound(function, args, keywords)
    except TypeError:
        raise Untranslatable from None
    return call_with(program, function, [argument(scope, node) for node in given])


def call_with(program: Program, function: Any, passed: list[tuple[Any, Any, list[frozenset[int]]]]) -> Typed:
    examples = tuple(example for _, example, _ in passed)
    require(not _sees_layout((function, *examples)))
    source = lowered(function, examples)
    primal, leaves = source.primal, [roots for _, _, each in passed for roots in each]
    require(visible(primal.program, primal.root) == Visible())  # since a call that raises is made again
    program.holds.add(primal.assumptions.hold)
    by_parameter, count = [leaves[place] for place in source.places], len(source.places)
    program.written.update(*(by_parameter[k] for k in source.written if k < count))
    program.stores += len(source.written)
    shared = [k for group in Effects(primal.program).sharing[primal.root].groups if max(group) >= count for k in group]
    roots = frozenset[int]().union(*(by_parameter[k] for k in shared if k < count))
    code, kind = call(program.outside(function), *(code for code, _, _ in passed)), _returned(primal.result, roots)
    program.uses_results |= kind != ()
    if kind == INT:
        return call("small", call("int", code)), kind
    return (call("float", code) if kind == FLOAT else code), kind


def argument(scope: Scope, node: Any) -> tuple[Any, Any, list[frozenset[int]]]:
    """An argument's code, a value of its type, and the roots of each of its leaves."""
    node = node if isinstance(node, ast.AST) else ast.Constant(node)  # a default
    if isinstance(node, ast.Constant) and (node.value is None or type(node.value) is str):
        return node, node.value, [frozenset()]
    return with_example(scope.program, *translate(scope, node))


def with_example(program: Program, code: Any, kind: Kind) -> tuple[Any, Any, list[frozenset[int]]]:
    if isinstance(kind, Number):
        require(not kind.maybe_int)
        dtype = DTYPES[kind.base]
        return code, np.zeros((1,) * kind.ndim, dtype) if kind.ndim else dtype(0), [kind.roots]
    if isinstance(kind, tuple):
        require(kind)
        parts = [with_example(program, None, part) for part in kind]
        return code, tuple(part[1] for part in parts), [roots for part in parts for roots in part[2]]
    if not isinstance(kind, Outside):
        raise Untranslatable
    value = program.value(kind.path)
    if value is None:
        return ast.Constant(None), None, [frozenset()]
    if is_jitted(value):
        function = program.assumed[kind.path]
        return ast.Name(program.outside(function), ast.Load()), function, [frozenset()]
    require(isinstance(value, tuple) and value)
    codes, examples, leaves = zip(*(with_example(program, *part) for part in unpacked(program, kind)), strict=True)
    code = ast.Tuple(list(codes), ast.Load()) if type(value) is tuple else call(program.outside(type(value)), *codes)
    return code, tuple.__new__(type(value), examples), [roots for each in leaves for roots in each]


def _returned(value: Value, roots: frozenset[int], inner: bool = False) -> Kind:
    """The kind of a result as Python gets it. What lies in a tuple is not converted."""
    if value == NOTHING and not inner:
        return ()
    if isinstance(value, Tuple) and value.items and not value.fields:
        return tuple(_returned(item, roots, True) for item in value.items)
    require(isinstance(value, Var))
    kind = value.type
    if isinstance(kind, types.Array):
        require(kind.ndim and kind.mutable and kind.dtype in _RETURNED)
        return Number(_RETURNED[kind.dtype], kind.ndim, True, roots)
    require(kind in ((types.float64, types.boolean) if inner else _RETURNED))
    return {"b": BOOL, "i": INT}.get(_RETURNED[kind], FLOAT)


def _sees_layout(values: tuple[Any, ...]) -> bool:
    """Whether the jitted functions among these values, or any that they name, may act on an array's layout."""
    pending, seen = list(values), set()
    while pending:
        value = pending.pop()
        if isinstance(value, tuple):
            pending += value
        elif is_jitted(value) and value not in seen:
            seen.add(value)
            source, names = value.py_func, names_in(value.py_func.__code__)
            if not names.isdisjoint(_SEE_LAYOUT):
                return True
            named = [source.__globals__[name] for name in names if name in source.__globals__]
            with contextlib.suppress(ValueError):  # an empty cell, which the front end refuses
                named += [cell.cell_contents for cell in source.__closure__ or ()]
            modules = [vars(module) for module in named if type(module) is ModuleType]
            pending += named + [module[name] for module in modules for name in names if name in module]
    return False


def rehearse(function: Any, args: tuple[Any, ...]) -> Any:
    """Call a jitted function without making Numba freeze its globals."""
    if compiled_for(function, tuple(map(numba.typeof, args))):
        return function(*args)
    source, flat = lowered(function, args), arguments.leaves(args)
    return result_of(source.primal.result, iter(enumerate(source.routine(*(flat[k] for k in source.places)))))[0]
