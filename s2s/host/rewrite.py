"""Makes the twin of a function that has hooks (`hooked`), once for each piece of code.

Lines and the file's name stay as they are, so tracebacks and debuggers show the user's code. Nested functions keep
their own code, since they may outlive the derivative or be handed to Numba; each is rewritten when it is called.
"""

from __future__ import annotations
import __future__

import ast
import inspect
import warnings
import weakref
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import Any

import gast

from s2s.errors import Error, Span
from s2s.frontend.source import definition, places
from s2s.host.hooked import HOOKS, Rewriter
from s2s.host.memos import recalls_in
from s2s.host.searches import brackets

_COMPREHENSIONS = {"<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"}
_rewritten: dict[int, tuple[CodeType, tuple[int, ...]] | Error] = {}


def rewritten(function: FunctionType, hooks: CellType) -> FunctionType:
    """The function with hooks. It shares the globals and the cells of the original."""
    original = function.__code__
    entry = _rewritten.get(id(original))
    if entry is None:
        try:
            entry = _rewrite(function)
        except Error as error:
            entry = Error(*error.args)
        _rewritten[id(original)] = entry
        weakref.finalize(original, _rewritten.pop, id(original), None)
    if isinstance(entry, Error):
        raise Error(*entry.args)
    code, order = entry
    cells = (*(function.__closure__ or ()), hooks)
    new = FunctionType(code, function.__globals__, None, function.__defaults__, tuple([cells[k] for k in order]))
    new.__kwdefaults__ = function.__kwdefaults__
    return new


def _rewrite(function: FunctionType) -> tuple[CodeType, tuple[int, ...]]:
    original = function.__code__
    if original.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Error(f"`{original.co_name}` is a coroutine", "Call it as a plain function.", Span.of(function))
    if original.co_filename.startswith("<frozen ") and "__file__" in function.__globals__:
        twin = original.replace(co_filename=function.__globals__["__file__"])
        function = FunctionType(twin, function.__globals__, closure=function.__closure__)
    node = gast.gast_to_ast(definition(function))
    scopes = original.co_qualname.split(".")
    classes = [a for a, b in zip(scopes, scopes[1:], strict=False) if "<locals>" not in (a, b)]
    rewriter = Rewriter(classes[-1] if classes else "", recalls_in(node))
    bracket = brackets.bracket_in(node)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    if isinstance(node, ast.Lambda):
        node.body = rewriter.visit(node.body)
        statement: ast.stmt = ast.Expr(node)
    else:
        node.name, node.decorator_list, node.returns = "s2s function", [], None
        node.body, statement = [rewriter.visit(part) for part in node.body], node

    # class Owner: def scope(free variables): the function. The class makes private names mangle as they did.
    names = [*original.co_freevars, HOOKS]
    module = ast.parse("class Owner:\n def scope(): pass")
    owner: Any = module.body[0]
    scope = owner.body[0]
    scope.args.args, scope.body = [ast.arg(name) for name in names], [ast.copy_location(statement, node)]
    owner.name = rewriter.owner or "_"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        code = compile(ast.fix_missing_locations(module), original.co_filename, "exec", _futures(original), True)
    for _ in range(3):
        code = next(_codes_in(code))
    code = _with_original_functions(code, original).replace(co_name=original.co_name, co_qualname=original.co_qualname)
    brackets.remember(code, bracket)
    return code, tuple(names.index(name) if name in names else -1 for name in code.co_freevars)


def _futures(code: CodeType) -> int:
    return code.co_flags & __future__.annotations.compiler_flag


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))


def _is_function(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_NEWLOCALS) and code.co_name not in _COMPREHENSIONS


def _functions_in(code: CodeType) -> Iterator[CodeType]:
    for inner in _codes_in(code):
        yield from (inner,) if _is_function(inner) else _functions_in(inner)


def _with_original_functions(code: CodeType, original: CodeType) -> CodeType:
    def identity(code: CodeType) -> Any:
        where = frozenset(code.co_positions()) if places(code) else code  # with no columns, only its equal will do
        return code.co_name, code.co_firstlineno, code.co_freevars, where

    def restored(code: Any) -> Any:
        if not isinstance(code, CodeType):
            return code
        return originals.get(identity(code), code) if _is_function(code) else within(code)

    def within(code: CodeType) -> CodeType:
        return code.replace(co_consts=tuple(map(restored, code.co_consts)))

    originals = {identity(inner): inner for inner in _functions_in(original)}
    return within(code)
