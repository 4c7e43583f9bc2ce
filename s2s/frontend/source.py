"""Finds the syntax tree of a function, and makes sure that it is the source of the code that runs."""

from __future__ import annotations

import ast
import bisect
import dis
import functools
import linecache
import warnings
import weakref
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import Any

import gast

from s2s.errors import Error, Span
from s2s.limits import check_size, room_to_compile

# Whether a call goes through these depends on the rest of the file, and a notebook compiles a statement at a time.
_INCIDENTAL = {"PUSH_NULL", "NOP", "EXTENDED_ARG", "CACHE", "NOT_TAKEN", "RESUME"}
_RECOVERED: weakref.WeakKeyDictionary[CodeType, Any] = weakref.WeakKeyDictionary()
_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


def definition(function: Any) -> Any:
    """The `gast.FunctionDef` or `gast.Lambda` of a Python function. Callers must not change it."""
    code: CodeType = function.__code__
    span = Span(code.co_filename, code.co_firstlineno)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if not text.strip():  # newer Pythons give an empty file one line
        return _from_bytecode(function, span)
    node = _find(text, code.co_filename, code)
    if node is None:  # the cached text may be that of an earlier import
        linecache.checkcache(code.co_filename)
        node = _find("".join(linecache.getlines(code.co_filename, function.__globals__)), code.co_filename, code)
    if node is None and code.co_filename in ("<string>", "<stdin>"):  # other code may have gone by that name
        return _from_bytecode(function, span)
    if node is None:
        raise Error(
            f"the source of `{code.co_name}` has changed since it was imported",
            "Reload the module or restart Python, so that the code that runs is the code in the file.",
            span,
        )
    return node


def _from_bytecode(function: Any, span: Span) -> Any:
    from s2s.frontend.recovery import Unrecoverable, recovered

    code = function.__code__
    if code not in _RECOVERED:
        try:
            with room_to_compile():
                _RECOVERED[code] = _converted(recovered(function), code.co_filename)
        except Unrecoverable as error:
            raise Error(
                f"the source of `{code.co_name}` cannot be found, and its bytecode uses {error}",
                "Define the function in a file or a notebook cell, not with exec or in the plain REPL.",
                span,
            ) from None
    return _RECOVERED[code]


@functools.lru_cache(maxsize=4096)
def _find(text: str, file: str, code: CodeType) -> Any:
    nodes, codes = _parse(text, file)
    key = (code.co_name, code.co_firstlineno)
    instrumented = any("@pytest_ar" in inner.co_names for inner in _nested(code))  # pytest rewrites each `assert`
    same = any(other == code or _meaning(other) == _meaning(code) for other in codes.get(key, ()))
    if not (instrumented or same) or key not in nodes:
        return None
    candidates = nodes[key]
    if len(candidates) > 1:  # several lambdas on one line: take the innermost that holds all the instructions
        if found := places(code):
            candidates = [node for node in candidates if all(_contains(node, place) for place in found)][-1:]
        else:
            candidates = [node for node in candidates if _compiles_to(node, code)]
    return _converted(candidates[0], file) if candidates else None


def places(code: CodeType) -> list[tuple[int, Any]]:
    """The lines and columns of the instructions. A constant lambda has none in Python 3.12, nor has any function under
    `-X no_debug_ranges`."""
    return [(line, column) for line, _, column, end in code.co_positions() if line and (column or end)]


def _compiles_to(node: Any, code: CodeType) -> bool:
    scope: Any = ast.parse(f"lambda {', '.join(code.co_freevars)}: 0", mode="eval")
    scope.body.body = node
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        made = compile(scope, code.co_filename, "eval", dont_inherit=True)
    for _ in range(2):  # any lambda among the defaults comes first
        made = [constant for constant in made.co_consts if isinstance(constant, CodeType)][-1]
    return _meaning(made) == _meaning(code)


def _converted(node: Any, file: str) -> Any:
    check_size(node, file)
    return gast.ast_to_gast(node)


def _contains(node: Any, place: Any) -> bool:
    return bool((node.body.lineno, node.body.col_offset) <= place <= (node.end_lineno, node.end_col_offset))


@functools.lru_cache(maxsize=64)
def _parse(text: str, file: str) -> tuple[dict[Any, list[Any]], dict[Any, list[CodeType]]]:
    """The definitions in a file and their code, by name and first line."""
    nodes: dict[Any, list[Any]] = defaultdict(list)
    codes = defaultdict(list)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the import has shown them already
            tree = ast.parse(text, file)
            module = compile(tree, file, "exec", _FLAGS, dont_inherit=True)
    except (SyntaxError, ValueError):
        return {}, {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            nodes[node.name, min([node.lineno, *(n.lineno for n in node.decorator_list)])].append(node)
        elif isinstance(node, ast.Lambda):
            nodes["<lambda>", node.lineno].append(node)
    for code in _nested(module):
        codes[code.co_name, code.co_firstlineno].append(code)
    return dict(nodes), dict(codes)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _meaning(code: CodeType) -> tuple[Any, ...]:
    """What a code object does, without what depends on how it was compiled."""
    kept = [instruction for instruction in dis.get_instructions(code) if instruction.opname not in _INCIDENTAL]
    offsets = [instruction.offset for instruction in kept]

    def operand(instruction: dis.Instruction) -> Any:
        value = instruction.argval
        if instruction.opcode in dis.hasjrel or instruction.opcode in dis.hasjabs:
            return bisect.bisect_left(offsets, value)
        if isinstance(value, CodeType):
            return _meaning(value)
        return value if isinstance(value, frozenset) else repr(value)

    steps = [(instruction.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand(instruction)) for instruction in kept]
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], *steps
