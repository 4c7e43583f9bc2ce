"""Translates calls. A comprehension or a nested function becomes a function that takes the variables that it reads.

sum(k * t for t in x)   =>   function_1(k, x), which adds in a loop
"""

from __future__ import annotations

import ast
import inspect
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from s2s.host.numeric import jitted, launches, library, makers
from s2s.host.numeric.expressions import Typed, numeric, translate
from s2s.host.numeric.kinds import Items, Local, Number, Outside, Untranslatable, require
from s2s.numba_internals import is_jitted

if TYPE_CHECKING:
    from s2s.host.numeric.statements import Scope

_LIBRARY = (FunctionType, type, np.ufunc, type(len), type(np.sum))


def call(scope: Scope, node: ast.Call) -> Typed:
    callee, keywords = node.func, {keyword.arg: keyword.value for keyword in node.keywords}
    if keywords:  # they are put in the order of the parameters, so none may change what another reads
        before = scope.program.stores
        for value in (*node.args, *keywords.values()):
            if any(isinstance(part, ast.Call) for part in ast.walk(value)):
                translate(scope, value)
        require(scope.program.stores == before)
    if isinstance(callee, ast.Attribute):
        code, owner = translate(scope, callee.value)
        if isinstance(owner, Number):
            if callee.attr == "astype":
                require(owner.ndim and len(node.args) == 1 and not keywords)
                return makers.apply(scope, np.array, [callee.value, *node.args], {})
            require(callee.attr in ("copy", "dot", "cumsum", *library.REDUCTIONS.values()))
            return library.apply(scope, getattr(np, callee.attr), [callee.value, *node.args], keywords)
        if isinstance(owner, Items):
            require(callee.attr == "append" and len(node.args) == 1 and not keywords)
            item = scope.item_for(callee.value, *numeric(scope, node.args[0], "f", scalar=True))
            return ast.Call(ast.Attribute(code, "append", ast.Load()), [item], []), ()
        if launches.is_kernel(scope, owner) and callee.attr == "configure":
            return launches.configure(scope, owner, node.args, keywords)
        if (
            isinstance(owner, Outside)
            and type(getattr(type(scope.program.value(owner.path)), callee.attr, 0)) is FunctionType
        ):
            return _plain(scope, ("method", owner.path, callee.attr), [callee.value, *node.args], keywords)
    code, kind = translate(scope, callee)
    if launches.is_launched(scope, kind):
        return launches.launch(scope, code, kind, node.args, keywords)
    if isinstance(kind, Local):
        return _nested(scope, kind.node, node)
    if not isinstance(kind, Outside):
        raise Untranslatable
    function = scope.program.value(kind.path)
    if is_jitted(function):
        return jitted.translate_call(scope, kind.path, node.args, keywords)
    require(type(function) in _LIBRARY)
    if function is isinstance and not keywords:
        return launches.is_on_host(scope, node.args)
    if function in makers.ALL:
        return makers.apply(scope, function, node.args, keywords)
    if type(function) is FunctionType:
        return _plain(scope, kind.path, node.args, keywords)
    return library.apply(scope, function, node.args, keywords)


def _plain(scope: Scope, path: Any, args: list[ast.expr], keywords: dict[Any, ast.expr]) -> Typed:
    program = scope.program
    function = program.value(path)
    try:
        given = inspect.signature(function, follow_wrapped=False).bind(*args, **keywords).arguments
    except TypeError:
        raise Untranslatable from None
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    typed = [
        translate(scope, given[name]) if name in given else program.reach(("default", path, k - len(names)))
        for k, name in enumerate(names)
    ]
    require(not any(isinstance(kind, Local) for _, kind in typed))
    return program.call(path, typed)


def _names(nodes: list[Any], context: type) -> list[str]:
    found = [part for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)]
    return sorted({name.id for name in found if isinstance(name.ctx, context)})


def _lifted(scope: Scope, origin: Any, given: dict[str, Typed], own: list[str], body: list[Any]) -> Typed:
    free = [name for name in _names(body, ast.Load) if name in scope.names and name not in (*given, *own)]
    given = given | {name: scope.load(name) for name in free}
    require(not any(isinstance(kind, Local) for _, kind in given.values()))
    return scope.program.instance(scope.path, (origin.lineno, origin.col_offset), (*given, *own), given, body)


def _nested(scope: Scope, node: Any, site: ast.Call) -> Typed:
    parameters = node.args
    unusual = parameters.defaults or parameters.kwonlyargs or parameters.posonlyargs or parameters.vararg
    require(not (unusual or parameters.kwarg or site.keywords) and len(site.args) == len(parameters.args))
    body = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
    given = {name.arg: translate(scope, arg) for name, arg in zip(parameters.args, site.args, strict=True)}
    require(not any(isinstance(part, (ast.FunctionDef, ast.Lambda)) for step in body for part in ast.walk(step)))
    return _lifted(scope, node, given, _names(body, ast.Store), body)


def comprehension(scope: Scope, node: Any, collect: Any) -> Typed:
    """`sum` or `np.array` of it."""
    name = f"collected_{scope.program.depth}"
    if collect is sum:
        start, step, end = "0", ast.parse(f"{name} = {name} + _").body[0], ast.Name(name, ast.Load())
        step.value.right = node.elt  # type: ignore[attr-defined]
    else:
        start, step = "[]", ast.parse(f"{name}.append(_)").body[0]
        step.value.args, end = [node.elt], ast.Name(name, ast.Load())  # type: ignore[attr-defined]
    for loop in reversed(node.generators):
        for test in reversed(loop.ifs):
            step = ast.If(test, [step], [])
        step = ast.For(loop.target, loop.iter, [step], [])
    own = [name, *_names([loop.target for loop in node.generators], ast.Store)]
    code, kind = _lifted(scope, node, {}, own, [ast.parse(f"{name} = {start}").body[0], step, ast.Return(end)])
    if collect is sum:
        return code, kind
    return ast.Call(ast.parse("np.array", mode="eval").body, [code], []), Number("f", 1, True)
